"""A `Translator` that takes the keywords of `generate()`, as a pipeline must.

Most of them are options of our search. With any other, or to sample with no `seed`, each segment goes through
`generate()` itself. It is then prepared, checked and joined as ever, but a repair that needs a constraint is not tried.
"""

import copy
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import torch
from torch.nn.utils.rnn import pad_sequence

from hf_lengthreward.core.candidates import Candidate, Candidates, SentenceCandidates
from hf_lengthreward.core.config.length_config import LengthConfig
from hf_lengthreward.core.declarations import options_of
from hf_lengthreward.core.engine.scheduler import sentences_per_batch
from hf_lengthreward.core.generate.enable import generate_enabled
from hf_lengthreward.core.internals import device_of
from hf_lengthreward.core.options import WARPERS, Correction, Search
from hf_lengthreward.core.wrappers import inner_model
from hf_lengthreward.errors import InputError

from .call import Call
from .options import CallOptions
from .purpose import Purpose
from .segment import Attempt, Line
from .summaries import SummaryCall, highest_minimum
from .translator import Translator

_OPTIONS = options_of(Search).keys() | options_of(Correction).keys()
_LENGTHS = {"max_length": "max_new_tokens", "min_length": "min_new_tokens"}  # the former count the decoder's start
_OF_OUR_SEARCH = {*_OPTIONS, *_LENGTHS, "early_stopping", "num_return_sequences"}
_SAMPLING = {"do_sample", *WARPERS}


def _for_generate(keywords: Mapping[str, Any]) -> set[str]:
    """Those that our search does not take as generate() means them. It would merge and sort samples, for one."""
    sampling = _SAMPLING if keywords.get("seed") is None else set()  # generate() has no seed
    return {name for name in keywords if name in sampling or name not in _OF_OUR_SEARCH}


def search_options(keywords: Mapping[str, Any]) -> dict[str, Any]:
    """The options of a `Translator` that mean the same as these keywords."""
    lengths = {ours: keywords[theirs] - 1 for theirs, ours in _LENGTHS.items() if keywords.get(theirs)}
    names = sorted(keywords.keys() & _OPTIONS - _for_generate(keywords))
    return lengths | {name: keywords[name] for name in names if keywords[name] is not None}


def generated(
    model: Any, config: LengthConfig, sources: Sequence[Sequence[int]], keywords: Mapping[str, Any], batch_size: int
) -> list[torch.Tensor]:
    """What `generate()` returns for each source: [outputs, tokens].

    The sources stay in order, since a keyword such as `prefix_allowed_tokens_fn` finds a source by its row.
    """
    outputs: list[torch.Tensor] = []
    for start in range(0, len(sources), batch_size):
        rows = [torch.tensor(ids, device=device_of(model)) for ids in sources[start : start + batch_size]]
        inputs = {
            "input_ids": pad_sequence(rows, batch_first=True, padding_value=model.config.pad_token_id or 0),
            "attention_mask": pad_sequence(list(map(torch.ones_like, rows)), batch_first=True),
        }
        found = generate_enabled(inner_model(model), config, **inputs, **keywords)
        outputs += getattr(found, "sequences", found).unflatten(0, (len(rows), -1)).cpu().unbind()
    return outputs


@dataclass(frozen=True)
class Generating:
    """Gives each source the output of `generate()` that has one rank. The ranks of a call share `known`."""

    config: LengthConfig
    keywords: Mapping[str, Any]
    known: dict[tuple[int, ...], torch.Tensor]
    rank: int


@dataclass(frozen=True, kw_only=True)
class KeywordCall(Call):
    generating: Generating
    lowers_minimum: bool  # as a `SummaryCall` does

    def run(self, attempts: Sequence[Attempt], on_done: Any = None) -> list[Attempt]:
        own = self.generating
        wanted = dict.fromkeys(each.segment.ids for each in attempts if not each.constraints)
        by_minimum: dict[int | None, list[tuple[int, ...]]] = {}
        for ids in (ids for ids in wanted if ids not in own.known):
            by_minimum.setdefault(self._minimum(ids), []).append(ids)
        for minimum, new in by_minimum.items():
            keywords = {**own.keywords, **({} if minimum is None else {"min_length": minimum})}
            size = sentences_per_batch(self.model, self.search)
            own.known.update(zip(new, generated(self.model, own.config, new, keywords, size), strict=True))
        return [each if each.constraints else replace(each, found=self._found(each.segment.ids)) for each in attempts]

    def _minimum(self, source: tuple[int, ...]) -> int | None:
        """The `min_length` in place of the model's or the task's, if that is too high."""
        usual = self.generating.keywords.get("min_length", self.model.generation_config.min_length) or 0
        most = 1 + highest_minimum(self.codec, source, self.search.max_new_tokens or self.longest_output)
        return most if self.lowers_minimum and most < usual else None

    def _found(self, source: tuple[int, ...]) -> Candidates:
        _, *row = self.generating.known[source][self.generating.rank].tolist()
        ended = self.codec.end_id in row
        tokens = tuple(row[: row.index(self.codec.end_id) + 1] if ended else row)
        # As the only candidate, it needs no score.
        only = Candidate(tokens, 0.0, cut=not ended, text=self.codec.decode(tokens))
        return Candidates((SentenceCandidates((only,), len(source), plain=only),), self.search, self.search.scorer)


class KeywordTranslator(Translator):
    """Make it with the `search_options` of the keywords."""

    _generating: Generating | None = None

    def _set_up(self, *args: Any) -> None:
        self._is_carried = True  # as in generate(), a tuned correction gives way to a call with one beam
        super()._set_up(*args)

    def for_summaries(self, keeps_minimum: bool) -> "KeywordTranslator":
        """The pipeline knows its task, and whether the minimum among the keywords is its caller's."""
        own = copy.copy(self)
        own.purpose, own._keeps_minimum = Purpose.SUMMARY, keeps_minimum
        return own

    def outputs(
        self, texts: Sequence[str], keywords: Mapping[str, Any], **options: Any
    ) -> list[tuple[list[str], tuple[str, ...]]]:
        """For each text, `num_return_sequences` translations, and the flags of the first."""
        own, passed = copy.copy(self), keywords.get("generation_config")
        count = keywords.get("num_return_sequences") or getattr(passed, "num_return_sequences", None) or 1
        if not (others := _for_generate(keywords) - (set() if keywords.get("do_sample") else _SAMPLING)):
            own.search = replace(own.search, early_stopping=keywords.get("early_stopping", own.search.early_stopping))
            found = own.translate(texts, n_best=count, **options)
            lists = ([each.text for each in result.n_best or [result]] for result in found)
            # A blank text, for one, has fewer distinct translations.
            return [(each + each[-1:] * (count - len(each)), r.flags) for each, r in zip(lists, found, strict=True)]
        if any(own._targets(CallOptions(**options), len(texts))):
            raise InputError(f"a target length cannot be combined with {min(others)}")
        by_rank, known = [], dict[tuple[int, ...], torch.Tensor]()
        for rank in range(count):
            own._generating = Generating(self._made_from[1], {**self.codes.generate_kwargs, **keywords}, known, rank)
            by_rank.append(own.translate(texts, **options))
        return [([each.text for each in ranks], ranks[0].flags) for ranks in zip(*by_rank, strict=True)]

    def _call_for(self, lines: Sequence[Line], search: Search, own: CallOptions, **more: Any) -> Call:
        call = super()._call_for(lines, search, own, **more)
        if not self._generating:
            return call
        lowers = isinstance(call, SummaryCall) and not call.keeps_minimum
        return KeywordCall(**vars(self._call(search)), generating=self._generating, lowers_minimum=lowers)
