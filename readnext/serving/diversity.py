"""A placement's `diversity`: variety within a list, and from one page's list to the next.

The best candidates are drawn again with weights that fall with their rank (Plackett-Luce, by Gumbel noise),
and each loses by its likeness to those already listed (maximal marginal relevance).
"""

from collections.abc import Iterable, Iterator
from functools import lru_cache
from hashlib import blake2b
from itertools import islice
from math import inf, log
from typing import NamedTuple

from readnext.catalogue.cards import Card
from readnext.recommenders.base import Query
from readnext.recommenders.text.tokenizer import terms

POOL = 30
"""How many of a recommender's best are reordered."""

_LIKENESS_PENALTY = 6


class Topic(NamedTuple):
    categories: frozenset[str]
    headline: frozenset[str]


def topic_of(card: Card) -> Topic:
    return _topic(card.categories, card.title)


def likeness(one: Topic, other: Topic) -> float | None:
    """The mean Jaccard index of their categories and headlines. None if they have neither to compare."""
    indices = [len(a & b) / len(a | b) for a, b in zip(one, other, strict=True) if a and b]
    return sum(indices) / len(indices) if indices else None


def diversify(offered: Iterable[str], diversity: float, query: Query) -> Iterator[str]:
    """The draw goes by the page, so reloading changes nothing."""
    cards, request, listed, offered = query.cards, query.request, query.listed, iter(offered)
    unread = (id for id in offered if id not in query.history and id != request.article)
    pool, seed = dict.fromkeys(islice(unread, POOL)), request.article or request.reader
    scores = {
        id: diversity * _gumbel(f"{seed} {id}") - (1 - diversity) * log(rank)
        for rank, id in enumerate(pool, 1)
    }
    # An article on trial keeps its place, so that the probability that the reply records stays true.
    on_trial = {place: id for place, id in enumerate(pool) if id in query.explored}
    scores |= dict.fromkeys(on_trial.values(), -inf)
    topics = {id: topic for id in pool if id in cards and any(topic := topic_of(cards[id]))}
    unpenalised, compared = scores.copy(), 0
    while scores:
        for taken in (topic_of(cards[id]) for id in listed[compared:]) if topics else ():
            for id in topics.keys() & scores.keys():
                penalty = diversity * _LIKENESS_PENALTY * (likeness(taken, topics[id]) or 0)
                scores[id] = min(scores[id], unpenalised[id] - penalty)
        compared = len(listed)
        best = on_trial.get(len(pool) - len(scores)) or max(scores, key=scores.__getitem__)
        del scores[best]
        yield best
    yield from offered


@lru_cache(maxsize=20_000)
def _topic(categories: tuple[str, ...], title: str) -> Topic:
    return Topic(frozenset(categories), frozenset(terms(title, None)))


def _gumbel(key: str) -> float:
    uniform = (int.from_bytes(blake2b(key.encode(), digest_size=4).digest()) + 0.5) / 2**32
    return -log(-log(uniform))
