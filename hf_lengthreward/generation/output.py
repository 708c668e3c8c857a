"""Candidates in the shape that `generate()` returns."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import torch
from torch import Tensor
from transformers.generation import GenerateBeamEncoderDecoderOutput

from ..errors import InputError
from ..search import Beam
from .job import Job
from .plan import Plan
from .prepared import Prepared


@dataclass
class BeamSearchOutput(GenerateBeamEncoderDecoderOutput):
    """Transformers' output, whose `sequences_scores` are corrected scores, with these beside them."""

    sequences_log_probs: Tensor | None = None  # with no correction
    sequences_cut: Tensor | None = None  # whether the length cap ended it
    certified: Tensor | None = None  # these three: with certify=True
    lower_bounds: Tensor | None = None
    upper_bounds: Tensor | None = None


class _Trace:
    """Watches a job's steps, for `beam_indices` and `scores`."""

    def __init__(self, job: Job, keep_scores: bool) -> None:
        self._layout, self._constrain, self._keep_scores = job.layout, job.problem.constrain, keep_scores
        self._prefixes: dict[tuple[int, int], np.ndarray] = {}  # (sentence, step) → [width, length]
        self.scores: list[Tensor] = []
        job.problem = replace(job.problem, constrain=self)

    def __call__(self, beam: Beam, log_probs: Tensor) -> Tensor:
        log_probs, layout = self._constrain(beam, log_probs), self._layout
        step = beam.ids.shape[-1] - layout.prompts.shape[1]
        self._prefixes.update(zip(((s, step) for s in beam.sentences.tolist()), beam.ids, strict=True))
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
        slots = (int((ids == sequence[: ids.shape[1]]).all(1).argmax()) for ids in beams)
        return [sentence * self._layout.num_beams + slot for slot in slots]


def generate_output(plan: Plan, call: Prepared) -> Any:
    plan = replace(plan, n_best=call.settings.num_return_sequences)
    job = Job(plan, call)
    if plan.n_best > max(1, job.settings.num_beams * job.settings.patience):
        raise InputError(f"num_return_sequences={plan.n_best} is more than the search keeps: num_beams · patience")
    as_dict = call.settings.return_dict_in_generate
    if plan.certify and call.settings.output_scores:
        raise InputError("certify=True runs several searches, so it cannot honour output_scores")
    trace = _Trace(job, bool(call.settings.output_scores)) if as_dict and not plan.certify else None
    found = job.run()
    lists = found.n_best(job.scorer, plan.n_best)
    for best in lists:  # where the constraints allow too few outputs, Transformers repeats one too
        best += [(best[0][0], -np.inf)] * (plan.n_best - len(best))
    chosen, scores = zip(*(pair for best in lists for pair in best), strict=True)

    prompts, longest = job.layout.prompts.repeat(plan.n_best, axis=0), max(len(c.tokens) for c in chosen)
    padded = [c.tokens + (job.layout.padding,) * (longest - len(c.tokens)) for c in chosen]
    sequences = np.hstack([prompts, np.array(padded, dtype=np.int64)])

    def tensor(values: Any, dtype: torch.dtype = torch.float32) -> Tensor:
        return torch.tensor(values, dtype=dtype, device=call.prompts.device)

    if not as_dict and not plan.certify:
        return tensor(sequences, torch.int64)
    output = BeamSearchOutput(
        sequences=tensor(sequences, torch.int64),
        sequences_scores=tensor(scores),
        sequences_log_probs=tensor([c.log_prob for c in chosen]),
        sequences_cut=tensor([c.cut for c in chosen], torch.bool),
    )
    if trace is not None:
        paths = [trace.beam_indices(i // plan.n_best, sequences[i], len(c.tokens)) for i, c in enumerate(chosen)]
        output["beam_indices"] = tensor([path + [-1] * (longest - len(path)) for path in paths], torch.int32)
        if trace.scores:
            output["scores"] = tuple(trace.scores)
    if certificates := [sentence.certificate for sentence in found if sentence.certificate]:
        output["certified"] = tensor([certificate.certified for certificate in certificates], torch.bool)
        output["lower_bounds"] = tensor([certificate.lower_bound for certificate in certificates])
        output["upper_bounds"] = tensor([certificate.upper_bound for certificate in certificates])
    return output
