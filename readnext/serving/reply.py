"""The one function that turns published lists into a reply, under the rules that every reply obeys."""

from collections.abc import Iterable, Iterator, Mapping
from itertools import islice
from typing import Any, NamedTuple

from msgspec import structs

from readnext.catalogue.cards import NEWEST, Need, has
from readnext.catalogue.history import History, with_previous
from readnext.feed.messages import Request
from readnext.recommenders.base import Chain, Query
from readnext.serving.editorial import NO_RULES, PINNED, RuleFilter
from readnext.serving.state import PublisherState

MAX_PASSED_OVER = 300
"""How many of the newest articles a reply passes over for their category or story before it gives up.

It then tries each category, and passes over as many again. So no request searches the catalogue.
"""


class Slots(NamedTuple):
    articles: list[str]
    filled_by: list[str]


def choose(
    request: Request,
    history: History,
    notes: Mapping[str, Any],
    chain: Chain,
    state: PublisherState,
    max_age: int | None = None,
    need: Need = None,
    skipped: list[tuple[str, str]] | None = None,
) -> Slots:
    """Fills the request's slots. Each article passed over is added to `skipped`, with the reason."""
    slots, cards = Slots([], []), state.cards
    if not cards or not request.limit:
        return slots
    if request.article and (page := cards.resolve(request.article)) and page != request.article:
        request = structs.replace(request, article=page)
    if not history.keys() <= cards.keys():  # some were read under another name, or before they were known
        history = {cards.resolve(name) or name: time for name, time in history.items()}
    if request.previous:
        history = with_previous(history, cards.resolve(request.previous), request.article, request.time)
    stories: set[str] = set()
    for article in (*history, request.article or ""):
        if article in cards:
            stories.update(cards[article].stories)
    rules = None
    if state.rules != NO_RULES or request.category or request.exclude:
        rules = RuleFilter(state.rules, request, cards)
        max_age = min(filter(None, (max_age, rules.max_age)), default=None)

    def newest() -> Iterator[str]:
        most = request.limit + len(history) + MAX_PASSED_OVER
        yield from islice(newest_in(request.category), most)
        if rules and rules.limits_categories:
            wanted = islice(filter(rules.allows, cards.main_categories), most)
            yield from islice((article for category in wanted for article in newest_in(category)), most)

    def newest_in(category: str | None) -> Iterator[str]:
        articles = cards.newest(request.time, category, need)
        if rules and skipped is None:
            articles = rules.without_blocked(articles)
        for article in articles:
            is_too_old = max_age is not None and request.time - cards[article].born > max_age
            if is_too_old or (category is not None and rules and not rules.allows(category)):
                return
            yield article

    def sources() -> Iterator[tuple[str, Iterable[str]]]:
        if rules:
            yield PINNED, rules.pins
        for name, recommender in chain:
            lists = {"top": newest()} if name == NEWEST else state.models.get(name, {})
            yield name, recommender.recommend(Query(request, history, cards, notes.get(name)), lists)

    listed: set[str] = set()
    for name, candidates in sources():
        for article in candidates:
            if (card := cards.get(article)) is None:  # a model may know it under a former id
                card = cards.get(article := cards.resolve(article) or article)
            if article in history or article == request.article:
                reason = "already read"
            elif article in listed:
                continue
            elif card is None or not card.is_recommendable(request.time, max_age):
                reason = "not recommendable"
            elif rules and (rejection := rules.rejection(article, card.categories)):
                reason = rejection
            elif not stories.isdisjoint(card.stories):
                reason = "same story as one read or listed"
            elif not has(need, article, card):
                reason = f"the caller needs {need}"
            else:
                slots.articles.append(article)
                slots.filled_by.append(name)
                if len(slots.articles) == request.limit:
                    return slots
                listed.add(article)
                stories.update(card.stories)
                if rules:
                    rules.take(card.categories)
                continue
            if skipped is not None:
                skipped.append((article, reason))
    return slots
