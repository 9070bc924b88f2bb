"""Sparse vectors, and an inverted index for comparing one vector with all of them at once."""

from collections.abc import Iterable, Mapping
from math import hypot
from operator import itemgetter
from struct import Struct as Layout
from typing import Generic, TypeVar

import numpy as np
from msgspec import Struct
from numpy.typing import NDArray

Floats = NDArray[np.float64]
Term = TypeVar("Term", str, int)

_POSTING = np.dtype([("row", "<i4"), ("weight", "<f4")])
_pack = Layout("<if").pack


class InvertedIndex(Struct, Generic[Term]):
    """Rows are only ever added. The owner ignores those it no longer wants, and in time starts afresh."""

    size: int = 0
    postings_of: dict[Term, bytearray] = {}

    def add(self, vector: Iterable[tuple[Term, float]]) -> None:
        postings_of, row = self.postings_of, self.size
        for term, weight in vector:
            if term in postings_of:
                postings_of[term] += _pack(row, weight)
            else:
                postings_of[term] = bytearray(_pack(row, weight))
        self.size += 1

    def dot(self, vector: Mapping[Term, float]) -> Floats:
        """The vector's dot product with each row."""
        shared = list(filter(self.postings_of.__contains__, vector))
        if not shared:
            return np.zeros(self.size)
        lists = list(map(self.postings_of.__getitem__, shared))
        postings = np.frombuffer(b"".join(lists), _POSTING)
        lengths = [len(each) // _POSTING.itemsize for each in lists]
        products = np.array([vector[term] for term in shared]).repeat(lengths) * postings["weight"]
        return np.asarray(np.bincount(postings["row"], products, self.size), np.float64)


def heaviest(vector: Mapping[Term, float], size: int) -> dict[Term, float]:
    return dict(sorted(vector.items(), key=itemgetter(1), reverse=True)[:size])


def unit(vector: Mapping[Term, float]) -> dict[Term, float]:
    length = hypot(*vector.values())
    return {term: weight / length for term, weight in vector.items()}


def best_rows(scores: Floats, length: int) -> list[int]:
    """The rows with the highest scores, best first. A score of minus infinity rules a row out."""
    rows = np.flatnonzero(scores > -np.inf)
    if len(rows) > length:
        rows = rows[scores[rows] >= np.partition(scores[rows], -length)[-length]]
    best: list[int] = rows[np.argsort(-scores[rows], kind="stable")[:length]].tolist()
    return best
