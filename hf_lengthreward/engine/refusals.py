"""Searches that cannot be run on this model or these requests."""

from collections.abc import Sequence
from typing import Any

import torch

from ..errors import InputError
from ..models.first_use import rounds_products
from ..options import Search
from ..scorers import BeamScorer, best_reachable
from ..search import Request

LONGEST_PROOF = 2**15  # steps


def check_search(model: Any, requests: Sequence[Request], search: Search) -> None:
    if search.copy_guard:
        if not all(request.source and min(request.source) >= 0 for request in requests):
            raise InputError("copy_guard needs the source as input_ids")
        if not shares_vocabulary(model.config) and not all(request.copy for request in requests):
            raise InputError("copy_guard compares tokens, so it needs one vocabulary for source and target")
    if search.certify:
        constraints = (constraint for request in requests for constraint in request.constraints)
        unsound = [*dict.fromkeys(each.name for each in constraints if each.voids_bounds), *_inexact(model)]
        if not search.scorer_in_force.monotone:
            unsound.append(f"{type(search.scorer).__name__}, which does not declare `monotone = True`")
        if unsound:
            raise InputError(f"certify=True cannot prove an output optimal with {' or '.join(unsound)}")
        for request in requests:
            _check_proof_ends(search.scorer_in_force, request.cap.tokens(len(request.source)), len(request.source))


def _check_proof_ends(scorer: BeamScorer, cap: int, source_length: int) -> None:
    """While a longer output would score more, no bound stops the search before the cap."""
    if cap > LONGEST_PROOF:
        near, far = (best_reachable(scorer, -1.0, 1, longest, source_length) for longest in (LONGEST_PROOF, cap))
        if far > near:
            raise InputError(
                f"certify=True would search up to the cap of {cap:,} tokens, since {scorer!r} favours ever longer "
                f"outputs: give a max_new_tokens near the longest output that you expect, at most {LONGEST_PROOF:,}"
            )


def _inexact(model: Any) -> list[str]:
    """Why the model might score one output differently from batch to batch, by more than a certificate's tolerance."""
    faults = {
        "a model in training mode (call model.eval())": any(module.training for module in model.modules()),
        "weights below float32": any(
            weight.dtype not in (torch.float32, torch.float64) for weight in model.parameters()
        ),
        "a quantised model": getattr(model, "is_quantized", False),
        "TF32 or bfloat16 products (call torch.set_float32_matmul_precision('highest'))": rounds_products(model),
        "autocast": torch.is_autocast_enabled(model.device.type),
    }
    return [fault for fault, present in faults.items() if present]


def shares_vocabulary(config: Any) -> bool:
    if hasattr(config, "encoder") and hasattr(config, "decoder"):
        return getattr(config.encoder, "vocab_size", None) == config.decoder.vocab_size
    return getattr(config, "share_encoder_decoder_embeddings", True) and not hasattr(config, "src_vocab_size")
