"""Characters that a tokenizer loses, and how the source brings them back."""

import unicodedata
from collections.abc import Callable, Iterator
from functools import partial
from itertools import groupby, takewhile

import regex

from ..language.scripts import SPACED_LETTER
from ..markup.kinds import LACKING, TERM
from ..markup.patterns import SIGN
from ..markup.spans import UNKNOWN, Span, covered
from ..tokenizer import Codec
from .pieces import Piece

CONTEXT = 8  # characters that are compared on each side of an unknown token
_CHUNK = regex.compile(r"\S+")
_QUOTE_OR_DASH = regex.compile(r"""[\p{Pi}\p{Pf}\p{Pd}„‚"'¿¡…\p{Cf}\p{Cc}]+""")  # a translation has its own
# Normalisation turns 10⁶ into 106 and ™ into TM, and takes an emoji apart at its joiners.
_RESPELLED = regex.compile(
    rf"(?<![\p{{L}}\p{{N}}])[\p{{L}}\p{{Nd}}]*+[\p{{No}}⁺⁻™℠][\p{{L}}\p{{N}}⁺⁻]*+|{SIGN}", regex.V1
)


def unknown_spans(piece: Piece, codec: Codec) -> Iterator[Span]:
    """Each run of characters that the vocabulary lacks, with the word that it is in where words have spaces."""
    text = covered(piece.text, [*piece.swaps, *(span for span in piece.spans if span.kind is TERM)], " ")
    for start, end in _runs(text, codec):
        is_punctuation = _QUOTE_OR_DASH.fullmatch(run := text[start:end])
        if not (is_punctuation and codec.own_punctuation_may_go):
            while start and not is_punctuation and SPACED_LETTER.match(text, start - 1):
                start -= 1
            while not is_punctuation and SPACED_LETTER.match(text, end):
                end += 1
            yield Span(start, end, LACKING, (run,))


def respeller(piece: Piece, codec: Codec) -> Callable[[str], str]:
    """Gives an output back what the tokenizer took from the source, where the model copied the rest."""
    source = unicodedata.normalize("NFC", piece.reading)
    words = list(dict.fromkeys(_RESPELLED.findall(source))) if not source.isascii() else []
    words += [token for token in codec.control_tokens if token in source]
    spellings = {
        read: word
        for word, read in zip(words, codec.round_trip(words), strict=True)
        if read.strip(UNKNOWN) != "" and read != word and not _whole(read).search(source)
    }
    runs = _runs(source, codec) if codec.has_unknown(piece.ids) else []
    return partial(_respelled, source, spellings, runs)


def _respelled(source: str, spellings: dict[str, str], runs: list[tuple[int, int]], output: str) -> str:
    for read in sorted(spellings, key=len, reverse=True):
        output = spellings[read].join(_whole(read).split(output, maxsplit=source.count(spellings[read])))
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


def _whole(word: str) -> "regex.Pattern[str]":
    return regex.compile(rf"(?<!\w){regex.escape(word)}(?!\w)")


def _runs(text: str, codec: Codec) -> list[tuple[int, int]]:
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
    if source[start].isalpha():  # else it would take the place of any letter that the model lacks
        explains = in_the_same_word or not any(ours + theirs)
    else:
        explains = in_the_same_word or ours == theirs or not any(side[:1].isalpha() for side, _ in sides)
    return explains * (1 + (ours == theirs) + sum(map(len, shared)))


def _common_start(one: str, other: str) -> str:
    return "".join(a for a, _ in takewhile(lambda both: both[0] == both[1], zip(one, other, strict=False)))
