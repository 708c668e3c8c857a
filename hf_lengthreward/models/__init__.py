"""One step of a model behind one small interface."""

from .choice import decoder_maker
from .decoder import Decoder
from .families import why_not_native
from .inputs import ModelInput
from .linear import forget_prepared_weights
from .table import forget_graphs

__all__ = ["Decoder", "ModelInput", "decoder_maker", "forget_graphs", "forget_prepared_weights", "why_not_native"]
