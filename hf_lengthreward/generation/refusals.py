"""What can be refused only once `generate()` has built its processors and criteria."""

from typing import Any

import torch

from ..errors import InputError
from ..scorers import BeamScorer
from ..search import Problem
from .plan import Plan
from .prepared import Prepared
from .processor import WordRewardLogitsProcessor, check_reward_takes_effect


def check_reward_processor(plan: Plan, call: Prepared) -> None:
    if any(isinstance(processor, WordRewardLogitsProcessor) for processor in call.processors):
        if not plan.is_drop_in:
            raise InputError("WordRewardLogitsProcessor would add to the length correction: use one of the two")
        check_reward_takes_effect(call.settings)


def check_copy_guard(call: Prepared) -> None:
    if call.source is None or call.source.shape != call.source_mask.shape or call.source.min() < 0:
        raise InputError("copy_guard needs the source as input_ids")
    if not _shares_vocabulary(call.model.config):
        raise InputError("copy_guard compares tokens, so it needs one vocabulary for source and target")


def check_certify(model: Any, problem: Problem, scorer: BeamScorer, unbounded_processors: list[str]) -> None:
    unsound = [*unbounded_processors, *_inexact(model)]
    if problem.stops or problem.out_of_time:
        unsound.append("your stopping criteria")
    if not scorer.monotone:
        unsound.append(f"{type(scorer).__name__}, which does not declare `monotone = True`")
    if unsound:
        raise InputError(f"certify=True has no sound bound for {' or '.join(unsound)}")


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
