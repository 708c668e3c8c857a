"""Letters that the vocabulary lacks, such as T5's Ö and ï. The model scores ö and i in their place, to tell which."""

import unicodedata
from collections.abc import Mapping, Sequence
from dataclasses import replace

import regex

from hf_lengthreward.core.options import Search
from hf_lengthreward.core.scorers import LogProbScorer
from hf_lengthreward.core.search.bans import OneOfThese
from hf_lengthreward.core.search.strategy import Cap

from .call import Call
from .language.language import Language
from .language.sentences import has_final_mark
from .markup.spans import UNKNOWN
from .segment import Attempt, Piece
from .tokenizer.codec import Codec

MOST_TRIALS = 24
# In nats:
TOKEN_COST = 2.0  # a spelling that takes more tokens is less likely a word
FAMILIARITY = 2.0  # for a first letter that the vocabulary has before the same letters, as ökologisch does for Ökologie
LEEWAY = 6.5  # a letter may score this much below leaving it out; if all score lower, the lost one is not among them
MARGIN = 2.0  # inside a word, the best letter must beat the second best by this much
HOPELESS = 15.0  # a spelling that falls this far behind is given up
_HOLED = regex.compile(rf"(?<![\w{UNKNOWN}])\p{{L}}*+{UNKNOWN}\p{{Ll}}*+(?![\w{UNKNOWN}])")
_VOWELS = "aeiouy"
_SECOND_VOWELS = {"e": "ë", "i": "ï", "u": "ü"}  # a diaeresis parts a vowel from the one before it


def spell(outputs: Sequence[tuple[Piece, str]], call: Call) -> list[dict[str, str]]:
    """For each output, its words that have an unknown token, as they must have been meant."""
    beams, own = MOST_TRIALS + 1, call.search
    search = Search(scorer=LogProbScorer(), num_beams=beams, n_best=beams, beam_margin=HOPELESS, merge_suffix=0)
    search = replace(search, fast=own.fast, int8=own.int8, int8_given=own.int8_given)
    asked, attempts = [], []
    for place, (piece, output) in enumerate(outputs):
        for word in _HOLED.finditer(output):
            if any((meanings := _trials(word[0], call.codec, piece.languages.target)).values()):
                following = " ".join(output[word.end() :].split(" ")[:3]).partition(UNKNOWN)[0].rstrip()
                starts = call.codec.target_ids([output[: word.start()] + each + following for each in meanings])
                tokens = [(*call.opening, *start) for start in starts]
                asked.append((place, word, meanings, tokens))
                cap = Cap(min(max(map(len, tokens)) + 2, call.longest_output))
                attempts.append(Attempt(piece, search, (OneOfThese(tokens),), cap))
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
        language, before = attempt.piece.languages.target, word.string[: word.start()]
        if meant := meanings[winner] if winner else _by_spelling_rules(word[0], language):
            begins = word[0][0] == UNKNOWN and (not before or has_final_mark(before))
            found[place].setdefault(word[0], language.capitalized(meant) if begins else meant)
    return found


def _by_spelling_rules(word: str, language: Language) -> str | None:
    """For where the model cannot tell: "mais" is no likelier than "maes" in the place of "maïs"."""
    places = language.conventions.letter_places
    return next(
        (word.replace(UNKNOWN, c) for c, place in places if regex.search(place.replace("_", UNKNOWN), word)), None
    )


def _trials(word: str, codec: Codec, language: Language) -> dict[str, str | None]:
    """Spellings that the model can write, each with the word that it stands for; None if it is only a rival."""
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
    """The letters, up to two, after a lost first one that a token has too."""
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
    return _HOLED.findall(output) if UNKNOWN in output else []


def spelled(output: str, spellings: Mapping[str, str]) -> str:
    return _HOLED.sub(lambda word: spellings.get(word[0], word[0]), output) if spellings else output
