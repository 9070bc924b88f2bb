"""A switching hybrid: a regression on content ranks for articles that are cold, readers for the warm."""

from collections.abc import Iterable, Iterator
from itertools import chain, count, filterfalse
from typing import Annotated, Any, cast

import numpy as np
from msgspec import Meta, field

from readnext.catalogue.entry import Entry
from readnext.catalogue.history import VISIT
from readnext.durations import HOUR, MINUTE, Duration
from readnext.recommenders import Batch, Changes, Lists, Model, Query, Recommender
from readnext.recommenders.algorithms.cold_start.features import FEATURES, FeaturePool, has_content
from readnext.recommenders.algorithms.cold_start.regression import Regression
from readnext.recommenders.algorithms.counting.read_next import ReadNext, ReadNextModel
from readnext.recommenders.text.inverted_index import Floats

WEIGHTS = "weights"
"""The name of the published list of features, each with its weight and boost."""

_CANDIDATES = 1200
_LISTED = 30
_ANY = ""  # stands for a page of which nothing is known
_RELISTED_AT_ONCE = 200

Boost = Annotated[float, Meta(ge=-1000, le=1000)]


class ColdStartModel(Model):
    boosts: list[float]
    warm_after: int
    collaborative: ReadNextModel
    pool: FeaturePool
    regression: Regression = field(default_factory=Regression)
    warm: dict[str, None] = {}
    revisions: dict[str, int] = {}
    """For each article with a list, the pool's revision when it was made."""

    def learn(self, batch: Batch) -> Changes:
        if not (batch.views or batch.changed or batch.dropped):
            return {}
        pool, catalogue = self.pool, batch.catalogue
        changes: dict[str, Any] = {**self.collaborative.learn(batch)}
        for article in pool.update(batch):
            if self.revisions.pop(article, None):
                changes[f"predicted:{article}"] = None
        for article in batch.dropped:
            self.warm.pop(article, None)
            changes[f"warm:{article}"] = None
        for view in batch.views:
            self.regression.count(view)
            if view.article not in self.warm and pool.views_of[view.article] >= self.warm_after:
                self.warm[view.article], changes[f"warm:{view.article}"] = None, True
                pool.revision += 1
        if self.regression.is_due(catalogue.now):
            self.regression.train(pool, catalogue)
            pool.revision += 1
        if self.revisions.get(_ANY) != pool.revision:
            self.revisions[_ANY], shares = pool.revision, self.predict(None, catalogue.now)
            changes[WEIGHTS] = self._weights()
            changes["any"], changes["cold"] = self.ranked(shares), self.ranked_cold(shares)
        viewed = [catalogue.entries[view.article] for view in batch.views]
        for entry in viewed + batch.changed[-_RELISTED_AT_ONCE:]:
            if has_content(entry) and entry.id in pool.rows and self.revisions.get(entry.id) != pool.revision:
                self.revisions[entry.id] = pool.revision
                rank = self.ranked_cold if entry.id in self.warm else self.ranked
                changes[f"predicted:{entry.id}"] = rank(self.predict(entry, catalogue.now))
        return changes

    def predict(self, source: Entry | None, now: int) -> Floats:
        """The share of the source's readers who will read each of the pool's articles with it."""
        shares: Floats = np.multiply(self.regression.weights, self.boosts) @ self.pool.features(source, now)
        return shares

    def ranked(self, shares: Floats) -> list[str]:
        return list(self.pool.best(shares, _LISTED))

    def ranked_cold(self, shares: Floats) -> list[str]:
        return self.ranked(np.where(np.frombuffer(self.pool.views, "<f8") < self.warm_after, shares, -np.inf))

    def _weights(self) -> list[dict[str, Any]]:
        return [
            {"feature": feature, "weight": weight, "boost": boost, "rounds": self.regression.rounds}
            for feature, weight, boost in zip(FEATURES, self.regression.weights, self.boosts, strict=True)
        ]


def _interleave(
    main: Iterable[str], extra: Iterable[str], every: int, taken: set[str | None]
) -> Iterator[str]:
    """Skips what is taken, so that the extra articles keep their places in the reply."""
    streams = [filterfalse(taken.__contains__, articles) for articles in (main, extra)]
    for slot in count(1):
        if (article := next(chain(streams[slot % every == 0], streams[0]), None)) is None:
            return
        taken.add(article)
        yield article


class ColdStart(Recommender, frozen=True):
    """Predicts from content what goes with a new article, then switches to what its readers read."""

    warm_after: Annotated[int, Meta(ge=1)] = 10
    """Views."""
    cold_every: Annotated[int, Meta(ge=1)] = 4
    """In a warm article's list, each slot of this many goes to a cold article."""
    half_life: Duration = Duration(2 * HOUR)
    trending_half_life: Duration = Duration(20 * MINUTE)
    boost_text: Boost = 1.0
    boost_categories: Boost = 1.0
    boost_keywords: Boost = 1.0
    boost_author: Boost = 1.0
    boost_language: Boost = 1.0
    boost_freshness: Boost = 1.0
    boost_same_age: Boost = 1.0

    memory = VISIT
    version = 2

    def model(self) -> ColdStartModel:
        # The last features are the same for all candidates of one list, so no boost could reorder it.
        boosts = [getattr(self, f"boost_{feature}", 1.0) for feature in FEATURES]
        collaborative = cast(ReadNextModel, self._collaborative().model())
        return ColdStartModel(boosts, self.warm_after, collaborative, FeaturePool(_CANDIDATES))

    def recommend(self, query: Query, lists: Lists) -> Iterator[str]:
        source = query.request.article
        predicted = lists.get(f"predicted:{source}", ())
        if f"warm:{source}" not in lists:
            return chain(predicted, lists.get("any", ()))
        cold = (article for article in predicted or lists["cold"] if f"warm:{article}" not in lists)
        read_next = self._collaborative().recommend(query, lists)
        return _interleave(read_next, cold, self.cold_every, {source, *query.history})

    def _collaborative(self) -> ReadNext:
        return ReadNext(half_life=self.half_life, trending_half_life=self.trending_half_life)
