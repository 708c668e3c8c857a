"""Decoders for decoder-only models. They read each prompt once, and keep its keys once for all beams."""

from .choice import causal_decoder_maker, why_not_causal

__all__ = ["causal_decoder_maker", "why_not_causal"]
