"""Finds a publisher's articles by what an editor types, and says what keeps one from being shown."""

from collections import Counter
from collections.abc import Iterator, Sequence
from functools import cached_property
from urllib.parse import unquote

from readnext.catalogue import filters
from readnext.catalogue.cards import Need, has
from readnext.catalogue.entry import Entry
from readnext.dashboard.catalogue_cache import CachedCatalogue, SearchRow, headline
from readnext.errors import UserError, unknown
from readnext.feed import links
from readnext.feed.messages import DEFAULT_PLACEMENT
from readnext.serving.article_state import State, state_of
from readnext.serving.placements import PLAIN, Placements
from readnext.settings import Settings
from readnext.storage.redis import lists
from readnext.storage.stores import Stores

_MAX_WORDS = 50
_OBSTACLES: dict[State, str] = {
    "withdrawn": "it has been withdrawn",
    "expired": "it has expired",
    "scheduled": "it is not published yet",
    "inactive": "nobody has read or updated it for 30 days",
    "too-old": "it is older than the maximum age",
    "blocked": "an editor has blocked it",
}


class ArticleLookup:
    def __init__(
        self, stores: Stores, settings: Settings, catalogue: CachedCatalogue, with_models: bool
    ) -> None:
        publisher = catalogue.publisher
        self._own, self._catalogue = settings.of(publisher), catalogue
        self.state = catalogue.state(with_models)
        self.cards = self.state.cards
        self.time = lists.read_reader(stores.redis, publisher, None, stores.registry.now()).time
        self.need: Need = "a headline" if self.state.api_keys else None
        """What the API asks of an article, for a publisher that uses it."""

    def get(self, name: str) -> Entry | None:
        """The article that a rule names."""
        return next(self.entries(self._ids(name)), None)

    def entries(self, ids: Sequence[str]) -> Iterator[Entry]:
        for entry in filter(self._is_article, self._catalogue.records.get_many(ids)):
            if card := self.cards.get(entry.id):
                entry.categories = card.categories  # the records are slower to learn those of a view
            yield entry

    def pick(self, text: str) -> Entry:
        """By id, address or whole headline. It never guesses."""
        if len(found := self.pick_all(text)) > 1:
            raise UserError(f"{len(found):,} articles have this address: choose one from the list")
        return found[0]

    def pick_all(self, text: str) -> list[Entry]:
        """Several only if the publisher has given one address to several articles."""
        if not (text := text.strip()):
            raise UserError("name an article")
        if named := self._named(text):
            return named
        words = text.casefold().split()  # a browser shows a run of spaces as one
        found = self.entries(self.search(text))
        same = [entry for entry in found if headline(entry).casefold().split() == words]
        if len(same) == 1:
            return same
        count = (
            f"{len(same):,} articles have this headline"
            if same
            else "no article has this headline, address or id"
        )
        raise UserError(f"{count}: type a few words of it, and choose from the list")

    def search(self, text: str) -> list[str]:
        """The ids of those with every word in their headline or address, newest first."""
        if len(text) > links.MAX_LENGTH:
            raise UserError(f"a search has at most {links.MAX_LENGTH:,} characters")
        words = [unquote(links.normalise(word)).casefold() for word in text.split()[:_MAX_WORDS]]
        exact = [entry.id for entry in self._named(text)] if text else []
        rows = self._catalogue.search_rows()
        for word in words:
            rows = [row for row in rows if word in row.text]
        return exact + [row.id for row in rows if self._is_article(row) and row.id not in exact]

    @cached_property
    def categories(self) -> Counter[str]:
        return Counter(name for card in self.cards.values() for name in card.categories)

    def category(self, text: str) -> str:
        """As the articles spell it."""
        if found := self._spellings.get(filters.category_term(text)):
            return found
        raise UserError(f"{unknown('category', text[:100], self.categories)!s:.500}")

    def state_of(self, entry: Entry, placement: str = "") -> State:
        """Without `placement`, by the rules that hold in all."""
        rules = self.state.rules.at(placement) if placement else self.state.rules
        limit = self._placements.get(placement, PLAIN).age_limit
        return state_of(entry, self.time, rules, self.cards, self._own.max_age, limit)

    def obstacle(self, entry: Entry, placement: str = "") -> str | None:
        """What keeps it from every reader, in that placement or else in all."""
        if not placement:
            each = [self.obstacle(entry, name) for name in self._placements]
            return each[0] if all(each) else None
        state = self.state_of(entry, placement)
        if state == "blocked" and entry.id not in self.cards.expand(
            self.state.rules.at(placement).block_article
        ):
            return "an editor has blocked its category"
        if state != "recommendable":
            return _OBSTACLES[state]
        if not (card := self.cards.get(entry.id)):
            return _OBSTACLES["inactive"]
        if not has(self.need, entry.id, card):
            return "it has no headline"
        clauses = self._placements.get(placement, PLAIN).clauses
        if not filters.passes(clauses, self.cards.terms.get(entry.id, ())):
            return (
                f"it does not pass the filter of the {'default ' * (placement == DEFAULT_PLACEMENT)}placement"
            )
        return None

    def _ids(self, name: str) -> list[str]:
        id = links.article_id(name) if links.is_web(name) else name
        return [id] if id in self.cards else sorted(self.cards.expand([name]) - {name}) or [id]

    def _named(self, text: str) -> list[Entry]:
        """By id or address, which may lack its scheme."""
        records = self._catalogue.records
        for name in (text, f"https://{text}") if text.startswith("www.") else (text,):
            if found := [*self.entries(self._ids(name))] or [*self.entries(records.find(name))]:
                return found
        return []

    @cached_property
    def _spellings(self) -> dict[str, str]:
        return {filters.category_term(name): name for name in self.categories}

    @cached_property
    def _placements(self) -> Placements:
        return Placements(self._own.placements, self.state.placements)

    def _is_article(self, entry: Entry | SearchRow) -> bool:
        return entry.is_declared or bool((card := self.cards.get(entry.id)) and not card.unknown_at)
