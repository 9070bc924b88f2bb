"""Makes the articles that a reader has tired of give way to all others."""

from collections.abc import Iterable, Mapping
from itertools import filterfalse

from readnext.recommenders.base import Chain, Lists, Query, Recommender


class _Without(Recommender, frozen=True):
    inner: Recommender
    resting: frozenset[str]

    def recommend(self, query: Query, lists: Lists) -> Iterable[str]:
        return filterfalse(self.resting.__contains__, self.inner.recommend(query, lists))


def resting(note: Mapping[str, int], now: int) -> frozenset[str]:
    """From a note of when each tired article may come back."""
    return frozenset(article for article, until in note.items() if now < until)


def giving_way(chain: Chain, resting: frozenset[str]) -> Chain:
    """The chain without those articles, and then, so that no reply is short, the chain as it was."""
    return (
        [*((name, _Without(inner=link, resting=resting)) for name, link in chain), *chain]
        if resting
        else chain
    )
