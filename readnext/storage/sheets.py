"""A table's rows for one span of time, packed by column, so that a month of them is read in a moment."""

from itertools import count

import msgspec
import numpy as np
from msgspec import Struct

from readnext.experiments.tally import Rows

MAX_ROWS = 15_000
"""Beyond this, a sheet's smallest rows are added up under `OTHERS`. Its totals stay exact."""
OTHERS = "(others)"


class Grid(Struct, array_like=True):
    owners: list[str] = []
    """Recommenders or, for a phase, variants."""
    values: list[str] = []
    numbers: bytes = b""

    @classmethod
    def unpack(cls, data: bytes) -> "Grid":
        return msgspec.msgpack.decode(data, type=cls)

    def pack(self) -> bytes:
        return msgspec.msgpack.encode(self)

    @property
    def counts(self) -> np.ndarray:
        """Doubles, which count exactly up to 2**53."""
        return np.frombuffer(self.numbers, "<f8").reshape(len(self.values), -1)

    def plus(self, rows: Rows) -> "Grid":
        places = dict(zip(zip(self.owners, self.values, strict=True), count()))
        at = [places.setdefault(name, len(places)) for name in rows]
        added = np.array(list(rows.values()), "<f8")
        counts = np.zeros((len(places), added.shape[1]), "<f8")
        if self.values:
            counts[: len(self.values)] = self.counts
        counts[at] += added
        new = list(places)[len(self.values) :]
        owners, values = self.owners + [name[0] for name in new], self.values + [name[1] for name in new]
        grid = Grid(owners, values, counts.tobytes())
        return grid._folded() if len(places) > MAX_ROWS else grid

    def _folded(self) -> "Grid":
        counts = self.counts
        order = np.argsort(-counts.sum(1), kind="stable")
        kept, folded = order[: MAX_ROWS * 3 // 4], order[MAX_ROWS * 3 // 4 :]
        owners = np.array(self.owners, object)[folded]
        rest = {(owner, OTHERS): counts[folded[owners == owner]].sum(0).tolist() for owner in set(owners)}
        names = [self.owners[at] for at in kept], [self.values[at] for at in kept]
        return Grid(*names, counts[kept].tobytes()).plus(rest)
