"""Decayed counts, and top lists that are cheap to keep current."""

from collections.abc import Container, Iterable, Mapping
from itertools import chain
from math import exp2, log2

from msgspec import Struct

from readnext.recommenders.base import LIST_LENGTH, Batch

_LISTED = 40

LogCounts = dict[str, float]
"""Decayed counts as log2(count) + time / half-life.

In this form a count needs no touching as time passes, events may come in any order, and nothing overflows.
"""


def add_event(log_counts: LogCounts, key: str, halvings: float, weight: int = 1) -> None:
    """Counts an event `weight` times at `halvings`, which is its time divided by the half-life."""
    if weight != 1:
        halvings += log2(weight)
    log_count = log_counts.get(key)
    if log_count is None:
        log_counts[key] = halvings
    elif log_count > halvings:
        log_counts[key] = log_count + log2(1 + exp2(halvings - log_count))
    else:
        log_counts[key] = halvings + log2(1 + exp2(log_count - halvings))


def best(scores: Mapping[str, float], articles: Iterable[str], length: int = LIST_LENGTH) -> list[str]:
    return sorted(articles, key=scores.__getitem__, reverse=True)[:length]


def refresh_top(
    top: list[str],
    scores: Mapping[str, float],
    risen: Iterable[str],
    batch: Batch,
    members: Container[str] | None = None,
    length: int = LIST_LENGTH,
) -> list[str]:
    """The best recommendable articles, given the last such list and the articles whose scores rose.

    Only when an article has left a full list are all the scores looked at.
    """
    allowed = batch.catalogue.recommendable
    changed = [entry.id for entry in batch.changed]
    risen = chain(risen, changed)
    if batch.dropped or not allowed.issuperset(changed):
        kept = [article for article in top if article in allowed and article in scores]
        top, risen = kept, scores if len(kept) < len(top) == length else risen
    if members is not None:
        risen = filter(members.__contains__, risen)
    entrants = [article for article in risen if article in allowed and article in scores]
    return best(scores, dict.fromkeys(top + entrants), length) if entrants else top


class DecayedPopularity(Struct):
    """Its clock ticks once a view, so that one half-life suits a busy site and a quiet one."""

    half_life: int
    ticks: int = 0
    log_counts: LogCounts = {}
    top: list[str] = []

    def learn(self, articles: list[str], batch: Batch) -> None:
        for article in batch.dropped:
            self.log_counts.pop(article, None)
        for article in articles:
            self.ticks += batch.weight
            add_event(self.log_counts, article, self.ticks / self.half_life, batch.weight)
        self.top = refresh_top(self.top, self.log_counts, articles, batch, length=_LISTED)

    def counts(self) -> dict[str, float]:
        """The decayed views of the most viewed articles, most first."""
        now, log_counts = self.ticks / self.half_life, self.log_counts
        return {article: exp2(log_counts[article] - now) for article in self.top}
