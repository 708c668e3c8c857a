"""The native decoder for GPUs. Each operation is slow to launch, so it has few, on a table of sentences by beam."""

from .compiled import compiled_maker, forget_graphs, shrink_graphs
from .decoder import WIDEST, TableDecoder
from .dense import read_dense

__all__ = ["WIDEST", "TableDecoder", "compiled_maker", "forget_graphs", "read_dense", "shrink_graphs"]
