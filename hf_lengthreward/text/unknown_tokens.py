"""Characters that a vocabulary lacks: where a source has them, and how an output gets them back.

One that the model copied is taken from the source (`respeller`). A letter of the model's own word, such as T5's Ö or ï,
is found by having the model score ö or i in its place (`spell`).
"""

import unicodedata
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial
from itertools import groupby, takewhile

import regex

from hf_lengthreward.core.options import Search
from hf_lengthreward.core.scorers import LogProbScorer
from hf_lengthreward.core.search.bans import OneOfThese
from hf_lengthreward.core.search.strategy import Cap

from .call import Call
from .language.language import Language
from .language.scripts import SPACED_LETTER
from .language.sentences import has_final_mark
from .markup.kinds import LACKING, UNKNOWN, Span, covered
from .markup.patterns import SIGN
from .segment import Attempt, Segment
from .tokenizer.codec import Codec

CONTEXT = 8  # characters that are compared on each side of an unknown token
_CHUNK = regex.compile(r"\S+")
_QUOTE_OR_DASH = regex.compile(r"""[\p{Pi}\p{Pf}\p{Pd}„‚"'¿¡…\p{Cf}\p{Cc}]+""")  # a translation has its own
# Normalisation turns 10⁶ into 106 and ™ into TM, and takes an emoji apart at its joiners.
_RESPELLED = regex.compile(
    rf"(?<![\p{{L}}\p{{N}}])[\p{{L}}\p{{Nd}}]*+[\p{{No}}⁺⁻™℠][\p{{L}}\p{{N}}⁺⁻]*+|{SIGN}", regex.V1
)


def unknown_spans(segment: Segment, codec: Codec) -> Iterator[Span]:
    """Each run of characters that the vocabulary lacks, with the word that it is in where words have spaces."""
    text = covered(segment.text, [*segment.swaps, *segment.terms], " ")
    for start, end in _lacking_runs(text, codec):
        is_punctuation = _QUOTE_OR_DASH.fullmatch(run := text[start:end])
        if not (is_punctuation and codec.own_punctuation_may_go):
            while start and not is_punctuation and SPACED_LETTER.match(text, start - 1):
                start -= 1
            while not is_punctuation and SPACED_LETTER.match(text, end):
                end += 1
            yield Span(start, end, LACKING, (run,))
    for swap in segment.swaps:  # an entity for such a sign
        sign = swap.reading if swap.back is None and len(swap.reading) == 1 and not swap.reading.isalpha() else ""
        if sign and codec.lacks(sign) and not (_QUOTE_OR_DASH.fullmatch(sign) and codec.own_punctuation_may_go):
            yield Span(swap.start, swap.end, LACKING, (segment[swap],))


def respeller(segment: Segment, codec: Codec) -> Callable[[str], str]:
    """A function that gives the words that an output copied the characters that they lost in the tokenizer."""
    source = unicodedata.normalize("NFC", segment.reading)
    words = list(dict.fromkeys(_RESPELLED.findall(source))) if not source.isascii() else []
    words += [token for token in codec.control_tokens if token in source]
    spellings = {
        read: word
        for word, read in zip(words, codec.round_trip(words), strict=True)
        if read.strip(UNKNOWN) != "" and read != word and not _as_word(read).search(source)
    }
    runs = _lacking_runs(source, codec) if codec.has_unknown(segment.ids) else []
    return partial(_respelled, source, spellings, runs)


def _respelled(source: str, spellings: dict[str, str], runs: list[tuple[int, int]], output: str) -> str:
    for read in sorted(spellings, key=len, reverse=True):
        output = spellings[read].join(_as_word(read).split(output, maxsplit=source.count(spellings[read])))
    if not runs or UNKNOWN not in output:
        return output
    holes = [at for at, character in enumerate(output) if character == UNKNOWN]
    fits = [(fit, at, run) for at in holes for run in runs if (fit := _fit(output, at, source, *run))]
    characters, used = list(output), set()
    for _, at, run in sorted(fits, key=lambda each: -each[0]):
        if characters[at] == UNKNOWN and run not in used:
            characters[at] = source[run[0] : run[1]]
            used.add(run)
    return "".join(characters)


def _as_word(word: str) -> "regex.Pattern[str]":
    return regex.compile(rf"(?<!\w){regex.escape(word)}(?!\w)")


def _lacking_runs(text: str, codec: Codec) -> list[tuple[int, int]]:
    chunks = list(_CHUNK.finditer(text))
    runs = []
    for chunk, read in zip(chunks, codec.round_trip([chunk[0] for chunk in chunks]), strict=True):
        at = chunk.start()
        for lacking, group in groupby(chunk[0], codec.lacks) if UNKNOWN in read else ():
            size = len(list(group))
            runs += [(at, at + size)] * lacking
            at += size
    return runs


def _fit(output: str, at: int, source: str, start: int, end: int) -> int:
    """How well a run of the source explains an unknown token; 0 if it does not."""
    sides = [
        (output[max(at - CONTEXT, 0) : at][::-1], source[max(start - CONTEXT, 0) : start][::-1]),
        (output[at + 1 : at + 1 + CONTEXT], source[end : end + CONTEXT]),
    ]
    shared = [_common_start(ours.lower(), theirs.lower()) for ours, theirs in sides]
    ours, theirs = ([side[i][:1].isalnum() for side in sides] for i in (0, 1))
    in_the_same_word = any(each[:1].isalnum() for each in shared)
    if source[start].isalpha():  # without this, it would fill every unknown token
        explains = in_the_same_word or not any(ours + theirs)
    else:
        explains = in_the_same_word or ours == theirs or not any(side[:1].isalpha() for side, _ in sides)
    return explains * (1 + (ours == theirs) + sum(map(len, shared)))


def _common_start(one: str, other: str) -> str:
    return "".join(a for a, _ in takewhile(lambda both: both[0] == both[1], zip(one, other, strict=False)))


# Letters of the model's own words.

MOST_TRIALS = 24  # spellings of one word
# In nats:
TOKEN_COST = 2.0  # a spelling that takes more tokens is less likely a word
FAMILIARITY = 2.0  # for a first letter that the vocabulary has before the same letters, as ökologisch does for Ökologie
LEEWAY = 6.5  # a letter may score this much below leaving it out; if all score lower, the lost one is not among them
MARGIN = 2.0  # inside a word, the best letter must beat the second best by this much
HOPELESS = 15.0  # a spelling that falls this far behind is given up
_HOLED = regex.compile(rf"(?<![\w{UNKNOWN}])\p{{L}}*+{UNKNOWN}\p{{Ll}}*+(?![\w{UNKNOWN}])")
_VOWELS = "aeiouy"
_SECOND_VOWELS = {"e": "ë", "i": "ï", "u": "ü"}  # a diaeresis parts a vowel from the one before it


def spell(outputs: Sequence[tuple[Segment, str]], call: Call) -> list[dict[str, str]]:
    """For each output, its words that have an unknown token, as they must have been meant."""
    beams, own = MOST_TRIALS + 1, call.search
    search = Search(scorer=LogProbScorer(), num_beams=beams, n_best=beams, beam_margin=HOPELESS, merge_suffix=0)
    search = replace(search, fast=own.fast, int8=own.int8, int8_given=own.int8_given)
    asked, attempts = [], []
    for place, (segment, output) in enumerate(outputs):
        for word in _HOLED.finditer(output):
            if any((meanings := _trials(word[0], call.codec, segment.languages.target)).values()):
                following = " ".join(output[word.end() :].split(" ")[:3]).partition(UNKNOWN)[0].rstrip()
                starts = call.codec.target_ids([output[: word.start()] + each + following for each in meanings])
                tokens = [(*call.opening, *start) for start in starts]
                asked.append((place, word, meanings, tokens))
                cap = Cap(min(max(map(len, tokens)) + 2, call.longest_output))
                attempts.append(Attempt(segment, search, (OneOfThese(tokens),), cap))
    found: list[dict[str, str]] = [{} for _ in outputs]
    for (place, word, meanings, tokens), attempt in zip(asked, call.run(attempts), strict=True):
        log_probs = {each.tokens[:-1]: each.log_prob for each in attempt.found[0].candidates} if attempt.found else {}
        costs = call.codec.costs(list(meanings), target=True)
        scores = {
            spelling: log_probs[each] - TOKEN_COST * cost + FAMILIARITY * _known_after(word[0], spelling, call.codec)
            for spelling, each, cost in zip(meanings, tokens, costs, strict=True)
            if each in log_probs
        }
        winner = _clear_winner(scores, word[0])
        language, before = attempt.segment.languages.target, word.string[: word.start()]
        if meant := meanings[winner] if winner else _by_spelling_rules(word[0], language):
            begins = word[0][0] == UNKNOWN and (not before or has_final_mark(before))
            found[place].setdefault(word[0], language.capitalized(meant) if begins else meant)
    return found


def _by_spelling_rules(word: str, language: Language) -> str | None:
    """For when the model has no clear favourite, as between "mais" and "maes" for "maïs"."""
    places = language.conventions.letter_places
    return next(
        (word.replace(UNKNOWN, c) for c, place in places if regex.search(place.replace("_", UNKNOWN), word)), None
    )


def _trials(word: str, codec: Codec, language: Language) -> dict[str, str | None]:
    """Spellings that the model can write, each with the word that it stands for; None for one that must not win."""
    head, tail = word.split(UNKNOWN)
    letters: dict[str, str | None] = {small: language.upper(small) for small in codec.small_only if not head}
    if head:
        letters |= dict.fromkeys(_VOWELS)
        if unicodedata.normalize("NFD", head[-1])[0].lower() in _VOWELS:
            letters |= {plain: letter for plain, letter in _SECOND_VOWELS.items() if codec.cannot_write(letter)}
    if tail[:1] in ("u", "i") and codec.cannot_write("œ"):
        letters |= {"oe": "œ"} | ({} if head else {"Oe": "Œ"})
    script = _script(head[-1:] or tail[:1])
    trials = {
        head + each + tail: meant and head + meant + tail
        for each, meant in letters.items()
        if script in ("", _script(each[0])) and (meant is None or language.has_letter(meant))
    }
    costs = dict(zip(trials, codec.costs(list(trials), target=True), strict=True))
    return {head + tail: None} | {each: trials[each] for each in sorted(trials, key=costs.__getitem__)[:MOST_TRIALS]}


def _known_after(word: str, spelling: str, codec: Codec) -> int:
    """If the first letter is lost: how many of the next two follow it in some token of the vocabulary."""
    if word[0] != UNKNOWN or spelling == word[1:]:
        return 0
    return sum(codec.begins_a_token(spelling[:size]) for size in (2, 3) if size <= len(spelling))


def _script(letter: str) -> str:
    return letter and unicodedata.name(letter, "").partition(" ")[0]


def _clear_winner(scores: Mapping[str, float], word: str) -> str | None:
    margin = 0 if word[0] == UNKNOWN else MARGIN
    ranked = sorted(
        (each for each in scores if each != word.replace(UNKNOWN, "")), key=scores.__getitem__, reverse=True
    )
    bars = [scores[each] + margin for each in ranked[1:2]] + [scores[each] - LEEWAY for each in scores]
    return ranked[0] if ranked and scores[ranked[0]] >= max(bars) else None


def holed_words(output: str) -> list[str]:
    """The words that have one unknown token, which `spell` may explain."""
    return _HOLED.findall(output) if UNKNOWN in output else []


def spelled(output: str, spellings: Mapping[str, str]) -> str:
    return _HOLED.sub(lambda word: spellings.get(word[0], word[0]), output) if spellings else output
