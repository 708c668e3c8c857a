"""From the arguments that `generate()` has prepared to the candidates of the batch."""

import logging
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any

import numpy as np
import torch
import transformers as tf
from torch import Tensor

from ..candidates import Candidates, SentenceCandidates
from ..decoders import Decoder, GenericDecoder, NativeDecoder, read_network, why_not_native
from ..decoders.generic import CACHE_NAMES
from ..errors import InputError
from ..scorers import BeamScorer, LengthNormalizationScorer
from ..search import CompetingRule, CopyGuard, PlainRule, Problem, Rule, StandardRule, certified_search, run_search
from ..settings import SearchSettings
from .batches import max_rows, sorted_groups, splitting_on_memory
from .caps import own_caps
from .constraints import Constraints, Layout, out_of_time, stops
from .plan import Plan
from .processor import WordRewardLogitsProcessor, check_reward_takes_effect

logger = logging.getLogger(__name__)

_NATIVE_KWARGS = {"attention_mask", "encoder_outputs", "use_cache", "logits_to_keep", *CACHE_NAMES}


@dataclass(frozen=True)
class Prepared:
    """What `generate()` hands to a decoding loop. All tensors but `source` are repeated for each beam."""

    model: Any
    source: Tensor | None
    prompts: Tensor
    processors: list[Any]
    criteria: list[Any]
    settings: Any  # the GenerationConfig, with every default filled in
    model_kwargs: dict[str, Any]


class Job:
    def __init__(self, plan: Plan, call: Prepared) -> None:
        self.plan, self._call = plan, call
        self.settings = replace(plan.config, num_beams=call.settings.num_beams).settings()
        self.scorer: BeamScorer = plan.config.scorer or LengthNormalizationScorer(call.settings.length_penalty)
        self._encoded = call.model_kwargs["encoder_outputs"][0][:: self.settings.num_beams]
        self._mask = self._source_mask()
        prompts = call.prompts[:: self.settings.num_beams].cpu().numpy()
        self.layout = Layout(prompts, self.settings.num_beams, _padding(call.settings), call.prompts.device)
        self.problem, self._constraints = self._pose_problem()
        self._check()

    def run(self) -> Candidates:
        lengths, num_beams = self.problem.source_lengths, self.settings.num_beams
        found: dict[int, SentenceCandidates] = {}
        if self._constraints.positional or self.problem.stops or self.problem.out_of_time:
            # The caller's own code may keep state from step to step, so it sees one run over the whole batch.
            found.update(enumerate(self._search(np.arange(len(lengths)))))
        else:
            for group in sorted_groups(self._call.model, lengths, num_beams):
                with torch.inference_mode():
                    found.update(zip(group.tolist(), splitting_on_memory(self._search, group, num_beams), strict=True))
        unbiased = self.plan.replayable and self.settings.beam_style != "competing"
        return Candidates(
            tuple(found[sentence] for sentence in range(len(lengths))),
            self.settings,
            searched_with=None if unbiased else self.scorer,
            plain_rule=self.plan.is_drop_in and not self.plan.replayable,
        )

    def _search(self, sentences: np.ndarray) -> list[SentenceCandidates]:
        if self.plan.certify:
            beams = self.settings.num_beams, self.plan.max_beams, max_rows(self._call.model)
            return certified_search(self._start_decoder, self.problem, sentences, self.scorer, *beams)
        rules, guard = self._rules(), self._copy_guard(sentences)
        run_search(self._start_decoder(sentences), self.problem, sentences, rules, guard)
        results = []
        for sentence in sentences.tolist():
            found = SentenceCandidates(rules[0].candidates(sentence), int(self.problem.source_lengths[sentence]))
            if isinstance(plain := rules[-1], PlainRule) and len(rules) > 1:
                kept = replace(found, candidates=plain.candidates(sentence))
                found = replace(found, plain=kept.candidates[kept.ranking(plain.scorer, cut_last=False)[0]])
            results.append(found)
        return results

    def _rules(self) -> list[Rule]:
        plan, problem, settings, own = self.plan, self.problem, self.settings, self._call.settings
        plain = partial(PlainRule, problem, settings.num_beams, own.length_penalty, own.early_stopping)
        if settings.beam_style == "competing":
            return [CompetingRule(problem, settings.num_beams, self.scorer)]
        if plan.replayable:
            # Transformers' rule keeps the same hypotheses alive, so the one decode gives its output too.
            return [StandardRule(problem, settings), *([] if settings.copy_guard else [plain()])]
        return [plain() if plan.is_drop_in else StandardRule(problem, settings, self.scorer, plan.n_best)]

    def _copy_guard(self, sentences: np.ndarray) -> CopyGuard | None:
        source = self._call.source
        if not self.settings.copy_guard or source is None:
            return None
        # The caller's own processors and criteria are left out, so that they see one search only.
        problem = replace(self.problem, constrain=self._constraints.built_in, stops=None)
        greedy = StandardRule(problem, SearchSettings(num_beams=1))
        run_search(self._start_decoder(sentences), problem, sentences, [greedy])
        return CopyGuard(
            {s: source[s][self._mask[s]].tolist() for s in sentences.tolist()},
            {s: greedy.candidates(s)[0].tokens for s in sentences.tolist()},
        )

    def _start_decoder(self, sentences: np.ndarray) -> Decoder:
        call = self._call
        if self._network is None:
            rows = sentences * self.settings.num_beams
            return GenericDecoder(call.model, call.model_kwargs, rows, call.prompts.device)
        source = call.source if self._left_to_encode else self._encoded
        assert source is not None
        return NativeDecoder(self._network, *(x[sentences].to(call.model.device) for x in (source, self._mask)))

    @property
    def _left_to_encode(self) -> bool:
        """`call.run_on_our_loop` passes an encoder output of no width when the native encoder can do the work."""
        return self._encoded.shape[-1] == 0

    @cached_property
    def _network(self) -> Any:
        call = self._call
        others = sorted(name for name, value in call.model_kwargs.items() if value is not None)
        others = [name for name in others if name not in _NATIVE_KWARGS]
        if self._left_to_encode:
            reason = None
        elif others or not self._mask.any(1).all():
            reason = f"the call has {', '.join(others) or 'an empty source'}"
        else:
            reason = why_not_native(call.model)
        if reason is None:
            return read_network(call.model, int8=self.plan.int8)
        if self.plan.int8:
            raise InputError(f"int8 needs the native decoder, which cannot run this model: {reason}")
        logger.debug("Using the generic decoder: %s", reason)
        return None

    def _source_mask(self) -> Tensor:
        mask, shape = self._call.model_kwargs.get("attention_mask"), self._encoded.shape[:2]
        if mask is None or mask.shape[1:] != shape[1:]:  # audio and image encoders shorten their input
            return torch.ones(shape, dtype=torch.bool, device=self._encoded.device)
        return mask[:: self.settings.num_beams].bool()

    def _pose_problem(self) -> tuple[Problem, Constraints]:
        call, prompts = self._call, self.layout.prompts
        max_length, end_tokens = call.settings.max_length, []
        clocks: list[Any] = []
        others: list[Any] = []
        for criterion in call.criteria:
            if type(criterion) is tf.MaxLengthCriteria:
                max_length = min(max_length, criterion.max_length)
            elif type(criterion) is tf.EosTokenCriteria:
                end_tokens += criterion.eos_token_id.flatten().tolist()
            else:
                (clocks if type(criterion) is tf.MaxTimeCriteria else others).append(criterion)
        lengths, most = self._mask.sum(1).cpu().numpy(), max(1, max_length - prompts.shape[1])
        least = (call.settings.min_length or 0) - prompts.shape[1]
        caps = own_caps(lengths, least, most) if self.plan.own_caps else np.full(len(lengths), most)
        constraints = Constraints(call.processors, self.layout, caps, max_length, self.plan.is_drop_in)
        problem = Problem(
            prompts,
            lengths,
            caps,
            np.unique(np.array(end_tokens, dtype=np.int64)),
            constraints.forced_end,
            constraints,
            partial(stops, others, self.layout) if others else None,
            partial(out_of_time, clocks) if clocks else None,
            never_gains=not constraints.unbounded,
        )
        return problem, constraints

    def _check(self) -> None:
        call = self._call
        if any(isinstance(processor, WordRewardLogitsProcessor) for processor in call.processors):
            if not self.plan.is_drop_in:
                raise InputError("WordRewardLogitsProcessor would add to the length correction: use one of the two")
            check_reward_takes_effect(call.settings)
        if self.settings.copy_guard:
            if call.source is None or call.source.shape != self._mask.shape or call.source.min() < 0:
                raise InputError("copy_guard needs the source as input_ids")
            if not _shares_vocabulary(call.model.config):
                raise InputError("copy_guard compares tokens, so it needs one vocabulary for source and target")
        if self.plan.certify:
            unsound = [*self._constraints.unbounded, *_inexact(call.model)]
            if self.problem.stops or self.problem.out_of_time:
                unsound.append("your stopping criteria")
            if not self.scorer.monotone:
                unsound.append(f"{type(self.scorer).__name__}, which does not declare `monotone = True`")
            if unsound:
                raise InputError(f"certify=True has no sound bound for {' or '.join(unsound)}")


def _padding(settings: Any) -> int:
    """What Transformers pads its beam search outputs with: the end token where the padding token is 0 or absent."""
    pad, ends = settings._pad_token_tensor, settings._eos_token_tensor
    if ends is not None and (pad is None or not pad):
        return int(ends.flatten()[0])
    return 0 if pad is None else int(pad)


def _inexact(model: Any) -> list[str]:
    """Why the model might score one output differently from batch to batch, by more than a certificate's tolerance."""
    faults = {
        "a model in training mode: call model.eval()": any(module.training for module in model.modules()),
        "weights below float32": any(
            weight.dtype not in (torch.float32, torch.float64) for weight in model.parameters()
        ),
        "a quantised model": getattr(model, "is_quantized", False),
        "autocast": torch.is_autocast_enabled(model.device.type),
    }
    return [fault for fault, present in faults.items() if present]


def _shares_vocabulary(config: Any) -> bool:
    if hasattr(config, "encoder") and hasattr(config, "decoder"):
        return getattr(config.encoder, "vocab_size", None) == config.decoder.vocab_size
    return getattr(config, "share_encoder_decoder_embeddings", True) and not hasattr(config, "src_vocab_size")
