"""The prompts of a decoder-only model, among the tensors of a call of `generate()`."""

import warnings
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor

from ..errors import InputError
from ..models.causal import why_not_causal
from ..models.inputs import CACHE_NAMES
from ..options import Search
from ..scorers import apply_scorer

_OF_TEXT = {"attention_mask", "position_ids", "use_cache", "logits_to_keep", *CACHE_NAMES}


def why_not_ours(model: Any, prompts: Tensor, model_kwargs: Mapping[str, Any]) -> str | None:
    """None if the engine can run this call."""
    if reason := why_not_causal(model):
        return reason
    given = (name for name, value in model_kwargs.items() if value is not None and not _is_empty(value))
    if others := sorted(set(given) - _OF_TEXT):
        return f"the call has {', '.join(others)}"
    mask, positions = model_kwargs.get("attention_mask"), model_kwargs.get("position_ids")
    mask = torch.ones_like(prompts) if mask is None else mask.long()
    if not mask[:, -1].all() or (mask.diff() < 0).any():
        return "a prompt is empty, or not padded on the left: set tokenizer.padding_side = 'left'"
    if positions is not None and ((positions != mask.cumsum(1) - 1) & mask.bool()).any():
        return "the call has position_ids of its own"
    return None


def _is_empty(value: Any) -> bool:
    return isinstance(value, dict) and not value


def read_sources(
    source_ids: Any, contexts: Sequence[tuple[int, ...]], search: Search, pad: int | None
) -> list[tuple[int, ...]]:
    """The tokens of the text within each prompt. Only the caller can tell them from the instruction."""
    if source_ids is None:
        if search.copy_guard or search.search_ratio or _reads_source_length(search):
            advice = "pass source_ids=tokenizer(texts, add_special_tokens=False).input_ids"
            message = "a setting of this call needs the source text, and will use the whole prompt instead"
            warnings.warn(f"{message}: {advice}", stacklevel=2)
        return list(contexts)
    rows = source_ids.tolist() if isinstance(source_ids, Tensor | np.ndarray) else source_ids
    lists = isinstance(rows, Sequence) and all(isinstance(row, list | tuple) for row in rows)
    if not lists or len(rows) != len(contexts):
        raise InputError(f"source_ids must have a list of token ids for each of the {len(contexts)} prompts")
    return [tuple(token for token in row if token != pad) for row in rows]


def _reads_source_length(search: Search) -> bool:
    return len(set(apply_scorer(search.scorer_in_force, -1.0, 20, [1, 1000]).tolist())) > 1
