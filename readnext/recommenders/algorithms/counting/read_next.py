"""What readers of the current article went on to read.

An article scores its decayed count as the current one's successor, plus a pseudo-count of `prior`,
shared out in proportion to what is trending. So a page with little history shows trending articles.
"""

from collections.abc import Iterator
from math import exp2
from typing import Annotated, Any

from msgspec import Meta

from readnext.catalogue.history import VISIT
from readnext.durations import MINUTE, Duration
from readnext.recommenders import Batch, Changes, Lists, Model, Query, Recommender
from readnext.recommenders.algorithms.counting.trending import TrendingModel
from readnext.recommenders.decayed_counts import LogCounts, add_event, best

_KEPT = 60
_BLENDED = 24


class ReadNextModel(Model):
    half_life: int
    trending: TrendingModel
    successors: dict[str, LogCounts] = {}

    def learn(self, batch: Batch) -> Changes:
        if not (batch.views or batch.changed or batch.dropped):
            return {}
        changes: dict[str, Any] = {**self.trending.learn(batch), "shares": self._trending_shares()}
        for article in batch.dropped:
            if self.successors.pop(article, None):
                changes[f"after:{article}"] = None
        sources = {}
        for view in batch.views:
            if view.previous in batch.catalogue.entries:
                log_counts = sources[view.previous] = self.successors.setdefault(view.previous, {})
                add_event(log_counts, view.article, view.time / self.half_life, batch.weight)
                if len(log_counts) > 2 * _KEPT:
                    for article in best(log_counts, log_counts, len(log_counts))[_KEPT:]:
                        del log_counts[article]
        for source, log_counts in sources.items():
            top = best(log_counts, filter(batch.catalogue.recommendable.__contains__, log_counts), _BLENDED)
            changes[f"after:{source}"] = {article: log_counts[article] for article in top}
        return changes

    def _trending_shares(self) -> dict[str, float]:
        top, log_counts = self.trending.top[:_BLENDED], self.trending.log_counts
        counts = [exp2(log_counts[article] - log_counts[top[0]]) for article in top]
        total = sum(counts)
        return {article: count / total for article, count in zip(top, counts, strict=True)}


class ReadNext(Recommender, frozen=True):
    """What readers of the current article read next, blended with what is trending."""

    half_life: Duration = Duration(20 * MINUTE)
    trending_half_life: Duration = Duration(5 * MINUTE)
    prior: Annotated[float, Meta(ge=0)] = 8.0

    fallback = ()
    follows_trends = True
    memory = VISIT
    version = 2

    def model(self) -> Model:
        return ReadNextModel(self.half_life, TrendingModel(self.trending_half_life))

    def recommend(self, query: Query, lists: Lists) -> Iterator[str]:
        request = query.request
        if request.article and (successors := lists.get(f"after:{request.article}")):
            # A late request must not see counts grown backwards in time without bound.
            now = max(request.time / self.half_life, next(iter(successors.values())) - 64)
            scores = {article: self.prior * share for article, share in lists["shares"].items()}
            for article, log_count in successors.items():
                scores[article] = scores.get(article, 0.0) + exp2(log_count - now)
            yield from best(scores, scores)
        yield from lists.get("top", ())
