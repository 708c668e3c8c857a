"""One step of a model behind one small interface."""

from .choice import decoder_maker
from .decoder import Decoder
from .families import why_not_native
from .inputs import ModelInput
from .linear import forget_prepared_weights
from .out_of_memory import is_out_of_memory
from .table import forget_graphs, shrink_graphs

__all__ = [
    "Decoder",
    "ModelInput",
    "decoder_maker",
    "forget_graphs",
    "forget_prepared_weights",
    "is_out_of_memory",
    "shrink_graphs",
    "why_not_native",
]
