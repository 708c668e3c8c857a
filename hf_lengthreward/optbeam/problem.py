"""A constrained best-path problem as arrays, and a builder that states one edge by edge, with names for numbers."""

from collections.abc import Hashable, Iterable, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, field
from typing import Any

import numpy as np

from ._extra import sparse
from .errors import MalformedProblemError

_LARGEST = 2**31 - 1
_LARGEST_SCORE = 1e100  # sums and squares must not overflow


@dataclass(frozen=True, eq=False)
class Constraints:
    """`matrix @ y == targets`, or `<=` in the rows that `at_most` marks. `y` counts a path's uses of each edge.

    Attributes:
        matrix: (rows, edges) integers, dense or any SciPy sparse format.
        targets: (rows,) integers.
        at_most: (rows,) booleans, or one for all rows.
        groups: (rows,) integers. With thousands of rows, give one number to those that concern the same place in the
            hypergraph. The search tracks which groups the rest of a path can still change. It affects only the speed.
    """

    matrix: Any
    targets: Any
    _: KW_ONLY
    at_most: Any = False
    groups: Any = None

    def __post_init__(self) -> None:
        matrix = _integer_matrix(self.matrix)
        rows = matrix.shape[0]
        at_most = _integers("at_most", np.full(rows, self.at_most) if np.isscalar(self.at_most) else self.at_most)
        targets = _integers("targets", self.targets)
        groups = np.arange(rows) if self.groups is None else _integers("groups", self.groups)
        for name, values in (("targets", targets), ("at_most", at_most), ("groups", groups)):
            _check_shape(name, values, (rows,))
        _set(self, matrix=matrix, targets=targets.astype(np.int64), at_most=at_most.astype(bool), groups=groups)


@dataclass(frozen=True, eq=False)
class Problem:
    """Maximise `scores @ y + offset` over the paths `y` to `root` that meet the constraints.

    An edge builds its head from its tails. A path to a vertex is one of its edges with a path to each of that edge's
    tails, so every path starts at edges that have none.

    Attributes:
        heads: (edges,) vertex numbers, from 0.
        tails: (edges,) for a graph, or (edges, most tails) for a hypergraph. -1 stands for no tail.
        scores: (edges,) finite numbers; higher is better.
        root: the vertex at which a path ends.
        constraints: None for a plain best path.
        offset: added to every path's score.
    """

    heads: Any
    tails: Any
    scores: Any
    root: int
    constraints: Any = None
    _: KW_ONLY
    offset: float = 0.0
    _names: Mapping[int, Hashable] = field(default_factory=dict, repr=False)  # a builder's vertices, for errors

    def __post_init__(self) -> None:
        heads, tails = _integers("heads", self.heads), _integers("tails", self.tails)
        scores, root, offset = (
            finite("scores", self.scores),
            _integers("root", self.root),
            finite("offset", self.offset),
        )
        if max(scores.max(initial=0), -scores.min(initial=0)) > _LARGEST_SCORE:
            raise MalformedProblemError(f"scores must lie within ±{_LARGEST_SCORE:g}; leave a forbidden edge out")
        edges = heads.size
        tails = tails[:, None] if tails.ndim == 1 else tails
        _check_shape("heads", heads, (edges,))
        _check_shape("tails", tails, (edges, *(tails.shape[-1:] or (1,))))
        _check_shape("scores", scores, (edges,))
        _check_shape("root", root, ())
        _check_shape("offset", offset, ())
        if heads.min(initial=0) < 0 or tails.min(initial=0) < -1:
            raise MalformedProblemError("vertices are numbered from 0; only a missing tail may be -1")
        if not (heads == root).any():
            raise MalformedProblemError(f"no edge builds the root, {self.root}")
        constraints = Constraints(np.zeros((0, edges)), []) if self.constraints is None else self.constraints
        if not isinstance(constraints, Constraints):
            raise MalformedProblemError(f"constraints must be a Constraints, not a {type(constraints).__name__}")
        _check_shape("matrix", constraints.matrix, (len(constraints.targets), edges))
        _set(self, heads=heads, tails=tails, scores=scores, root=int(root), offset=float(offset))
        _set(self, constraints=constraints)


def vertex_count(problem: Problem) -> int:
    return int(max(problem.heads.max(), problem.tails.max(initial=0))) + 1


def finite(name: str, values: Any) -> np.ndarray:
    """Return `values` as an array of finite floats, or say why they are not."""
    try:
        array = np.asarray(values, dtype=np.float64)
    except (TypeError, ValueError, OverflowError) as error:
        raise MalformedProblemError(f"{name} must be a regular array of numbers: {error}") from error
    if not np.isfinite(array).all():
        at = int(np.argmin(np.isfinite(array)))
        raise MalformedProblemError(f"{name} must be finite, but entry {at} is {array.flat[at]}")
    return array


def _integers(name: str, values: Any) -> np.ndarray:
    if not (isinstance(values, np.ndarray) and values.dtype.kind in "iu"):
        values = finite(name, values)
        if (fractions := values[values != np.round(values)]).size:
            raise MalformedProblemError(f"{name} must hold whole numbers, not {fractions[0]}")
    if values.max(initial=0) > _LARGEST or values.min(initial=0) < -_LARGEST:
        raise MalformedProblemError(f"{name} must lie within ±{_LARGEST}")
    return values.astype(np.int32, copy=False)


def _integer_matrix(values: Any) -> Any:
    values = values if sparse.issparse(values) else finite("matrix", values)
    if values.ndim != 2:
        raise MalformedProblemError(f"matrix must have the shape (rows, edges), not {values.shape}")
    matrix = sparse.csc_array(values, copy=True)
    matrix.sum_duplicates()
    matrix.eliminate_zeros()
    matrix.data = _integers("matrix", matrix.data)
    return matrix


def _check_shape(name: str, values: Any, shape: tuple[int, ...]) -> None:
    if values.shape != shape:
        raise MalformedProblemError(f"{name} must have the shape {shape}, not {values.shape}")


def _set(instance: object, **fields: object) -> None:
    for name, value in fields.items():
        object.__setattr__(instance, name, value)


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
