"""State a small problem edge by edge, with names in place of numbers."""

from collections.abc import Hashable, Iterable, Mapping, Sequence

from ._extra import sparse
from .errors import MalformedProblemError
from .problem import Constraints, Problem, finite


class ProblemBuilder:
    """Collects edges and constraints. Any hashable value can name a vertex or a constraint."""

    def __init__(self) -> None:
        self._heads: list[Hashable] = []
        self._tails: list[list[Hashable]] = []
        self._scores: list[float] = []
        self._counts: list[tuple[Hashable, int, int]] = []  # constraint, edge, coefficient
        self._limits: dict[Hashable, tuple[int, bool]] = {}

    def add_edge(
        self,
        head: Hashable,
        tails: Sequence[Hashable] = (),
        score: float = 0.0,
        counts: Mapping[Hashable, int] | None = None,
    ) -> int:
        """Add a way to build `head` from `tails`, which adds `counts` to the named constraints. Return its number."""
        if isinstance(tails, str) or not isinstance(tails, Iterable):
            raise MalformedProblemError(f"tails must be a list of vertices: write [{tails!r}]")
        edge = len(self._heads)
        self._heads.append(head)
        self._tails.append(list(tails))
        self._scores.append(score)
        self._counts += [(name, edge, count) for name, count in (counts or {}).items()]
        return edge

    def require(self, name: Hashable, *, exactly: int | None = None, at_most: int | None = None) -> None:
        """Constrain the sum of `name`'s counts along a path."""
        limits = [limit for limit in (exactly, at_most) if limit is not None]
        if len(limits) != 1:
            raise MalformedProblemError(f"the constraint {name!r} needs one of exactly= and at_most=")
        if name in self._limits:
            raise MalformedProblemError(f"the constraint {name!r} is stated twice")
        self._limits[name] = (limits[0], exactly is None)

    def build(self, root: Hashable) -> Problem:
        """Return the problem whose paths end at `root`."""
        numbers = {name: number for number, name in enumerate(dict.fromkeys(self._heads))}
        for name in (root, *(tail for tails in self._tails for tail in tails)):
            if name not in numbers:
                raise MalformedProblemError(f"no edge builds {name!r}; to start a path there, call add_edge({name!r})")
        width = max(map(len, self._tails))
        tails = [[numbers[tail] for tail in tails] + [-1] * (width - len(tails)) for tails in self._tails]
        heads = [numbers[head] for head in self._heads]
        return Problem(heads, tails, self._scores, numbers[root], self._constraints(), _names=dict(enumerate(numbers)))

    def _constraints(self) -> Constraints:
        rows = {name: row for row, name in enumerate(self._limits)}
        for name, _, _ in self._counts:
            if name not in rows:
                raise MalformedProblemError(f"an edge counts towards {name!r}, but require({name!r}) was not called")
        values = finite("counts", [count for _, _, count in self._counts])
        places = ([rows[name] for name, _, _ in self._counts], [edge for _, edge, _ in self._counts])
        matrix = sparse.coo_array((values, places), shape=(len(rows), len(self._heads)))
        limits = self._limits.values()
        return Constraints(matrix, [target for target, _ in limits], at_most=[at_most for _, at_most in limits])
