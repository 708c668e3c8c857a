"""The native decoder for a device that is bound by its host: few operations, on a table of sentences by beam."""

from .compiled import compiled_maker, forget_graphs
from .decoder import WIDEST, TableDecoder
from .dense import read_dense

__all__ = ["WIDEST", "TableDecoder", "compiled_maker", "forget_graphs", "read_dense"]
