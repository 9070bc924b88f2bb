"""Reads what a call asks of a list: its placement, filters, exclusions and candidates."""

import re
from collections.abc import Iterator

from msgspec import UNSET

from readnext.catalogue import filters
from readnext.catalogue.cards import Cards
from readnext.durations import Duration
from readnext.errors import UserError
from readnext.feed import links
from readnext.feed.messages import Request
from readnext.feed.orp import MAX_LIMIT
from readnext.gateway.api.call import Call
from readnext.gateway.api.schemas import MAX_BATCH, Selection, refusing
from readnext.gateway.http.router import Refusal

_BEFORE_ADDRESS = re.compile(", ?(?=https?://)")
_MAX_PIECES_EACH = 5  # an address, and so an id, may have commas of its own


def select(call: Call, selection: Selection, request: Request) -> None:
    """Writes the selection into the request."""
    request.category, request.placement = selection.category or None, selection.placement or None
    call.services.recommendations.place(request)
    if request.placement:
        with refusing(404, "placement"):
            call.services.recommendations.variants.placements_of(call.publisher).named(request.placement)
    if selection.filter:
        request.filters = tuple(filter(None, selection.filter))
        with refusing(400, "filter"):
            filters.check(request.filters)
    if selection.max_age:
        with refusing(400, "max_age"):
            request.max_age = int(Duration.parse(selection.max_age[:50]))
    if selection.exclude:
        request.exclude = _articles(call.cards, selection.exclude, "exclude")
    if selection.candidates is not UNSET:
        request.candidates = _articles(call.cards, selection.candidates, "candidates")
        request.limit = min(len(request.candidates), MAX_LIMIT)
    if selection.limit is not UNSET:
        request.limit = selection.limit


def _articles(cards: Cards, values: list[str], field: str) -> tuple[str, ...]:
    """The ids of those that are known."""
    if sum(value.count(",") for value in values) <= _MAX_PIECES_EACH * MAX_BATCH:
        names = dict.fromkeys(_names(cards, values))
        ids = dict.fromkeys(filter(None, (_resolve(cards, name) for name in names)))
        if len(ids) <= MAX_BATCH:
            return tuple(ids)
    raise Refusal(400, f"names over {MAX_BATCH:,} articles", field)


def _names(cards: Cards, values: list[str]) -> Iterator[str]:
    """A comma may part two names, or be part of one."""
    for value in values:
        for part in [value] if value in cards else _BEFORE_ADDRESS.split(value):
            yield part
            if part in cards or "," not in part:
                continue
            pieces = part.split(",")
            # An address may resolve with the names after it taken for its campaign tag or fragment.
            if _resolve(cards, part) in (None, _resolve(cards, pieces[0])):
                for start, piece in enumerate(pieces):
                    runs = (",".join(pieces[start : start + size]) for size in range(2, _MAX_PIECES_EACH + 1))
                    yield from (piece if piece in cards else piece.strip(), *filter(cards.__contains__, runs))


def _resolve(cards: Cards, name: str) -> str | None:
    if name in cards:
        return name
    try:
        return cards.resolve(links.article_id(name)) if 0 < len(name) <= links.MAX_LENGTH else None
    except UserError:  # such as a long run of ids and commas
        return None
