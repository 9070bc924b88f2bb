"""Moves the articles that have reached a reader's frequency cap behind all others."""

from collections.abc import Iterable, Mapping
from itertools import filterfalse
from typing import Any

from readnext.analytics.frequency_cap import STATISTICS
from readnext.recommenders.base import Chain, Lists, Query, Recommender


class _Without(Recommender, frozen=True):
    inner: Recommender
    capped: set[str]

    def recommend(self, query: Query, lists: Lists) -> Iterable[str]:
        return filterfalse(self.capped.__contains__, self.inner.recommend(query, lists))


def capped_articles(notes: Mapping[str, Any], now: int) -> set[str]:
    """From the reader's note of when each article's cap ends."""
    return {article for article, until in notes.get(STATISTICS, {}).items() if now < until}


def demote(chain: Chain, capped: set[str]) -> Chain:
    """The chain without those articles, and then, so that no reply is short, the chain as it was."""
    if not capped:
        return chain
    return [*((name, _Without(inner=link, capped=capped)) for name, link in chain), *chain]
