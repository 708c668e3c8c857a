"""Text files, tables and datasets in; results out; resuming."""

from .candidate_file import CandidateFile
from .lines import read_lines
from .pairs import Pairs, pairs_from_dataset

__all__ = ["CandidateFile", "Pairs", "pairs_from_dataset", "read_lines"]
