"""The interface to text search, whether in process or on a server.

An index only stores weights and adds up their products. The weights are worked out by the model,
so that every back end ranks alike.
"""

from collections.abc import Mapping, Sequence
from typing import NamedTuple, Protocol, Self
from zlib import crc32

import numpy as np
from msgspec import Struct
from numpy.typing import NDArray

_PAIR = np.dtype([("term", "<u4"), ("weight", "<f4")])


class SearchUnavailable(Exception):
    """The index cannot be used just now. A write may or may not have happened: repeat it later."""


class IndexedArticle(Struct, array_like=True, frozen=True, gc=False):
    pairs: bytes
    """Numbered terms with their positive weights, packed: a dict would take ten times the memory."""
    time: int

    @classmethod
    def of(cls, weights: Mapping[int, float], time: int) -> Self:
        return cls(np.array(list(weights.items()), _PAIR).tobytes(), time)

    @property
    def array(self) -> NDArray[np.void]:
        return np.frombuffer(self.pairs, _PAIR)

    @property
    def terms(self) -> list[int]:
        terms: list[int] = self.array["term"].tolist()
        return terms

    @property
    def weights(self) -> NDArray[np.float32]:
        return self.array["weight"]

    @property
    def checksum(self) -> int:
        return crc32(self.pairs, crc32(b"%d" % self.time))


class Search(NamedTuple):
    weights: Mapping[int, float]
    limit: int
    since: int | None = None
    """Leaves out the documents of earlier times."""


class TextIndex(Protocol):
    """Documents by article id. Any method may raise `SearchUnavailable`."""

    @property
    def writes_per_batch(self) -> int:
        """How many documents it takes in without holding up a worker."""

    @property
    def searches_per_batch(self) -> int:
        """How many searches it answers without holding up a worker."""

    def write(self, documents: Mapping[str, IndexedArticle | None]) -> None:
        """Adds, replaces or, for None, removes. The next search sees the change."""

    def search(self, searches: Sequence[Search]) -> list[list[str]]:
        """For each search, the ids that share a term with it: highest dot product first, then newest."""

    def count(self) -> int: ...

    def checksums(self) -> dict[str, int]:
        """Every document's checksum, by id."""
