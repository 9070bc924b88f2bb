"""The one function that turns published lists into a reply, under the rules that every reply obeys."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

from readnext.feed.messages import Request
from readnext.recommenders.base import Lists, Query, Recommender
from readnext.recommenders.readers import History

CARDS = "catalogue"
"""The name under which the publisher's `Card`s are published, by article id."""

Chain = Sequence[tuple[str, Recommender]]
"""Named recommenders, asked in turn until the list is full."""

Shelf = Mapping[str, Lists]
"""Everything published for one publisher, by the name of who published it."""


class Slots(NamedTuple):
    articles: list[str]
    filled_by: list[str]


def choose(
    request: Request,
    history: History,
    notes: Mapping[str, Any],
    chain: Chain,
    shelf: Shelf,
    max_age: int | None = None,
    can_name: Callable[[str], bool] | None = None,
    skipped: list[tuple[str, str]] | None = None,
) -> Slots:
    """Fills the request's slots. Each article passed over is added to `skipped`, with the reason."""
    slots = Slots([], [])
    cards = shelf.get(CARDS)
    if not cards or not request.limit:
        return slots
    stories: set[str] = set()
    for article in (*history, request.article or ""):
        if article in cards:
            stories.update(cards[article].stories)
    for name, recommender in chain:
        query = Query(request, history, cards, notes.get(name))
        for article in recommender.recommend(query, shelf.get(name, {})):
            card = cards.get(article)
            if article in history or article == request.article:
                reason = "already read"
            elif article in slots.articles:
                continue
            elif card is None or not card.is_recommendable(request.time, max_age):
                reason = "not recommendable"
            elif not stories.isdisjoint(card.stories):
                reason = "same story as one read or listed"
            elif can_name is not None and not can_name(article):
                reason = "the protocol cannot carry its id"
            else:
                slots.articles.append(article)
                slots.filled_by.append(name)
                if len(slots.articles) == request.limit:
                    return slots
                stories.update(card.stories)
                continue
            if skipped is not None:
                skipped.append((article, reason))
    return slots
