"""A table's rows for one span of time, packed by column, so that a month of them is read in a moment."""

from collections.abc import Callable
from itertools import count

import msgspec
import numpy as np
from msgspec import Struct, structs

from readnext.analytics.rollups import RollupRows, add_row

MAX_ROWS = 15_000
"""Beyond this, a rollup's smallest rows are added up under `OTHERS`. Its totals stay exact."""
OTHERS = "(others)"


class ColumnarRollup(Struct, array_like=True):
    """A row is named by an owner (`owner_of`, or a variant) and a value. Each is spelled out once."""

    all_owners: list[str] = []
    all_values: list[str] = []
    names: bytes = b""
    numbers: bytes = b""

    @classmethod
    def unpack(cls, data: bytes) -> "ColumnarRollup":
        return msgspec.msgpack.decode(data, type=cls)

    def pack(self) -> bytes:
        return msgspec.msgpack.encode(self)

    @property
    def owners(self) -> list[str]:
        return [self.all_owners[at] for at in self._indexes[:, 0].tolist()]

    @property
    def values(self) -> list[str]:
        return [self.all_values[at] for at in self._indexes[:, 1].tolist()]

    @property
    def counts(self) -> np.ndarray:
        """Doubles, which count exactly up to 2**53."""
        return np.frombuffer(self.numbers, "<f8").reshape(len(self._indexes), -1)

    def by_value(self, is_wanted: Callable[[str], bool] | None) -> np.ndarray:
        """The counts for each of `all_values`: some owners', or everyone's."""
        owners, values = self._indexes.T
        counts = self.counts
        if is_wanted:
            counts = counts * np.array([*map(is_wanted, self.all_owners)])[owners, None]
        return np.transpose([np.bincount(values, column, len(self.all_values)) for column in counts.T])

    def widened(self, width: int) -> "ColumnarRollup":
        """With zeros in the columns that were added to its table after it was stored."""
        if not self.names or not (missing := width - self.counts.shape[1]):
            return self
        return structs.replace(self, numbers=np.pad(self.counts, ((0, 0), (0, missing))).tobytes())

    def plus(self, rows: RollupRows) -> "ColumnarRollup":
        owners, values = dict(zip(self.all_owners, count())), dict(zip(self.all_values, count()))
        named = [(owners.setdefault(o, len(owners)), values.setdefault(v, len(values))) for o, v in rows]
        # A row's two indexes are read as one number, to find the rows that are there already.
        both = np.frombuffer(self.names + np.array(named, "<u4").tobytes(), "<u8")
        names, at = np.unique(both, return_inverse=True)
        added = np.array(list(rows.values()), "<f8")
        width = max(added.shape[1], self.counts.shape[1] if self.names else 0)
        counts = np.zeros((len(names), width), "<f8")
        if self.names:
            counts[at[: -len(rows)]] = self.widened(width).counts
        counts[at[-len(rows) :], : added.shape[1]] += added
        merged = ColumnarRollup([*owners], [*values], names.tobytes(), counts.tobytes())
        return merged._truncated() if len(names) > MAX_ROWS else merged

    @property
    def _indexes(self) -> np.ndarray:
        return np.frombuffer(self.names, "<u4").reshape(-1, 2)

    def _truncated(self) -> "ColumnarRollup":
        counts, owners, values = self.counts, self.owners, self.values
        rows: RollupRows = {}
        for rank, at in enumerate(np.argsort(-counts.sum(1), kind="stable").tolist()):
            value = values[at] if rank < MAX_ROWS * 3 // 4 else OTHERS
            add_row(rows, (owners[at], value), counts[at].tolist())
        return ColumnarRollup().plus(rows)
