"""Decoders for decoder-only models. They read each prompt once, and keep its keys once for all beams."""

from .generic import GenericCausalDecoder
from .limits import SHORT_PROMPT, has_window, why_not_causal
from .native import NativeCausalDecoder
from .prefix import SharedPrefix

__all__ = [
    "SHORT_PROMPT",
    "GenericCausalDecoder",
    "NativeCausalDecoder",
    "SharedPrefix",
    "has_window",
    "why_not_causal",
]
