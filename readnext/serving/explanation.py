"""A reply, with what raised each entry and what was filtered out."""

from collections.abc import Mapping
from typing import Any

from msgspec import Struct

from readnext.catalogue.cards import Need
from readnext.catalogue.history import History
from readnext.feed.messages import Request
from readnext.recommenders.base import Chain, Query
from readnext.recommenders.reasons import Reasoning, Reasons
from readnext.serving.frequency_cap import capped_articles, demote
from readnext.serving.placements import PLAIN, Placement
from readnext.serving.reply import choose
from readnext.serving.state import PublisherState

_EXPLORED = "tried out, as it is new or has no views yet"


class Listed(Reasons, kw_only=True):
    article: str
    title: str
    filled_by: str


class Filtered(Struct):
    article: str
    title: str
    reason: str


class Explanation(Struct):
    recommender: str
    articles_read: int
    listed: list[Listed]
    filtered: list[Filtered]


def explain(
    request: Request,
    history: History,
    notes: Mapping[str, Any],
    chain: Chain,
    state: PublisherState,
    max_age: int | None = None,
    placement: Placement = PLAIN,
    need: Need = None,
) -> Explanation:
    cards, capped, skipped = state.cards, capped_articles(notes, request.time), list[tuple[str, str]]()
    asked = demote(chain, capped, cards)
    slots = choose(request, history, notes, asked, state, max_age, need, skipped, placement)
    uncapped = choose(request, history, notes, chain, state, max_age, need, None, placement).articles
    passed = dict.fromkeys(filter(capped.__contains__, uncapped), "often shown, not clicked") | dict(skipped)
    reasons = {
        (name, article): each
        for name, link in chain
        if isinstance(link, Reasoning)
        for article, each in link.reasons(
            Query(request, history, cards, notes.get(name)), state.models.get(name, {})
        ).items()
    }
    listed = []
    for article, name in zip(slots.articles, slots.filled_by, strict=True):
        why = reasons.get((name, article), Reasons())
        remark = _EXPLORED if article in slots.explored else why.remark
        listed.append(
            Listed(why.chance, why.gains, remark, article=article, title=cards[article].title, filled_by=name)
        )
    filtered = [
        Filtered(article, cards[article].title if article in cards else "", reason)
        for article, reason in passed.items()
        if article not in slots.articles
    ]
    return Explanation(chain[0][0], len(history), listed, filtered)
