"""What each running recommender would show, and why. Looking counts as nothing."""

from heapq import nlargest
from itertools import islice
from operator import itemgetter
from typing import Any

from msgspec import structs

from readnext.analytics.reports.tables import Table, columns_of
from readnext.catalogue import filters
from readnext.catalogue.cards import NEWEST
from readnext.catalogue.entry import Entry
from readnext.dashboard.article_lookup import ArticleLookup
from readnext.dashboard.catalogue_cache import headline
from readnext.dashboard.page import Page
from readnext.durations import DAY, HOUR, MINUTE, SECOND
from readnext.errors import UserError
from readnext.experiments.phases import Phase, Split
from readnext.feed.messages import DEFAULT_PLACEMENT, Request
from readnext.feed.orp import MAX_ID_LENGTH, MAX_LIMIT
from readnext.recommenders import registry
from readnext.recommenders.base import LIST_LENGTH, Chain, Query
from readnext.serving.editorial import PINNED
from readnext.serving.explanation import Explanation, Filtered, Listed, explain
from readnext.storage.redis import lists
from readnext.storage.redis.streams import ReaderContext

_MAX_PASSED_OVER = 4
_UNITS = (DAY, "d"), (HOUR, "h"), (MINUTE, "min"), (SECOND, "s")
_COLUMNS = columns_of("text", slot="Slot", headline="Headline", article="Article", why="Why")
_IN_WORDS = {
    "already read": "this reader has read it",
    "same story as one read or listed": "it tells the same story as an article that is read or listed",
    "often shown, not clicked": "this reader has often been shown it, and has not clicked",
    "does not pass the filter": "it does not pass the filter",
    "its category has reached its cap": "the list has as many of its category as the cap allows",
}


class PreviewPage(Page):
    path, title, order = "/preview", "Preview", 50
    filters = ("publisher",)
    is_live = False

    lookup: ArticleLookup

    def template_values(self) -> dict[str, Any]:
        with self.open_lookup(with_models=True) as self.lookup:
            if not (self.publisher and self.lookup.cards):
                return {"has_articles": False}
            try:
                return {"has_articles": True} | self._preview(self.publisher)
            except UserError as error:  # the form stays, to put it right in
                self.set_status(400)
                self.problem = str(error)
                return {"has_articles": True, "tables": []}

    def _preview(self, publisher: str) -> dict[str, Any]:
        state, cards = self.lookup.state, self.lookup.cards
        reader, limit = self.param("reader"), self.param("limit") or "6"
        if limit not in map(str, range(1, MAX_LIMIT + 1)):
            raise UserError(f"the number of slots must be between 1 and {MAX_LIMIT}")
        if len(reader or "") > MAX_ID_LENGTH:
            raise UserError(f"an id has at most {MAX_ID_LENGTH} characters")
        page, asked = (
            self.lookup.pick(text) if text else None for text in map(self.param, ("article", "why"))
        )
        article = page.id if page else None
        known = lists.read_reader(self.stores.redis, publisher, reader, self.stores.registry.now(), article)
        read = len(known.history.keys() - {article})
        card = cards.get(article or "")
        request = Request(publisher, known.time, reader=reader, article=article, limit=int(limit))
        request.categories = card.categories if card else ()
        request.placement, request.filters = (
            self.param("placement"),
            tuple(filter(None, self.get_query_arguments("filter"))),
        )
        filters.check(request.filters)

        phase = state.phase_at(request.placement) or Phase(publisher)
        usual, fallback = self.config.of(publisher).specs(self.placements.named(request.placement))
        serving = phase.recommenders if phase.specs else [usual]
        links = [name for spec in (*serving, usual) for name, _ in registry.chain_for(spec, fallback)]
        specs = [spec for spec in dict.fromkeys([*serving, *links]) if spec in serving or spec != NEWEST]
        variant = phase.variants[Split(phase).assign(reader)] if reader and phase.variants else None
        badges = dict.fromkeys(serving[:1], "Readers get this list")
        if phase.variants and phase.is_interleaved:
            variant, badges = None, dict.fromkeys(serving, "Readers get this list, interleaved")
        elif variant:
            badges = {variant.recommender: "This reader gets this list"}
        elif phase.variants:
            shares = dict.fromkeys(phase.specs, 0.0)
            for spec, share in zip(phase.specs, phase.shares, strict=True):
                shares[spec] += share
            badges = {
                spec: f"{share:.0%} of readers get this list" for spec, share in shares.items() if share
            }
        badges = {spec: text for spec, text in badges.items() if spec in serving}
        specs.sort(key=lambda spec: spec not in badges)
        answers = {spec: self._answer_for(asked, spec, request, known) for spec in badges if asked}
        if asked and not badges:
            answers = {"": "It is not shown: there is no list here, or the site shows its own."}
        elif phase.variants and phase.is_interleaved:
            maybe = "It may be shown, since two lists are interleaved. Before that, it is in slot"
            answers = {spec: text.replace("It is shown, in slot", maybe) for spec, text in answers.items()}
        is_same = len(set(answers.values())) == 1
        return {
            "tables": [self._table(number, spec, request, known) for number, spec in enumerate(specs, 1)],
            "badges": badges,
            "page_read": page and headline(page),
            "read": read,
            "variant": variant,
            "asked": asked and headline(asked),
            "answers": {*answers.values()} if is_same else [f"With {s}: {a}" for s, a in answers.items()],
        }

    def _chain(self, spec: str, request: Request) -> Chain:
        own = self.config.of(request.publisher)
        return registry.chain_for(spec, own.specs(self.placements.named(request.placement))[1])

    def _explain(self, spec: str, request: Request, known: ReaderContext) -> Explanation:
        max_age, placement = (
            self.config.of(request.publisher).max_age,
            self.placements.named(request.placement),
        )
        chain, state, need = self._chain(spec, request), self.lookup.state, self.lookup.need
        return explain(request, known.history, known.notes, chain, state, max_age, placement, need)

    def _answer_for(self, entry: Entry, spec: str, request: Request, known: ReaderContext) -> str:
        """Whether the article is in the list, and why not."""
        found = self._explain(spec, request, known)
        if entry.id in (listed := [each.article for each in found.listed]):
            return f"It is shown, in slot {listed.index(entry.id) + 1}."
        alone = self._explain(spec, structs.replace(request, candidates=(entry.id,)), known)
        reasons = [each.reason for each in (*alone.filtered, *found.filtered) if each.article == entry.id]
        if entry.id == request.article:
            why = "it is the article being read"
        elif obstacle := self.lookup.obstacle(entry, request.placement or DEFAULT_PLACEMENT):
            why = obstacle
        elif reasons:
            why = _IN_WORDS.get(reasons[0], reasons[0])
        else:
            longer = self._explain(spec, structs.replace(request, limit=MAX_LIMIT), known).listed
            places = [f"no. {at}" for at, each in enumerate(longer, 1) if each.article == entry.id]
            place = places[0] if places else f"below no. {MAX_LIMIT}"
            why = f"nothing keeps it out, but others rank higher. It is {place}, and a pin would put it first"
        return f"It is not shown: {why}."

    def _table(self, number: int, spec: str, request: Request, known: ReaderContext) -> Table:
        state, cards = self.lookup.state, self.lookup.cards
        chain, found = self._chain(spec, request), self._explain(spec, request, known)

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
