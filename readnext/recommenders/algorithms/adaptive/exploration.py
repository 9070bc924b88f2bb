"""Gives a slot to new articles, which no count or click speaks for yet."""

from bisect import bisect
from collections.abc import Iterator
from itertools import accumulate, chain
from zlib import crc32

from readnext.durations import MINUTE
from readnext.feed.messages import Request
from readnext.recommenders import Query
from readnext.recommenders.base import EXPLORATION_SLOT

MOST, LEAST = 0.5, 0.05
"""The shares of replies that explore: just after an article appears, and as long as any is unread."""
HALF_LIFE = 2 * MINUTE
"""In traffic time."""
OVER_AFTER = 8 * HALF_LIFE

Lottery = tuple[list[str], list[float]]
"""Articles, and the running total of their probabilities."""


def lottery(new: dict[str, tuple[int, float]], unread: list[str]) -> Lottery:
    """`new` has each new article's age and views. Its claim halves with each view and each half-life."""
    claims = {article: LEAST / len(unread) for article in unread}
    for article, (age, views) in new.items():
        claims[article] = claims.get(article, 0) + MOST * 0.5 ** (age / HALF_LIFE + views)
    scale = MOST / max(sum(claims.values()), MOST)
    return list(claims), list(accumulate(scale * claim for claim in claims.values()))


def draw(request: Request, lottery: Lottery | None) -> tuple[str, float] | None:
    """An article and its probability, or mostly none. By a hash, so that a replay gives the same replies."""
    if lottery is None:
        return None
    articles, totals = lottery
    share = min(max(request.limit, 1) / (EXPLORATION_SLOT + 1), 1)  # a shorter list explores less often
    # A CRC is linear, so similar requests would get similar numbers without the multiplication.
    number = crc32(f"{request.time} {request.reader} {request.article}".encode()) * 2654435761 % 2**32
    if (at := bisect(totals, number / 2**32 / share)) == len(articles):
        return None
    return articles[at], share * (totals[at] - (totals[at - 1] if at else 0))


def insert(drawn: str, probability: float, ranked: Iterator[str], query: Query) -> Iterator[str]:
    """It is no exploration if the article has earned a higher slot."""
    request, ahead = query.request, []
    room = min(EXPLORATION_SLOT, request.limit - 1) - len(query.listed)
    while room > 0 and (article := next(ranked, None)):
        ahead.append(article)
        room -= article not in query.history and article != request.article and article not in query.listed
    if drawn in ahead or drawn in query.listed:
        return chain(ahead, ranked)
    query.explored[drawn] = probability
    return chain(ahead, (drawn,), ranked)
