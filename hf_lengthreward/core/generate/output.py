"""Runs a prepared call on the engine, and returns its candidates in the shape that `generate()` does."""

from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
import torch
from torch import Tensor
from transformers.generation import (
    GenerateBeamDecoderOnlyOutput,
    GenerateBeamEncoderDecoderOutput,
    GenerateDecoderOnlyOutput,
    GenerateEncoderDecoderOutput,
)

from hf_lengthreward.errors import InputError

from .. import engine
from ..candidates import Candidate
from ..engine.processors import Layout
from ..marian import tokenizer_at, with_copies
from ..options import Search
from ..scorers import TargetLengthScorer
from ..search.constraint import Constraint
from ..search.hypotheses import Beam, Continuations
from ..search.picking import Argmax, Draw, RunsOn
from ..search.sentences import WholeSentences, remembering
from ..search.strategy import Request
from .inputs import LoopInputs
from .processor import check_reward_processor

_NEVER = -1e9  # as low as −∞ for a softmax, but 0 times it is no NaN


@dataclass
class BeamSearchOutput(GenerateBeamEncoderDecoderOutput):
    """Transformers' output, whose `sequences_scores` are corrected scores, with these beside them."""

    sequences_log_probs: Tensor | None = None  # with no correction
    sequences_cut: Tensor | None = None  # whether the length cap ended it
    certified: Tensor | None = None  # these four: with certify=True
    lower_bounds: Tensor | None = None
    upper_bounds: Tensor | None = None
    proved_up_to: Tensor | None = None


class _Scores(Constraint):
    """Keeps each step's scores in `steps`, laid out as Transformers has them."""

    in_trials = False

    def __init__(self, layout: Layout, steps: list[Tensor]) -> None:
        self._layout, self.steps = layout, steps

    def mask(self, beam: Beam, log_probs: Tensor) -> Tensor:
        if (step := beam.generated.shape[1]) == len(self.steps):
            rows = len(self._layout.prompts) * self._layout.num_beams
            self.steps.append(finished_scores((rows,), log_probs, self._layout.padding))
        self._layout.scores(beam, log_probs, self.steps[step])
        return log_probs


@torch.inference_mode(False)  # the caller may change them
def finished_scores(rows: tuple[int, ...], like: Tensor, padding: int) -> Tensor:
    """For the beams of a finished sentence, which no output reads. Padding is certain, so a softmax gives no NaN."""
    scores = torch.full((*rows, like.shape[1]), _NEVER, dtype=torch.float32, device=like.device)
    scores[..., padding : padding + 1] = 0
    return scores


class _Paths(Constraint):
    """Watches the beams, for `beam_indices`."""

    in_trials = False

    def __init__(self, num_beams: int) -> None:
        self._num_beams = num_beams
        self._prefixes: dict[tuple[int, int], np.ndarray] = {}  # (place, step) → [width, length]
        self._ranks: dict[tuple[int, tuple[int, ...]], list[int]] = {}  # (place, output) → its rank at each step

    def take_ranks(self, place: int, output: tuple[int, ...], ranks: list[int]) -> None:
        """The search on a device calls this in place of `mask`."""
        self._ranks[place, output] = ranks

    def mask(self, beam: Beam, log_probs: Tensor) -> Tensor:
        keys = ((place, beam.generated.shape[1]) for place in beam.batch.places[beam.sentences].tolist())
        self._prefixes.update(zip(keys, np.split(beam.ids, beam.starts[1:]), strict=True))
        return log_probs

    def beam_indices(self, sentence: int, sequence: np.ndarray, output: tuple[int, ...]) -> list[int]:
        """For each step, the row of `scores` that this sequence took its token from."""
        beams = (self._prefixes[sentence, step] for step in range(len(output)))
        ranks = (int((ids == sequence[: ids.shape[1]]).all(1).argmax()) for ids in beams)
        return [sentence * self._num_beams + rank for rank in self._ranks.get((sentence, output), ranks)]


class _Transcript(Constraint):
    """Watches a search of one beam, for the caller's streamer, processors and stopping criteria."""

    foreign = True

    def __init__(self, layout: Layout, streamer: Any) -> None:
        self._layout, self._streamer = layout, streamer

    def prune(self, step: Continuations) -> Continuations:
        layout, beam = self._layout, step.beam
        places = beam.batch.places[beam.sentences]
        for row in np.flatnonzero(step.ends).tolist():
            layout.outputs[int(places[row])] = np.append(beam.ids[row], step.tokens[row])
        if self._streamer is not None:
            tokens = np.full(len(layout.prompts), layout.padding)
            tokens[places] = step.tokens[:, 0]
            self._streamer.put(torch.from_numpy(tokens))
        return step


@dataclass(frozen=True)
class EngineCall:
    """All that the engine gets for a call, and the constraints that collect its outputs."""

    search: Search
    requests: list[Request]
    layout: Layout
    kept: dict[str, _Scores]  # by the field of the output
    paths: _Paths | None = None


def engine_call(inputs: LoopInputs, search: Search, *, own_caps: bool) -> EngineCall:
    """With `own_caps`, each sentence's cap follows its length."""
    settings, layout = inputs.config, inputs.layout()
    check_reward_processor(inputs.processors, settings, search)
    as_dict, paths = settings.return_dict_in_generate, None
    steps = {"logits": [], "scores": layout.scores_so_far}
    kept = {name: _Scores(layout, steps[name]) for name in steps if as_dict and getattr(settings, f"output_{name}")}
    last: list[Constraint | None]
    if settings.num_beams == 1:
        requests = inputs.requests(layout, Search(), own_caps=own_caps)
        search = search.with_one_beam()
        is_watched = inputs.streamer is not None or any(each.foreign for each in requests[0].constraints)
        last = [Draw(len(requests), 1) if settings.do_sample else Argmax()]
        last.append(RunsOn(len(requests), layout.padding) if kept and len(requests) > 1 else None)
        last.append(_Transcript(layout, inputs.streamer) if is_watched else None)
    else:
        theirs = {name: getattr(settings, name) for name in ("num_beams", "length_penalty", "early_stopping")}
        search = replace(search, n_best=(n_best := settings.num_return_sequences), **theirs)
        if n_best > max(1, search.num_beams * search.patience):
            raise InputError(
                f"num_return_sequences={n_best} is more than the search finds: raise num_beams or patience"
            )
        several = "certify=True" if search.certify else "num_beam_groups" if search.num_beam_groups > 1 else None
        if several and settings.output_scores:
            raise InputError(f"{several} runs the search several times, so it cannot be combined with output_scores")
        requests = inputs.requests(layout, search, own_caps=own_caps)
        if search.copy_guard:
            requests = with_copies(inputs.model, requests)
        paths = _Paths(search.num_beams) if as_dict and not several else None
        last = [Draw(len(requests), search.num_beams) if settings.do_sample else None, paths]
    constraints = tuple(filter(None, [kept.get("logits"), *requests[0].constraints, kept.get("scores"), *last]))
    requests = [replace(request, constraints=constraints) for request in requests]
    if isinstance(search.scorer, TargetLengthScorer):
        requests = _in_whole_sentences(requests, _targets(search, len(requests)), inputs)
    return EngineCall(search, requests, layout, kept, paths)


def _targets(search: Search, count: int) -> list[Any]:
    if search.targets and len(search.targets) != count:
        raise InputError(f"target_length: there are {len(search.targets)} lengths for {count} inputs")
    return [*map(TargetLengthScorer, search.targets)] or [search.scorer] * count


def _in_whole_sentences(
    requests: list[Request], targets: list[TargetLengthScorer], inputs: LoopInputs
) -> list[Request]:
    """Tokens do not show where a sentence ends, so this takes the caller's tokenizer, or else the model's."""
    tokenizer = tokenizer_at(inputs.model.config.name_or_path) if inputs.tokenizer is None else inputs.tokenizer
    # For a folder with no tokenizer's files, Transformers may make one that has only its special tokens.
    if tokenizer is None or len(tokenizer) <= len(tokenizer.all_special_ids) + 1:
        raise InputError("target_length must see where sentences end: pass tokenizer=tokenizer to generate()")
    text_of = remembering(partial(tokenizer.decode, skip_special_tokens=True))
    minimum = max((inputs.config.min_length or 0) - max(len(each.prompt) for each in requests), 0)
    own = (
        WholeSentences(target, text_of(each.source), text_of, minimum=minimum)
        for each, target in zip(requests, targets, strict=True)
    )
    return [replace(each, constraints=(*each.constraints, last)) for each, last in zip(requests, own, strict=True)]


def generate_output(inputs: LoopInputs, search: Search, *, own_caps: bool) -> Any:
    """Run a call on the engine."""
    planned = engine_call(inputs, search, own_caps=own_caps)
    found = engine.decode(inputs.model, planned.requests, planned.search)
    if inputs.streamer is not None:
        inputs.streamer.end()
    n_best, layout = planned.search.n_best, planned.layout
    if search.targets:
        own = enumerate(_targets(search, len(found)))
        lists = [replace(found, searched_with=None).subset([at]).n_best(target, n_best)[0] for at, target in own]
    else:
        lists = found.n_best(planned.search.scorer_in_force, n_best)
    for best in lists:  # where the constraints allow too few outputs, Transformers repeats one too
        best += [(best[0][0], -np.inf)] * (n_best - len(best))
    chosen, scores = zip(*(pair for best in lists for pair in best), strict=True)

    longest = max(len(c.tokens) for c in chosen)
    padded = [c.tokens + (layout.padding,) * (longest - len(c.tokens)) for c in chosen]
    sequences = np.hstack([layout.prompts.repeat(n_best, axis=0), np.array(padded, dtype=np.int64)])
    tensor = partial(torch.tensor, dtype=torch.float32, device=layout.device)
    ids = tensor(sequences, dtype=torch.int64)
    if not inputs.config.return_dict_in_generate and not search.certify:
        return ids

    fields: dict[str, Any] = {"sequences": ids} | {name: tuple(each.steps) for name, each in planned.kept.items()}
    causal = not inputs.model.config.is_encoder_decoder
    if layout.num_beams == 1:
        kind = GenerateDecoderOnlyOutput if causal else GenerateEncoderDecoderOutput
        return kind(**fields, **inputs.cache_after(ids))

    fields["sequences_scores"] = tensor(scores)
    if planned.paths is not None:
        fields["beam_indices"] = tensor(_beam_indices(planned.paths, sequences, chosen, n_best), dtype=torch.int32)
    ours = {
        "sequences_log_probs": tensor([c.log_prob for c in chosen]),
        "sequences_cut": tensor([c.cut for c in chosen], dtype=torch.bool),
    }
    if certificates := [sentence.certificate for sentence in found if sentence.certificate]:
        ours["certified"] = tensor([certificate.certified for certificate in certificates], dtype=torch.bool)
        ours["lower_bounds"] = tensor([certificate.lower_bound for certificate in certificates])
        ours["upper_bounds"] = tensor([certificate.upper_bound for certificate in certificates])
        ours["proved_up_to"] = tensor([certificate.proved_up_to for certificate in certificates], dtype=torch.long)
    if not (search.is_drop_in and planned.kept):
        return BeamSearchOutput(**fields, **ours)
    output = (GenerateBeamDecoderOnlyOutput if causal else GenerateBeamEncoderDecoderOutput)(
        **fields, **inputs.cache_after(ids)
    )
    vars(output).update(ours)  # not as keys, which are Transformers' own
    return output


def _beam_indices(paths: _Paths, sequences: np.ndarray, chosen: tuple[Candidate, ...], n_best: int) -> list[list[int]]:
    rows = [paths.beam_indices(i // n_best, sequences[i], c.tokens) for i, c in enumerate(chosen)]
    longest = max(map(len, rows))
    return [row + [-1] * (longest - len(row)) for row in rows]
