"""One step of a model behind one small interface."""

from .base import Decoder
from .choice import why_not_native
from .generic import GenericDecoder
from .linear import forget_prepared_weights
from .native import NativeDecoder, read_network
from .source import encode, trimmed

__all__ = [
    "Decoder",
    "GenericDecoder",
    "NativeDecoder",
    "encode",
    "forget_prepared_weights",
    "read_network",
    "trimmed",
    "why_not_native",
]
