"""The text index that needs no server: posting lists in the worker's memory."""

import struct
from array import array
from collections.abc import Mapping, Sequence
from zlib import crc32

import numpy as np

from readnext.catalogue.catalogue import MAX_ARTICLES
from readnext.text_index import IndexedArticle, Search

_POSTING = np.dtype([("slot", "<i4"), ("weight", "<f4")])
_pack_posting = struct.Struct("<if").pack
_REMOVED = -(2**63)


class MemoryIndex:
    """Each write takes a new slot. Slots of removed documents are reclaimed once they are the majority."""

    writes_per_batch = 2 * MAX_ARTICLES

    def __init__(self) -> None:
        self._clear()

    @property
    def searches_per_batch(self) -> int:
        # A search takes time in proportion to the size of the index.
        return 30_000_000 // max(len(self._ids), 15_000)

    def write(self, documents: Mapping[str, IndexedArticle | None]) -> None:
        for id, document in documents.items():
            if old := self._held.pop(id, None):
                self._times[old[0]] = _REMOVED
            if document is not None:
                self._add(id, document)
        if len(self._ids) > 2 * len(self._held):
            held = self._held
            self._clear()
            for id, (_, kept) in held.items():
                self._add(id, kept)

    def search(self, searches: Sequence[Search]) -> list[list[str]]:
        return [self._search(search) for search in searches]

    def count(self) -> int:
        return len(self._held)

    def checksums(self) -> dict[str, int]:
        return {id: document.checksum for id, (_, document) in self._held.items()}

    def _clear(self) -> None:
        self._held: dict[str, tuple[int, IndexedArticle]] = {}
        self._postings: dict[int, bytearray] = {}
        self._ids: list[str] = []
        self._times = array("q")
        self._lots = array("q")  # settle ties, whatever order the documents came in

    def _add(self, id: str, document: IndexedArticle) -> None:
        slot, postings = len(self._ids), self._postings
        self._held[id] = slot, document
        self._ids.append(id)
        self._times.append(document.time)
        self._lots.append(crc32(id.encode()))
        for term, weight in zip(document.terms, document.weights.tolist(), strict=True):
            if term in postings:
                postings[term] += _pack_posting(slot, weight)
            else:
                postings[term] = bytearray(_pack_posting(slot, weight))

    def _search(self, search: Search) -> list[str]:
        lists = [self._postings.get(term, b"") for term in search.weights]
        postings = np.frombuffer(b"".join(lists), _POSTING)
        if not len(postings):
            return []
        lengths = [len(packed) // _POSTING.itemsize for packed in lists]
        products = np.array(list(search.weights.values())).repeat(lengths) * postings["weight"]
        scores = np.bincount(postings["slot"], products)
        times = np.frombuffer(self._times, np.int64)[: len(scores)]
        since = _REMOVED + 1 if search.since is None else search.since
        (slots,) = ((scores > 0) & (times >= since)).nonzero()
        if len(slots) > search.limit:
            found = scores[slots]
            slots = slots[found >= np.partition(found, -search.limit)[-search.limit]]
        lots = np.frombuffer(self._lots, np.int64)
        order = np.lexsort((lots[slots], -times[slots], -scores[slots]))[: search.limit]
        return [self._ids[slot] for slot in slots[order].tolist()]
