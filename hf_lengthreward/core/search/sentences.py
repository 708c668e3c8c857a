"""The search for an output of a given length, in whole sentences and without padding.

Every hypothesis may end wherever it closes a sentence, and the search runs on past the model's own ending. A
`TargetLengthScorer` then picks among those endings. The target decides only where the search stops, so a search for
one length also serves all shorter ones.
"""

import math
from collections.abc import Callable
from dataclasses import replace
from functools import lru_cache
from typing import Any

import numpy as np
import regex

from hf_lengthreward.errors import InputError

from ..candidates import Candidate
from ..options import Search
from ..scorers import TOLERANCE, TargetLengthScorer
from .constraint import Constraint
from .hypotheses import Beam, Continuations

TextOf = Callable[[tuple[int, ...]], str]

# The least log-probability of the end token: after a full stop that may be an abbreviation's, and after no mark at all.
DOUBTFUL, UNMARKED = math.log(0.02), math.log(0.5)
PADDED, NO_END, SURE = math.inf, 1.0, -math.inf  # the same for other hypotheses; a padded one may not go on either
NEWS = 0.5  # see `is_padding`
STEPS_BETWEEN_COUNTS = 3  # counting words takes the tokenizer

_CLOSERS = r"""["'\p{Pi}\p{Pf}\p{Pe}]"""
_MAY_CLOSE = regex.compile(rf"(?:\p{{Sentence_Terminal}}|{_CLOSERS}|\ufffd)\s*\Z")  # \ufffd: part of a character
_MARK = regex.compile(rf"(?<!\.)\p{{Sentence_Terminal}}(?: ?{_CLOSERS}){{0,2}}\Z")
# As in "Sept.", "U.S.", "3.", "etc." and "Mr.", or in a text with no capitals, "mr." and "j.".
_ABBREVIATION = r"\b(?:\p{Lu}\p{L}{0,3}|\d{1,3}|\p{L}|[b-df-hj-np-tv-xz]{2,4}|etc|gov|sen|rep|gen|prof|sept?|oct|nov)\."
_ENDS_IN_DOUBT = regex.compile(rf"{_ABBREVIATION}\Z")
_BORDER = regex.compile(rf"(?<=\p{{Sentence_Terminal}}{_CLOSERS}*)(?<!{_ABBREVIATION})\s+(?=\W*\w)|(?<=[。！？])(?=\w)")
_CONTENT = regex.compile(r"\p{Han}|\d+|\b[^\W\d\p{Han}]{4,5}")  # short words say little, and endings vary


def search_for_length(search: Search, generation_config: Any) -> Search:
    """`search` with the options that a target length needs, where the caller and the model have not set them."""
    for option in ("do_sample", "certify"):
        if getattr(search, option):
            raise InputError(f"a target length cannot be combined with {option}=True")
    may_loop = search.no_repeat_ngram_size is None and not generation_config.no_repeat_ngram_size
    return replace(
        search,
        beam_style="exhaustive",
        patience=1e6,  # `WholeSentences` stops it
        merge_suffix=2
        if search.merge_suffix is None
        else search.merge_suffix,  # or all would end their sentences alike
        no_repeat_ngram_size=3 if may_loop else search.no_repeat_ngram_size,
    )


def content_of(text: str) -> set[str]:
    """The stems of the words that carry its meaning."""
    return set(_CONTENT.findall(text.lower()))


def split_sentences(text: str) -> list[str]:
    return _BORDER.split(text)


def is_padding(sentences: list[str], source: set[str]) -> bool:
    """Whether the last sentence is mostly invented or repeated: too few of its words are the source's and also new.

    The first sentence shows how much the model keeps to the source's words, and sets the bar for the others.
    """
    if len(sentences) < 2:
        return False
    first, last = content_of(sentences[0]), content_of(sentences[-1])
    new = (last & source) - content_of(" ".join(sentences[:-1]))
    return len(new) / max(len(last), 1) < NEWS * len(first & source) / max(len(first), 1)


def remembering(text_of: Callable[[list[int]], str]) -> TextOf:
    """For all the `WholeSentences` of a call, which ask about the same tokens again and again."""
    return lru_cache(maxsize=2**14)(lambda tokens: text_of(list(tokens)).strip())


class WholeSentences(Constraint):
    """For one request. A hypothesis may end only with a sentence, and is dropped once it has closed one of padding.

    The search stops when all hypotheses are too long for `target`, and one of them has had a chance to end. It also
    stops once they have outgrown the source.
    """

    name = "a target length"
    in_trials, needs_beam = False, True

    def __init__(
        self, target: TargetLengthScorer, source: str, text_of: TextOf, after: str = "", minimum: int = 0
    ) -> None:
        """`after` is the text that the output will follow, and must not repeat. It cannot end in `minimum` tokens."""
        self._target, self._source, self._text_of = target, content_of(source), text_of
        self._minimum = minimum
        self._earlier = split_sentences(after) if after else []

    def stop(self, step: Continuations) -> Continuations:
        """A request must keep something, so where nothing is left, its best continuation ends as a cut one."""
        if not self._is_past_target(step.beam) and (step.possible & ~self._unwanted(step)).any():
            return step
        best = np.arange(step.tokens.shape[1])[None] == 0
        return replace(step.without(~best), ends=best, cut=best)

    def prune(self, step: Continuations) -> Continuations:
        unwanted = self._unwanted(step) & ~step.cut
        return step.without(unwanted).closed_up() if unwanted.any() else step

    def _unwanted(self, step: Continuations) -> np.ndarray:
        beam = step.beam
        costs = step.log_probs - beam.log_probs[step.parents]
        by_end_token = (step.tokens[..., None] == beam.batch.end_tokens).any(-1)
        least = np.full(len(beam.ids), NO_END)
        wants_to_end = step.parents[by_end_token & (costs >= UNMARKED)].tolist()
        for row, last in enumerate(beam.generated[:, -1:].tolist()):
            if row in wants_to_end or _MAY_CLOSE.search(self._text_of(tuple(last))):
                least[row] = self._least_to_end(self._text_of(tuple(beam.generated[row].tolist())), row in wants_to_end)
        return (least[step.parents] == PADDED) | (by_end_token & (costs < least[step.parents]))

    def _least_to_end(self, text: str, wants_to_end: bool) -> float:
        sentences = self._earlier + split_sentences(text)
        if not any(map(str.isalnum, sentences[-1])):
            return NO_END
        if not _MARK.search(text):
            # A headline may end so. But a model that would stop within a later sentence has run out, and would babble.
            return UNMARKED if len(sentences) == 1 else PADDED if wants_to_end else NO_END
        # BART writes `."` as one token, also where the quotation mark opens the next sentence.
        if _ENDS_IN_DOUBT.search(text) or (text.endswith('"') and text.count('"') % 2):
            return NO_END if is_padding(sentences, self._source) else DOUBTFUL
        return PADDED if is_padding(sentences, self._source) else SURE

    def _is_past_target(self, beam: Beam) -> bool:
        steps, longest = beam.generated.shape[1], self._target.longest
        if steps > self._minimum + (1 + TOLERANCE) * beam.batch.source_lengths[beam.sentences[0]]:
            return True
        if steps < longest or steps % STEPS_BETWEEN_COUNTS:
            return False
        rows = list(map(tuple, beam.generated.tolist()))
        if any(self._target.length_of(Candidate(row, 0.0, text=self._text_of(row))) <= longest for row in rows):
            return False
        return any(_BORDER.search(self._text_of(row[self._minimum :])) for row in rows)
