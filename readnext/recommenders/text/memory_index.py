"""The text index that needs no server: an inverted index in the worker's memory."""

from array import array
from collections.abc import Mapping, Sequence
from zlib import crc32

import numpy as np

from readnext.catalogue.catalogue import MAX_ARTICLES
from readnext.recommenders.text.inverted_index import InvertedIndex
from readnext.text_index import IndexedArticle, Search

_REMOVED = -(2**63)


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
        scores, times = self._index.dot(search.weights), np.frombuffer(self._times, np.int64)
        since = _REMOVED + 1 if search.since is None else search.since
        (rows,) = ((scores > 0) & (times >= since)).nonzero()
        if len(rows) > search.limit:
            found = scores[rows]
            rows = rows[found >= np.partition(found, -search.limit)[-search.limit]]
        tiebreaks = np.frombuffer(self._tiebreaks, np.int64)
        order = np.lexsort((tiebreaks[rows], -times[rows], -scores[rows]))[: search.limit]
        return [self._ids[row] for row in rows[order].tolist()]
