"""Sparse vectors, and an inverted index for comparing one vector with all of them at once."""

from collections.abc import Iterable, Mapping
from itertools import repeat
from math import hypot
from operator import itemgetter
from struct import Struct as Layout
from typing import Generic, TypeVar

import numpy as np
from msgspec import Struct
from numpy.typing import NDArray

Floats = NDArray[np.float64]
Term = TypeVar("Term", str, int)

POSTING = np.dtype([("row", "<i4"), ("weight", "<f4")])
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
        postings, lengths, weights = self.postings(vector)
        products = weights.repeat(lengths) * postings["weight"]
        return np.asarray(np.bincount(postings["row"], products, self.size), np.float64)

    def postings(self, vector: Mapping[Term, float]) -> tuple[NDArray[np.void], NDArray[np.int64], Floats]:
        """Those of the vector's terms end to end, then how many each term has, and its weight."""
        lists = list(map(self.postings_of.get, vector, repeat(b"")))
        return (
            np.frombuffer(bytearray().join(lists), POSTING),
            np.fromiter(map(len, lists), np.int64, len(lists)) // POSTING.itemsize,
            np.fromiter(vector.values(), np.float64, len(lists)),
        )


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
