"""The baseline for adaptive filtering: Rocchio feedback on tf-idf vectors, compared by cosine."""

from collections import Counter
from collections.abc import Mapping
from functools import cache
from math import fsum, log

from readnext.recommenders.language_models.models import DocumentModel
from readnext.recommenders.language_models.profiles import Fixed
from readnext.recommenders.text.inverted_index import heaviest, unit

Vector = dict[str, float]

_DISLIKED = 0.25  # the weight of the mean disliked story, against 1 for the mean liked one


class TfIdf:
    def __init__(self, corpus: list[list[str]]) -> None:
        self._size = len(corpus)
        self._frequencies = Counter(term for terms in corpus for term in set(terms))
        self.of = cache(self._of)

    def vector(self, counts: Mapping[str, int]) -> Vector:
        size, frequencies = self._size, self._frequencies
        return unit({t: (1 + log(n)) * log((size + 2) / (frequencies[t] + 1)) for t, n in counts.items()})

    def _of(self, document: DocumentModel) -> Vector:
        return self.vector(document.counts)


class Rocchio:
    def __init__(self, words: list[str], tf_idf: TfIdf, threshold: Fixed, size: int, alpha: float) -> None:
        self._tf_idf, self._threshold, self._size, self._alpha = tf_idf, threshold, size, alpha
        self._profile = self._query = tf_idf.vector(Counter(words))
        self._liked: Vector = {}
        self._disliked: Vector = {}
        self._likes = self._dislikes = 0

    def accepts(self, document: DocumentModel) -> bool:
        vector, profile = self._tf_idf.of(document), self._profile
        cosine = fsum([profile[term] * vector[term] for term in profile.keys() & vector.keys()])
        self._threshold.note_decision(is_accepted := cosine > self._threshold.value)
        return is_accepted

    def like(self, document: DocumentModel) -> None:
        self._likes += 1
        self._add(self._liked, document)
        self._liked = heaviest(self._liked, 4 * self._size)
        self._revise()

    def dislike(self, document: DocumentModel) -> None:
        self._threshold.note_mistake()
        self._dislikes += 1
        self._add(self._disliked, document)
        self._revise()

    def _add(self, total: Vector, document: DocumentModel) -> None:
        for term, weight in self._tf_idf.of(document).items():
            total[term] = total.get(term, 0) + weight

    def _revise(self) -> None:
        weights = {term: self._alpha * weight for term, weight in self._query.items()}
        for term, total in self._liked.items():
            against = _DISLIKED * self._disliked.get(term, 0) / max(self._dislikes, 1)
            weights[term] = weights.get(term, 0) + (1 - self._alpha) * max(total / self._likes - against, 0)
        self._profile = unit(heaviest(weights, self._size))
