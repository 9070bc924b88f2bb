"""What is known of a pair of articles before anyone has read either."""

from collections import Counter
from collections.abc import Mapping
from math import log

import numpy as np

from readnext.catalogue.entry import Entry
from readnext.durations import HOUR
from readnext.recommenders.base import Batch
from readnext.recommenders.text.candidate_pool import CandidatePool
from readnext.recommenders.text.inverted_index import Floats, heaviest, unit

_SIMILARITIES = ("text", "categories", "keywords", "author", "language")
FEATURES = (*_SIMILARITIES, "freshness", "same_age", "source_freshness", "constant")

_MOST_TERMS = 60


def _unit(kind: str, weights: Mapping[str, float]) -> dict[str, float]:
    positive = {f"{kind}:{term}": weight for term, weight in weights.items() if weight > 0}
    return unit(heaviest(positive, _MOST_TERMS))


def _freshness(age: Floats | int) -> Floats:
    """From 1 for no time at all, through a half for six hours, towards 0."""
    return 1 / (1 + np.abs(age) / (6 * HOUR))


class FeaturePool(CandidatePool):
    birth_times: bytearray = bytearray()
    views: bytearray = bytearray()
    """Like `birth_times`, a float for each row."""
    views_of: dict[str, int] = {}

    def update(self, batch: Batch) -> list[str]:
        index, entries = self.index, batch.catalogue.entries
        left = super().update(batch)
        if self.index is not index:
            self.birth_times, self.views = bytearray(), bytearray()
        if new := self.ids[len(self.birth_times) // 8 :]:
            self.birth_times += np.array([entries[article].born for article in new], "<f8").tobytes()
            self.views += np.array([self.views_of.get(article, 0) for article in new], "<f8").tobytes()
        for article in batch.dropped:
            self.views_of.pop(article, None)
        views = np.frombuffer(self.views, "<f8")
        for view in batch.views:
            self.views_of[view.article] = self.views_of.get(view.article, 0) + batch.weight
            if view.article in self.rows:
                views[self.rows[view.article]] += batch.weight
        return left

    def vector(self, entry: Entry, words: list[str]) -> dict[str, float]:
        return {
            term: weight for vector in self._unit_vectors(entry, words) for term, weight in vector.items()
        }

    def features(self, source: Entry | None, now: int) -> Floats:
        """A row for each of `FEATURES`, and a column for each article as the one to go with `source`."""
        table = np.zeros((len(FEATURES), len(self.ids)))
        birth_times = np.frombuffer(self.birth_times, "<f8")
        freshness, same_age, source_freshness, constant = table[len(_SIMILARITIES) :]
        freshness[:], constant[:] = _freshness(now - birth_times), 1
        if source is not None:
            same_age[:], source_freshness[:] = (
                _freshness(source.born - birth_times),
                _freshness(now - source.born),
            )
            for row, vector in enumerate(self._unit_vectors(source, self.words(source))):
                if vector:
                    table[row] = self.index.dot(vector)
        return table

    def _unit_vectors(self, entry: Entry, words: list[str]) -> list[dict[str, float]]:
        """A unit vector for each similarity, which makes them all cosines."""
        if not has_content(entry):
            return []
        probability, update = self.background.probability, entry.update
        weights = (
            {term: -(1 + log(count)) * log(probability(term)) for term, count in Counter(words).items()},
            dict.fromkeys(entry.categories, 1.0),
            {keyword: weight or 1.0 for keyword, weight in entry.keywords.items()},
            {update.author: 1.0} if update and update.author else {},
            {update.language: 1.0} if update and update.language else {},
        )
        return list(map(_unit, _SIMILARITIES, weights))


def has_content(entry: Entry) -> bool:
    return bool(entry.update or entry.categories or entry.keywords)
