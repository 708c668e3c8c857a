"""Where the keys of each hypothesis's tokens are.

Hypotheses share most of their past. So each token's keys and values are written once, to a slot of a pool, and a row
is a path of slots. Reordering copies those paths and no keys. Slots that no row uses any more are handed out again.
"""

import numpy as np
from torch import Tensor


class Slots:
    def __init__(self, rows: int) -> None:
        self.paths = np.zeros((rows, 0), dtype=np.int64)  # [rows, length]: the slot of each token so far
        self.capacity = 0
        self._free = np.zeros(0, dtype=np.int64)

    @property
    def length(self) -> int:
        return self.paths.shape[1]

    def reorder(self, rows: np.ndarray) -> None:
        self.paths = self.paths[rows]

    def extend(self) -> None:
        """Give each row a slot for its next token."""
        rows = len(self.paths)
        if len(self._free) < rows:
            self._collect(rows)
        self.paths = np.ascontiguousarray(np.concatenate([self.paths, self._free[:rows, None]], axis=1))
        self._free = self._free[rows:]

    def _collect(self, rows: int) -> None:
        used = np.zeros(self.capacity, dtype=bool)
        used[self.paths] = True
        needed = int(used.sum()) + rows
        if needed > self.capacity:
            self.capacity = max(needed * 3 // 2 + 2 * rows, 128)
            used = np.pad(used, (0, self.capacity - len(used)))
        self._free = np.flatnonzero(~used)

    def grown(self, pool: Tensor) -> Tensor:
        """`pool` [slots, ...] with room for every slot."""
        if pool.shape[0] == self.capacity:
            return pool
        larger = pool.new_empty(self.capacity, *pool.shape[1:])
        larger[: len(pool)] = pool
        return larger
