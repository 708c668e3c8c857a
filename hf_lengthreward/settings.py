"""The settings that decide which candidates a search finds."""

from dataclasses import dataclass

from .errors import InputError, finite_number, whole_number

BEAM_STYLES = ("standard", "exhaustive", "competing")
DEFAULT_BEAMS = 4
MAX_BEAMS = 10_000
CAP_RATIO, CAP_MARGIN = 3, 10  # where no length is given, n source tokens may have 3·n + 10 tokens of output


@dataclass(frozen=True)
class SearchSettings:
    num_beams: int = DEFAULT_BEAMS
    beam_style: str = "standard"
    patience: float = 1.0  # a sentence stops once num_beams · patience hypotheses have finished ...
    search_ratio: float = 0.0  # ... and it has run for search_ratio · (source tokens) steps
    copy_guard: bool = False  # prune untranslated copies of the source

    def __post_init__(self) -> None:
        object.__setattr__(self, "num_beams", whole_number("num_beams", self.num_beams, 1, MAX_BEAMS))
        object.__setattr__(self, "patience", finite_number("patience", self.patience))
        object.__setattr__(self, "search_ratio", finite_number("search_ratio", self.search_ratio, 0))
        if self.beam_style not in BEAM_STYLES:
            raise InputError(f"beam_style must be one of {', '.join(BEAM_STYLES)}, not {self.beam_style!r}")
        if self.patience <= 0:
            raise InputError(f"patience must be above 0, not {self.patience:g}")
        if not isinstance(self.copy_guard, bool):
            raise InputError(f"copy_guard must be True or False, not {self.copy_guard!r}")
        if self.beam_style == "competing" and (self.patience != 1 or self.search_ratio):
            raise InputError("beam_style='competing' has its own stop rule: it takes no patience or search_ratio")
