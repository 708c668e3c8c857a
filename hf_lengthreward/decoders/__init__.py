"""One step of a model behind one small interface."""

from .base import Decoder
from .choice import why_not_native
from .generic import GenericDecoder
from .linear import forget_prepared_weights
from .native import NativeDecoder, read_network

__all__ = ["Decoder", "GenericDecoder", "NativeDecoder", "forget_prepared_weights", "read_network", "why_not_native"]
