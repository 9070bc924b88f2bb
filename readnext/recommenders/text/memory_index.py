"""The text index that needs no server: an inverted index in the worker's memory.

Importing it compiles its search.
"""

from array import array
from collections.abc import Mapping, Sequence
from heapq import heapreplace
from zlib import crc32

import numba
import numpy as np
from numpy.typing import NDArray

from readnext.catalogue.catalogue import MAX_ARTICLES
from readnext.recommenders.text.inverted_index import POSTING, Floats, InvertedIndex
from readnext.text_index import IndexedArticle, Search

_REMOVED = -(2**63)
_TINY = 1e-300


class MemoryIndex:
    """Each write takes a new row. Rows of removed documents are reclaimed once they are the majority."""

    writes_per_batch = 2 * MAX_ARTICLES

    def __init__(self) -> None:
        self._clear()

    @property
    def searches_per_batch(self) -> int:
        # A search takes time in proportion to the size of the index.
        return 30_000_000 // max(len(self._ids), 15_000)

    def write(self, documents: Mapping[str, IndexedArticle | None]) -> None:
        for id, document in documents.items():
            if old := self._documents.pop(id, None):
                self._times[old[0]] = _REMOVED
            if document is not None:
                self._add(id, document)
        if len(self._ids) > 2 * len(self._documents):
            current = self._documents
            self._clear()
            for id, (_, kept) in current.items():
                self._add(id, kept)

    def search(self, searches: Sequence[Search]) -> list[list[str]]:
        return [self._search(search) for search in searches]

    def count(self) -> int:
        return len(self._documents)

    def checksums(self) -> dict[str, int]:
        return {id: document.checksum for id, (_, document) in self._documents.items()}

    def _clear(self) -> None:
        self._documents: dict[str, tuple[int, IndexedArticle]] = {}
        self._index = InvertedIndex[int]()
        self._ids: list[str] = []
        self._times = array("q")
        self._tiebreaks = array("q")  # the same order, whatever order the documents came in

    def _add(self, id: str, document: IndexedArticle) -> None:
        self._documents[id] = len(self._ids), document
        self._ids.append(id)
        self._times.append(document.time)
        self._tiebreaks.append(crc32(id.encode()))
        self._index.add(zip(document.terms, document.weights.tolist(), strict=True))

    def _search(self, search: Search) -> list[str]:
        times, tiebreaks = np.frombuffer(self._times, np.int64), np.frombuffer(self._tiebreaks, np.int64)
        since = _REMOVED + 1 if search.since is None else search.since
        rows, scores = _best(*self._index.postings(search.weights), times, since, search.limit)
        order = np.lexsort((tiebreaks[rows], -times[rows], -scores))[: search.limit]
        return [self._ids[row] for row in rows[order].tolist()]


_INTEGERS = numba.int64[::1]


@numba.njit(
    (numba.from_dtype(POSTING)[::1], _INTEGERS, numba.float64[::1], _INTEGERS, numba.int64, numba.int64),
    cache=True,
)
def _best(
    postings: NDArray[np.void],
    lengths: NDArray[np.int64],
    weights: Floats,
    times: NDArray[np.int64],
    since: int,
    limit: int,
) -> tuple[NDArray[np.int64], Floats]:
    """The rows with the highest positive dot products, all that tie for the last place, and their scores."""
    scores, start = np.zeros(len(times)), 0
    for term in range(len(lengths)):
        weight = weights[term]
        for posting in postings[start : start + lengths[term]]:
            scores[numba.uint32(posting["row"])] += weight * posting["weight"]  # unsigned: no test of sign
        start += lengths[term]
    highest, rows, count = [_TINY] * max(limit, 1), np.empty(len(times), np.int64), 0
    least = _TINY
    for row in range(len(scores)):
        if scores[row] >= least and times[row] >= since:
            heapreplace(highest, scores[row])
            least, rows[count] = highest[0], row
            count += 1
    rows = rows[:count][scores[rows[:count]] >= least]
    return rows, scores[rows]
