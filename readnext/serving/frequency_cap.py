"""Moves the articles that have reached a reader's frequency cap behind all others."""

from collections.abc import Callable, Iterable, Mapping
from itertools import filterfalse
from typing import Any

from readnext.analytics.frequency_cap import STATISTICS
from readnext.catalogue.cards import Cards
from readnext.recommenders.base import Chain, Lists, Query, Recommender


class _Without(Recommender, frozen=True):
    inner: Recommender
    is_capped: Callable[[str], bool]

    def recommend(self, query: Query, lists: Lists) -> Iterable[str]:
        return filterfalse(self.is_capped, self.inner.recommend(query, lists))


def capped_articles(notes: Mapping[str, Any], now: int) -> set[str]:
    """From the reader's note of when each article's cap ends."""
    return {article for article, until in notes.get(STATISTICS, {}).items() if now < until}


def demote(chain: Chain, capped: set[str], cards: Cards) -> Chain:
    """The chain without those articles, and then, so that no reply is short, the chain as it was."""
    if not capped:
        return chain

    def has_capped_version(id: str) -> bool:
        """An earlier version would give its place to the capped one."""
        return not capped.isdisjoint(cards.newest_versions_first((id,)))

    is_capped = has_capped_version if cards.has_versions else capped.__contains__
    return [*((name, _Without(inner=link, is_capped=is_capped)) for name, link in chain), *chain]
