"""Sparse vectors in an inverted index, for comparing one vector with all of them at once."""

from collections.abc import Mapping
from struct import Struct as Layout

import numpy as np
from msgspec import Struct
from numpy.typing import NDArray

Floats = NDArray[np.float64]

_POSTING = np.dtype([("row", "<i4"), ("weight", "<f4")])
_pack = Layout("<if").pack


class Postings(Struct):
    """Rows are only ever added. The owner ignores those it no longer wants, and in time starts afresh."""

    size: int = 0
    by_term: dict[str, bytearray] = {}

    def add(self, vector: Mapping[str, float]) -> None:
        by_term, row = self.by_term, self.size
        for term, weight in vector.items():
            if term in by_term:
                by_term[term] += _pack(row, weight)
            else:
                by_term[term] = bytearray(_pack(row, weight))
        self.size += 1

    def dot(self, vector: Mapping[str, float]) -> Floats:
        """The vector's dot product with each row."""
        shared = [term for term in vector if term in self.by_term]
        if not shared:
            return np.zeros(self.size)
        lists = [self.by_term[term] for term in shared]
        postings = np.frombuffer(b"".join(lists), _POSTING)
        lengths = [len(each) // _POSTING.itemsize for each in lists]
        products = np.array([vector[term] for term in shared]).repeat(lengths) * postings["weight"]
        return np.asarray(np.bincount(postings["row"], products, self.size), np.float64)


def best_rows(scores: Floats, length: int) -> list[int]:
    """The rows with the highest scores, best first. A score of minus infinity rules a row out."""
    rows = np.flatnonzero(scores > -np.inf)
    if len(rows) > length:
        rows = rows[scores[rows] >= np.partition(scores[rows], -length)[-length]]
    best: list[int] = rows[np.argsort(-scores[rows], kind="stable")[:length]].tolist()
    return best
