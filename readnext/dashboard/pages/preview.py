"""What each running recommender would show, and why. Looking counts as nothing."""

from heapq import nlargest
from itertools import islice
from operator import itemgetter
from typing import Any

from readnext.analytics.reports.tables import Table, columns_of
from readnext.catalogue import filters
from readnext.catalogue.cards import NEWEST
from readnext.dashboard.page import Page
from readnext.durations import DAY, HOUR, MINUTE, SECOND
from readnext.errors import UserError
from readnext.experiments.phases import Phase, Split
from readnext.feed.links import article_id
from readnext.feed.messages import Request
from readnext.feed.orp import MAX_ID_LENGTH, MAX_LIMIT
from readnext.recommenders import registry
from readnext.recommenders.base import LIST_LENGTH, Query
from readnext.serving.editorial import PINNED
from readnext.serving.explanation import Filtered, Listed, explain
from readnext.serving.state import EMPTY, PublisherState
from readnext.storage.redis import lists
from readnext.storage.redis.streams import ReaderContext

_MAX_PASSED_OVER = 4
_SUGGESTIONS = 30
_UNITS = (DAY, "d"), (HOUR, "h"), (MINUTE, "min"), (SECOND, "s")
_COLUMNS = columns_of("text", slot="Slot", headline="Headline", article="Article", why="Why")


class PreviewPage(Page):
    path, title, order = "/preview", "Preview", 50
    filters = ("publisher",)
    is_live = False

    def template_values(self) -> dict[str, Any]:
        state = lists.read_state(self.stores.redis, self.publisher) if self.publisher else EMPTY
        if not (self.publisher and (cards := state.cards)):
            return {"tables": []}
        reader, article, limit = self.param("reader"), self.param("article"), self.param("limit") or "6"
        if limit not in map(str, range(1, MAX_LIMIT + 1)):
            raise UserError(f"the number of slots must be between 1 and {MAX_LIMIT}")
        if len(reader or "") > MAX_ID_LENGTH:
            raise UserError(f"an id has at most {MAX_ID_LENGTH} characters")
        article = article and (cards.resolve(article) or article_id(article))
        known = lists.read_reader(
            self.stores.redis, self.publisher, reader, self.stores.registry.now(), article
        )
        read = len(known.history.keys() - {article})
        card = cards.get(article or "")
        request = Request(self.publisher, known.time, reader=reader, article=article, limit=int(limit))
        request.categories = card.categories if card else ()
        request.placement, request.filters = (
            self.param("placement"),
            tuple(filter(None, self.get_query_arguments("filter"))),
        )
        filters.check(request.filters)

        phase = state.phase_at(request.placement) or Phase(self.publisher)
        usual, fallback = self.config.of(self.publisher).specs(self.placements.named(request.placement))
        serving = phase.recommenders or [usual]
        links = [name for spec in (*serving, usual) for name, _ in registry.chain_for(spec, fallback)]
        specs = [spec for spec in dict.fromkeys([*serving, *links]) if spec in serving or spec != NEWEST]
        return {
            "tables": [
                self._table(number, spec, request, known, state) for number, spec in enumerate(specs, 1)
            ],
            "card": card,
            "read": read,
            "variant": phase.variants[Split(phase).assign(reader)] if reader and phase.variants else None,
            "newest": {id: cards[id].title for id in islice(cards.newest(known.time), _SUGGESTIONS)},
        }

    def _table(
        self, number: int, spec: str, request: Request, known: ReaderContext, state: PublisherState
    ) -> Table:
        own, cards = self.config.of(request.publisher), state.cards
        placement = self.placements.named(request.placement)
        chain = registry.chain_for(spec, own.specs(placement)[1])
        found = explain(request, known.history, known.notes, chain, state, own.max_age, placement)

        def rank(entry: Listed) -> str:
            if (link := dict(chain).get(filler := entry.filled_by)) is None:
                return filler
            query = Query(request, known.history, cards, known.notes.get(filler))
            listed = (
                cards.newest(known.time)
                if filler == NEWEST
                else link.recommend(query, state.models.get(filler, {}))
            )
            candidates = list(dict.fromkeys(islice(listed, LIST_LENGTH)))
            place = (
                f"no. {candidates.index(entry.article) + 1}" if entry.article in candidates else "far down"
            )
            return f"{place} on its list"

        def why(entry: Listed) -> str:
            source = "" if entry.filled_by in (spec, PINNED) else f"from the fallback {entry.filled_by}: "
            text = f"{source}{_reasons(entry) or rank(entry)}; {_age(known.time - cards[entry.article].born)}"
            return text[0].upper() + text[1:]

        rows = [_row(slot, entry, why(entry)) for slot, entry in enumerate(found.listed, 1)]
        rows += [
            _row(None, each, f"Passed over: {each.reason}") for each in found.filtered[:_MAX_PASSED_OVER]
        ]
        about = (type(registry.create(spec)).__doc__ or "").strip().partition("\n")[0]
        return Table(f"list-{number}", spec, _COLUMNS, rows, "It has nothing to offer.", about, len(rows))


def _row(slot: int | None, entry: Listed | Filtered, why: str) -> dict[str, Any]:
    return {"slot": slot, "headline": entry.title or entry.article, "article": entry.article, "why": why}


def _reasons(entry: Listed) -> str:
    """Empty if its recommender cannot say."""
    if entry.remark or entry.chance is None:
        return entry.remark
    best = [group for group, gain in nlargest(2, entry.gains.items(), key=itemgetter(1)) if gain > 0]
    return f"{entry.chance:.1%} chance" + (f", raised by {' and '.join(best)}" if best else "")


def _age(age: int) -> str:
    unit, name = next(pair for pair in _UNITS if max(age, SECOND) >= pair[0])
    return f"{max(age, 0) // unit} {name} old".replace(" ", "\N{NO-BREAK SPACE}")
