"""From sentence pairs to rewards: one set from all the pairs, and one for each fold from the pairs outside it."""

import hashlib
import json
import random
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from hf_lengthreward.core import engine
from hf_lengthreward.core.config.sketch import checksums_of
from hf_lengthreward.core.kernels.lora import merged
from hf_lengthreward.core.ranks import Ranks
from hf_lengthreward.core.rewards import Gate, LearnedRewards
from hf_lengthreward.core.wrappers import inner_model, no_autocast
from hf_lengthreward.text.call import Call
from hf_lengthreward.text.examples import examples_of
from hf_lengthreward.text.purpose import with_defaults
from hf_lengthreward.text.readers.pairs import Pairs
from hf_lengthreward.text.splitting import numbered_lines
from hf_lengthreward.text.tokenizer import codec_for
from hf_lengthreward.text.translator import Translator

from .fit import Fit, Places, fit
from .folds import HeldOut

_AT_ONCE = 1024  # pairs that are prepared together, and examples that are sorted into batches together
_FOR_STATES = 0.25  # the share of the time that the model takes

Bar = Callable[..., AbstractContextManager[Callable[[Any], Any]]]  # (a title, a total) → what advances it


class _Example(NamedTuple):
    source: np.ndarray
    target: np.ndarray  # with the tokens that end it
    barred: np.ndarray  # for each fold, whether its rewards must not learn from this


@dataclass(frozen=True)
class Learned:
    """Each list has an entry for each fold, and then one for all the pairs."""

    fit: Fit
    gates: list[Gate]
    facts: dict[str, Any]  # the other arrays of the file

    def rewards(self, scale: float) -> list[LearnedRewards]:
        """The tables are rounded as they are stored, so what is measured on the folds is what users get."""
        shared = {name: getattr(self.fit, name).numpy() for name in ("tokens", "mean", "whitening")} | self.facts
        tables = ((table * scale).half().numpy() for table in self.fit.tables)
        return [LearnedRewards.of(gate, table=x, **shared) for gate, x in zip(self.gates, tables, strict=True)]


def fingerprint(pairs: Pairs) -> np.ndarray:
    return np.frombuffer(hashlib.sha256(json.dumps(vars(pairs)).encode()).digest()[:8], dtype=np.uint8)


def learn(
    translator: Translator, tokenizer: Any, pairs: Pairs, folds: Sequence[Sequence[int]], bar: Bar
) -> Learned | None:
    """None if a fold leaves nothing to learn from, or if the model's states are not finite.

    `folds` has the places of the held-out pairs.
    """
    model = translator.model
    codec = codec_for(model, tokenizer, translator.codes, translator.config)
    call = Call(model, codec, Ranks(), translator.search, translator.codes.generate_kwargs, plain=True)
    with bar("preparing the pairs", len(pairs)) as advance:
        examples, held_out, used = _examples(translator, call, pairs, folds, advance)
    if not examples or np.all([each.barred for each in examples], axis=0).any():
        return None
    weight, bias = _output_layer(model)
    counts = torch.from_numpy(np.bincount(np.concatenate([each.target for each in examples]), minlength=len(weight)))
    with (
        bar("learning rewards", int(counts.sum()), unit=" tokens", unit_scale=True) as advance,
        no_autocast(weight.device),
    ):
        if codec.unknown_id is not None:
            advance(int(counts[codec.unknown_id]))
            counts[codec.unknown_id] = 0
        try:
            found = fit(
                _places(call, examples, advance), counts, weight, bias, lambda n: advance(n * (1 - _FOR_STATES))
            )
        except FloatingPointError:
            return None

    (frame,), sources = _as_read(call, [codec.frame]), _as_read(call, [each.source for each in examples])
    gates = []
    for barred in _with_final(np.array([each.barred for each in examples])).T:
        gates.append(Gate.fit([*{sources[i].tobytes(): sources[i] for i in np.flatnonzero(~barred)}.values()], frame))
    given = [any(map(gates[fold], _as_read(call, line))) for fold, lines in enumerate(held_out) for line in lines]
    facts = {"vocabulary": len(weight), "weights": checksums_of(inner_model(model)), "share": np.mean(given or [False])}
    return Learned(found, gates, facts | {"pairs": used, "fingerprint": fingerprint(pairs)})


def _examples(
    translator: Translator, call: Call, pairs: Pairs, folds: Sequence[Sequence[int]], advance: Callable[[int], Any]
) -> tuple[list[_Example], list[list[list[np.ndarray]]], int]:
    """The distinct examples in random order; for each fold, its lines' segments' sources; how many pairs gave any."""
    codec, languages, task = call.codec, translator.languages, with_defaults(translator.task, translator.purpose)
    near, filled = HeldOut(pairs.sources, folds, languages.source), pairs.filled()
    room = min(call.longest_output, codec.source_limit) - len(call.opening)
    fold_of, held_out = {i: fold for fold, own in enumerate(folds) for i in own}, [[] for _ in folds]  # type: ignore[var-annotated]
    distinct: dict[tuple[bytes, bytes], _Example] = {}
    used = set()
    advance(len(pairs) - len(filled))
    for places in (filled[start : start + _AT_ONCE] for start in range(0, len(filled), _AT_ONCE)):
        numbers, some = [place + 1 for place in places], pairs.subset(places)
        references = [next(filter(str.strip, own)) for own in zip(*some.references, strict=True)]
        sources, targets = (numbered_lines(texts, numbers) for texts in (some.sources, references))
        for place, own in zip(places, examples_of(sources, targets, codec, languages, task), strict=True):
            barred = near.bars(pairs.sources[place])
            made = [_Example(np.array(a, np.int32), np.array([*b, *codec.ending()], np.int32), barred) for a, b in own]
            if made and place in fold_of:
                held_out[fold_of[place]].append([each.source for each in made])
            for each in (each for each in made if len(each.target) <= room):
                key = each.source.tobytes(), each.target.tobytes()
                distinct[key] = each._replace(barred=barred | distinct.get(key, each).barred)
                used.add(place)
        advance(len(places))
    return random.Random(0).sample([*distinct.values()], len(distinct)), held_out, len(used)


def _places(call: Call, examples: Sequence[_Example], advance: Callable[[float], Any]) -> Iterator[Places]:
    """The states at the references' tokens. A forced first token and the unknown token are nothing to learn."""
    for some in (examples[start : start + _AT_ONCE] for start in range(0, len(examples), _AT_ONCE)):
        requests = call.requests([tuple(each.source.tolist()) for each in some], call.search)
        outputs = [(*call.opening, *each.target.tolist()) for each in some]
        states = torch.cat([own[len(call.opening) :] for own in engine.decoder_states(call.model, requests, outputs)])
        if not states.isfinite().all():
            raise FloatingPointError
        targets = np.concatenate([each.target for each in some]).astype(np.int64)
        barred = _with_final(np.array([each.barred for each in some])).repeat([len(each.target) for each in some], 0)
        known = torch.from_numpy(targets != call.codec.unknown_id)
        advance(int(known.sum()) * _FOR_STATES)
        yield Places(states[known], torch.from_numpy(targets)[known], torch.from_numpy(barred)[known])


def _with_final(barred: np.ndarray) -> np.ndarray:
    """The rewards that are saved learn from every example."""
    return np.pad(barred, ((0, 0), (0, 1)))


def _as_read(call: Call, sources: Sequence[Any]) -> list[np.ndarray]:
    """What the gate sees of each source: a decoder-only model reads it within its prompt."""
    if call.model.config.is_encoder_decoder:
        return [np.asarray(source, np.int32) for source in sources]
    requests = call.requests([tuple(map(int, source)) for source in sources], call.search)
    return [np.array(request.context, np.int32) for request in requests]


@torch.no_grad()
def _output_layer(model: Any) -> tuple[Tensor, Tensor]:
    """Its weight and its bias, in float32 on the CPU. The BART family keeps the bias beside the layer."""
    layer, beside = merged(inner_model(model).get_output_embeddings()), getattr(model, "final_logits_bias", None)
    weight = layer.weight.detach().to("cpu", torch.float32)
    biases = (each.detach().to("cpu", torch.float32).flatten() for each in (layer.bias, beside) if each is not None)
    return weight, sum(biases, torch.zeros(len(weight)))
