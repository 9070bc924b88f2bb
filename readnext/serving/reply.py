"""The one function that turns published lists into a reply, under the rules that every reply obeys."""

from collections.abc import Iterable, Iterator, Mapping
from itertools import islice
from typing import Any, NamedTuple

from msgspec import structs

from readnext.catalogue import filters
from readnext.catalogue.cards import NEWEST, Cards, Need
from readnext.catalogue.history import History, with_previous
from readnext.durations import NEVER
from readnext.feed.messages import DEFAULT_PLACEMENT, Request
from readnext.recommenders.base import EXPLORATION_SLOT, Chain, Query
from readnext.serving.diversity import diversify
from readnext.serving.editorial import NO_RULES, PINNED, RuleFilter
from readnext.serving.interleaving import Offers, TeamDraft
from readnext.serving.placements import PLAIN, Placement
from readnext.serving.state import PublisherState

MAX_PASSED_OVER = 300
"""How many of the newest articles a reply passes over for their story before it gives up.

Filters and categories are left to the index. So no request searches the catalogue.
"""


class Slots(NamedTuple):
    articles: list[str]
    filled_by: list[str]
    explored: dict[str, float]
    """The articles offered by chance, listed or not, with their probabilities."""

    def explored_slots(self) -> tuple[tuple[int, float], ...]:
        return tuple((at, self.explored[id]) for at, id in enumerate(self.articles) if id in self.explored)


def choose(
    request: Request,
    history: History,
    notes: Mapping[str, Any],
    chain: Chain,
    state: PublisherState,
    max_age: int | None = None,
    need: Need = None,
    skipped: list[tuple[str, str]] | None = None,
    placement: Placement = PLAIN,
    draft: TeamDraft | None = None,
    rival: Chain = (),
) -> Slots:
    """Fills the request's slots. Each article passed over is added to `skipped`, with the reason.

    With a `draft`, the chain and its `rival` take turns.
    """
    slots, cards = Slots([], [], {}), state.cards
    if not cards or not request.limit:
        return slots
    if request.article and (page := cards.resolve(request.article)) and page != request.article:
        request = structs.replace(request, article=page)
    if not history.keys() <= cards.keys():  # some were read under another name, or before they were known
        history = {cards.resolve(name) or name: time for name, time in history.items()}
    if request.previous:
        history = with_previous(history, cards.resolve(request.previous), request.article, request.time)
    listed = cards.named_in(request.cursor) if request.cursor else set()
    stories: set[str] = set()
    for known in filter(None, map(cards.get, (*history, request.article or "", *listed, *request.exclude))):
        stories.update(known.stories)
    rules, in_force = None, state.rules.at(request.placement or DEFAULT_PLACEMENT)
    clauses = placement.clauses + filters.parse(request.filters) if request.filters else placement.clauses
    if clauses or in_force != NO_RULES or request.category or request.exclude:
        rules = RuleFilter(in_force, clauses, request, cards)
    if rules or placement.max_age or request.max_age:
        limits = max_age, in_force.max_age.get(""), placement.age_limit, request.max_age
        max_age = min(filter(None, limits), default=None)
    given = None if request.candidates is None else cards.keys() & request.candidates

    def newest() -> Iterator[str]:
        if given is not None:
            yield from sorted(given, key=lambda id: (cards[id].born, id), reverse=True)
            return
        articles = _newest(cards, rules, request.time, need, request.time - (max_age or NEVER))
        if rules and skipped is None:
            articles = rules.without_blocked(articles)
        yield from islice(articles, request.limit + len(history) + len(listed) + MAX_PASSED_OVER)

    def sources(chain: Chain) -> Iterator[tuple[str, Iterable[str]]]:
        if rules:
            yield PINNED, rules.pins
        for name, recommender in chain:
            lists = {"top": newest()} if name == NEWEST else state.models.get(name, {})
            query = Query(request, history, cards, notes.get(name), slots.explored, slots.articles)
            offered = recommender.recommend(query, lists)
            if placement.diversity:
                offered = rules.without_filtered(offered) if rules else offered
                offered = diversify(offered, placement.diversity, query)
            if cards.has_versions:
                offered = cards.newest_versions_first(offered)
            yield name, rules.without_filtered(offered) if rules and skipped is None else offered

    offers: Offers = sources(chain)
    if draft:
        slot = min(EXPLORATION_SLOT, request.limit - 1)
        offers = draft.offers([offers, sources(rival)], slots.articles, slots.explored, slot)
    for name, candidates in offers:
        for article in candidates:
            if (card := cards.get(article)) is None:  # a model may know it under a former id
                card = cards.get(article := cards.resolve(article) or article)
            if given is not None and article not in given:
                continue
            if article in history or article == request.article:
                reason = "already read"
            elif article in listed:
                continue
            elif card is None or not card.is_recommendable(request.time, max_age):
                reason = "not recommendable"
            elif rules and (rejection := rules.rejection(article)):
                reason = rejection
            elif not stories.isdisjoint(card.stories):
                reason = "same story as one read or listed"
            elif need and need not in cards.terms[article]:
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


def _newest(cards: Cards, rules: RuleFilter | None, now: int, need: Need, since: int) -> Iterator[str]:
    """Whenever a category reaches its cap, the search goes on without it."""
    if rules is None:
        yield from cards.newest(now, need, (), since)
        return
    before = None
    while True:
        for article in cards.newest(now, need, searched := rules.filter, since, before):
            yield article
            if rules.filter is not searched:
                before = cards[article].born, article
                break
        else:
            return
