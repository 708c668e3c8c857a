"""Runs a prepared call on the engine, and returns its candidates in the shape that `generate()` does."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import torch
from torch import Tensor
from transformers.generation import GenerateBeamEncoderDecoderOutput

from hf_lengthreward.errors import InputError

from .. import engine
from ..engine.processors import Layout
from ..marian import with_copies
from ..options import Search
from ..search.constraint import Constraint
from ..search.hypotheses import Beam
from .inputs import LoopInputs
from .processor import check_reward_processor


@dataclass
class BeamSearchOutput(GenerateBeamEncoderDecoderOutput):
    """Transformers' output, whose `sequences_scores` are corrected scores, with these beside them."""

    sequences_log_probs: Tensor | None = None  # with no correction
    sequences_cut: Tensor | None = None  # whether the length cap ended it
    certified: Tensor | None = None  # these four: with certify=True
    lower_bounds: Tensor | None = None
    upper_bounds: Tensor | None = None
    proved_up_to: Tensor | None = None


class _Trace(Constraint):
    """Watches the steps, for `beam_indices` and `scores`."""

    in_trials = False

    def __init__(self, layout: Layout, keep_scores: bool) -> None:
        self._layout, self._keep_scores = layout, keep_scores
        self._prefixes: dict[tuple[int, int], np.ndarray] = {}  # (place, step) → [width, length]
        self.scores: list[Tensor] = []

    def mask(self, beam: Beam, log_probs: Tensor) -> Tensor:
        layout, step = self._layout, beam.generated.shape[1]
        keys = ((place, step) for place in beam.batch.places[beam.sentences].tolist())
        self._prefixes.update(zip(keys, np.split(beam.ids, beam.starts[1:]), strict=True))
        if self._keep_scores:
            if step == len(self.scores):
                with torch.inference_mode(False):  # the caller may change them
                    shape = len(layout.prompts) * layout.num_beams, log_probs.shape[1]
                    self.scores.append(torch.full(shape, -torch.inf, dtype=torch.float32, device=log_probs.device))
            layout.scores(beam, log_probs, self.scores[step])
        return log_probs

    def beam_indices(self, sentence: int, sequence: np.ndarray, length: int) -> list[int]:
        """For each step, the row of `scores` that this sequence took its token from."""
        beams = (self._prefixes[sentence, step] for step in range(length))
        ranks = (int((ids == sequence[: ids.shape[1]]).all(1).argmax()) for ids in beams)
        return [sentence * self._layout.num_beams + rank for rank in ranks]


def generate_output(inputs: LoopInputs, search: Search, *, own_caps: bool) -> Any:
    """Run a call on the engine. With `own_caps`, each sentence's cap follows its length."""
    settings, layout = inputs.config, inputs.layout()
    n_best, as_dict = settings.num_return_sequences, settings.return_dict_in_generate
    theirs = {name: getattr(settings, name) for name in ("num_beams", "length_penalty", "early_stopping")}
    search = replace(search, n_best=n_best, **theirs)
    check_reward_processor(inputs.processors, settings, search)
    if n_best > max(1, search.num_beams * search.patience):
        raise InputError(f"num_return_sequences={n_best} is more than the search finds: raise num_beams or patience")
    several = "certify=True" if search.certify else "num_beam_groups" if search.num_beam_groups > 1 else None
    if several and settings.output_scores:
        raise InputError(f"{several} runs the search several times, so it cannot be combined with output_scores")
    requests = inputs.requests(layout, search, own_caps=own_caps)
    if search.copy_guard:
        requests = with_copies(inputs.model, requests)
    trace = _Trace(layout, bool(settings.output_scores)) if as_dict and not several else None
    if trace is not None:
        requests = [replace(request, constraints=(*request.constraints, trace)) for request in requests]
    found = engine.decode(inputs.model, requests, search)
    lists = found.n_best(search.scorer_in_force, n_best)
    for best in lists:  # where the constraints allow too few outputs, Transformers repeats one too
        best += [(best[0][0], -np.inf)] * (n_best - len(best))
    chosen, scores = zip(*(pair for best in lists for pair in best), strict=True)

    prompts, longest = layout.prompts.repeat(n_best, axis=0), max(len(c.tokens) for c in chosen)
    padded = [c.tokens + (layout.padding,) * (longest - len(c.tokens)) for c in chosen]
    sequences = np.hstack([prompts, np.array(padded, dtype=np.int64)])

    def tensor(values: Any, dtype: torch.dtype = torch.float32) -> Tensor:
        return torch.tensor(values, dtype=dtype, device=layout.device)

    if not as_dict and not search.certify:
        return tensor(sequences, torch.int64)
    output = BeamSearchOutput(
        sequences=tensor(sequences, torch.int64),
        sequences_scores=tensor(scores),
        sequences_log_probs=tensor([c.log_prob for c in chosen]),
        sequences_cut=tensor([c.cut for c in chosen], torch.bool),
    )
    if trace is not None:
        paths = [trace.beam_indices(i // n_best, sequences[i], len(c.tokens)) for i, c in enumerate(chosen)]
        output["beam_indices"] = tensor([path + [-1] * (longest - len(path)) for path in paths], torch.int32)
        if trace.scores:
            output["scores"] = tuple(trace.scores)
    if certificates := [sentence.certificate for sentence in found if sentence.certificate]:
        output["certified"] = tensor([certificate.certified for certificate in certificates], torch.bool)
        output["lower_bounds"] = tensor([certificate.lower_bound for certificate in certificates])
        output["upper_bounds"] = tensor([certificate.upper_bound for certificate in certificates])
        output["proved_up_to"] = tensor([certificate.proved_up_to for certificate in certificates], torch.long)
    return output
