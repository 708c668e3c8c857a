"""Decoders for decoder-only models. They read each prompt once, and keep its keys once for all beams."""

from .generic import GenericCausalDecoder
from .limits import has_window, why_not_causal
from .native import NativeCausalDecoder
from .prefix import SharedPrefix

__all__ = ["GenericCausalDecoder", "NativeCausalDecoder", "SharedPrefix", "has_window", "why_not_causal"]
