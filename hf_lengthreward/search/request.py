"""One sentence to decode."""

from dataclasses import dataclass

from ..models import ModelInput
from ..options import CAP_MARGIN, CAP_RATIO
from .constraint import Constraint


@dataclass(frozen=True)
class Cap:
    """The most tokens to generate. An audio source has no length until it is encoded, so this is a formula."""

    most: int
    by_source: bool = False  # lower it to 3·n + 10 for n source tokens ...
    least: int = 0  # ... but leave room for outputs that must have this many

    def tokens(self, source_length: int) -> int:
        own = max(CAP_RATIO * source_length, self.least) + CAP_MARGIN if self.by_source else self.most
        return min(own, self.most, 2**31)


@dataclass(frozen=True, eq=False, kw_only=True)
class Request(ModelInput):
    cap: Cap
    end_tokens: tuple[int, ...]
    copy: tuple[int, ...] | None = None  # the output that copies the source, if that has other tokens than the source
    # One that all requests have in the same place sees the whole batch; any other sees its own sentence.
    constraints: tuple[Constraint, ...] = ()
