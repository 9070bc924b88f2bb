"""Least squares from a pair's features to how often it is read together, kept current from the stream."""

from collections.abc import Iterator
from itertools import islice

import numpy as np
from msgspec import Struct, field

from readnext.catalogue.catalogue import Catalogue
from readnext.catalogue.history import VISIT, Reading
from readnext.durations import MINUTE
from readnext.recommenders.algorithms.cold_start.features import FEATURES, FeaturePool

_ROUND_VIEWS = 200
_ROUND_TIME = 5 * MINUTE
_MOST_VIEWS = 20_000
_SOURCES = 40
_CO_READ_WINDOW = 10
_DECAY = 0.98  # what is left of the earlier rounds after each one
_RIDGE = 1e-6
_UNTRAINED = ("text", "categories", "keywords", "freshness")  # weighed equally until the first round


def read_with(view: Reading) -> Iterator[str]:
    """The articles that its reader read in the half hour before it."""
    for article, time in islice(reversed(view.history.items()), 1, _CO_READ_WINDOW + 1):
        if abs(view.time - time) <= VISIT:
            yield article


class Regression(Struct):
    """Learns in rounds. An example is a pair, and its target the share of one's readers who read both."""

    weights: list[float] = field(default_factory=lambda: [float(name in _UNTRAINED) for name in FEATURES])
    moments: list[list[float]] = []
    """The decayed sums of the normal equations, X'X, with X'y as the last column."""
    views: dict[str, int] = {}
    together: dict[str, dict[str, int]] = {}
    seen: int = 0
    started: int = 0
    rounds: int = 0

    def count(self, view: Reading) -> None:
        if view.reader is None:
            return
        self.seen += 1
        self.views[view.article] = self.views.get(view.article, 0) + 1
        for earlier in read_with(view):
            for source, other in (earlier, view.article), (view.article, earlier):
                counts = self.together.setdefault(source, {})
                counts[other] = counts.get(other, 0) + 1

    def is_due(self, now: int) -> bool:
        return self.seen >= (_ROUND_VIEWS if now - self.started >= _ROUND_TIME else _MOST_VIEWS)

    def train(self, pool: FeaturePool, catalogue: Catalogue) -> None:
        moments = _DECAY * np.array(self.moments or np.zeros((len(FEATURES), len(FEATURES) + 1)))
        sources = [article for article in self.views if article in pool.rows]
        for source in sources[:: len(sources) // _SOURCES + 1]:
            shares = np.zeros(len(pool.ids))
            for other, count in self.together.get(source, {}).items():
                if other in pool.rows:
                    shares[pool.rows[other]] = min(count / self.views[source], 1)
            table = np.vstack([pool.features(catalogue.entries[source], catalogue.now), shares])
            # A share is the surer the more readers it is of. Pairs that nobody read are examples too.
            confidence = np.frombuffer(pool.is_live, bool) * float(self.views[source])
            confidence[pool.rows[source]] = 0
            moments += (table[:-1] * confidence) @ table.T
        if moments[-1, -1]:
            ridge = _RIDGE * moments[-1, -2] * np.eye(len(FEATURES))
            self.weights = np.linalg.solve(moments[:, :-1] + ridge, moments[:, -1]).tolist()
            self.moments, self.rounds = moments.tolist(), self.rounds + 1
        self.views, self.together, self.seen, self.started = {}, {}, 0, catalogue.now
