"""The one function that turns published lists into a reply, under the rules that every reply obeys."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from itertools import takewhile
from typing import Any, NamedTuple

from readnext.feed.messages import Request
from readnext.recommenders.base import Lists, Query, Recommender
from readnext.recommenders.cards import NEWEST
from readnext.recommenders.editorial import EDITORIAL, PINNED, WHOLE, Editor
from readnext.recommenders.readers import History

CARDS = "catalogue"
"""The name under which the publisher's `Card`s are published, by article id."""

SECTIONS = "sections"
"""The name under which the newest articles of each category are published, as `SECTION` and the category."""
SECTION = "in:"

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
    editor = None
    rules = shelf[EDITORIAL].get(WHOLE) if EDITORIAL in shelf else None
    if rules or request.category or request.exclude:
        editor = Editor(rules or {}, request)
        max_age = min(filter(None, (max_age, editor.max_age)), default=None)
    for name, candidates in _offers(request, history, notes, chain, shelf, editor):
        for article in candidates:
            card = cards.get(article)
            if article in history or article == request.article:
                reason = "already read"
            elif article in slots.articles:
                continue
            elif card is None or not card.is_recommendable(request.time, max_age):
                if name == NEWEST and card and max_age and request.time - card.born > max_age:
                    break  # the rest are older still
                reason = "not recommendable"
            elif editor and (objection := editor.objection(article, card.categories)):
                reason = objection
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
                if editor:
                    editor.take(card.categories)
                continue
            if skipped is not None:
                skipped.append((article, reason))
    return slots


def _offers(
    request: Request,
    history: History,
    notes: Mapping[str, Any],
    chain: Chain,
    shelf: Shelf,
    editor: Editor | None,
) -> Iterator[tuple[str, Iterable[str]]]:
    """Each source of candidates in turn, by name."""
    by_section = editor is not None and editor.minds_categories
    if editor:
        yield PINNED, editor.pins
    for name, recommender in chain:
        # Given the cards, `newest` would go through the whole catalogue whenever a category runs short.
        cards = {} if by_section and name == NEWEST else shelf[CARDS]
        yield (
            name,
            recommender.recommend(Query(request, history, cards, notes.get(name)), shelf.get(name, {})),
        )
    if editor and by_section:
        for section, articles in shelf.get(SECTIONS, {}).items():
            if editor.wants(category := section.removeprefix(SECTION)):
                yield NEWEST, takewhile(lambda _: editor.wants(category), articles)
