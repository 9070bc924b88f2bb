"""Keeps the indexes of the catalogues that editors have open, since building one takes seconds.

Each use checks them against the stores. Unlike following changes, that costs nothing while nobody looks.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from threading import Lock
from urllib.parse import unquote

from msgspec import Struct
from msgspec.msgpack import Decoder

from readnext.catalogue.cards import Card, Cards
from readnext.catalogue.entry import Entry
from readnext.serving.editorial import NO_RULES
from readnext.serving.state import PublisherState
from readnext.storage.mongo.catalogue import CatalogueRecords
from readnext.storage.redis import keys, lists
from readnext.storage.redis.state_parts import CARDS, TABLES, part_of
from readnext.storage.stores import Stores

_MAX_ARTICLES, _MAX_PUBLISHERS = 50_000, 100

_decode_card = Decoder(Card).decode


class SearchRow(Struct, gc=False):
    id: str
    born: int
    is_declared: bool
    text: str
    """Its headline and names, in lower case."""


def headline(entry: Entry) -> str:
    return (entry.update and entry.update.title) or entry.id


class CachedCatalogue:
    """Hold `lock` for as long as you use anything that it returns."""

    def __init__(self, stores: Stores, publisher: str) -> None:
        self.lock, self.publisher = Lock(), publisher
        self.records = CatalogueRecords(stores.mongo, publisher)
        self._redis, self._cards, self._rules = stores.redis, Cards(), NO_RULES
        self._rows: list[SearchRow] = []
        self._version: object = None

    @property
    def size(self) -> int:
        return max(len(self._cards), len(self._rows))

    def state(self, with_models: bool) -> PublisherState:
        """What Redis holds now. Only the cards that changed are indexed again."""
        self._update_cards()
        state, tables = PublisherState(cards=self._cards), {table.owner for table in TABLES}
        for status in lists.statuses(self._redis, self.publisher, TABLES):
            if status.owner in tables or (with_models and status.owner != CARDS):
                for page in self._scan(status.owner):
                    part_of(status.owner).update(state, page)
        if state.rules == self._rules:  # or the cards would remember each copy that they have expanded
            state.rules = self._rules
        self._rules = state.rules
        return state

    def search_rows(self) -> list[SearchRow]:
        """One for each record, newest first."""
        version = self.records.version()
        if version is None or version != self._version:
            self._rows, self._version = [], None
            self._rows = sorted(map(_row, self.records.entries()), key=lambda row: (-row.born, row.id))
            self._version = version
        return self._rows

    def _update_cards(self) -> None:
        cards, gone = self._cards, set(self._cards)
        changed: dict[str, Card | None] = {}
        for page in self._scan(CARDS):
            gone.difference_update(page)
            for id, packed in page.items():
                if (card := _decode_card(packed)) != cards.get(id):
                    changed[id] = card
        cards.apply(dict.fromkeys(gone) | changed)

    def _scan(self, owner: str) -> Iterator[dict[str, bytes]]:
        key, cursor = keys.of_publisher(self.publisher).lists(self.publisher, owner), None
        while cursor != 0:
            cursor, page = self._redis.hscan(key, cursor or 0, count=lists.SCAN_COUNT)
            yield lists.without_token(page)


class CatalogueCache:
    """Holds up to `max_articles` besides its largest catalogue. The least recently used make room."""

    def __init__(self, stores: Stores, max_articles: int = _MAX_ARTICLES) -> None:
        self._stores, self._max_articles, self._lock = stores, max_articles, Lock()
        self._held: dict[str, CachedCatalogue] = {}

    @contextmanager
    def open(self, publisher: str) -> Iterator[CachedCatalogue]:
        """One thread at a time has a publisher's, so requests that come together build it once."""
        with self._lock:
            catalogue = self._held.pop(publisher, None) or CachedCatalogue(self._stores, publisher)
            self._held[publisher] = catalogue
        try:
            with catalogue.lock:
                yield catalogue
        finally:
            self._evict()

    def _evict(self) -> None:
        with self._lock:
            sizes = [each.size for each in self._held.values()]
            while len(sizes) > _MAX_PUBLISHERS or sum(sizes) - max(sizes) > self._max_articles:
                del self._held[next(iter(self._held))], sizes[0]


def _row(entry: Entry) -> SearchRow:
    title = headline(entry)
    text = " ".join(dict.fromkeys((title, entry.id, *entry.aliases)))
    text = f"{title} {unquote(text)}" if "%" in text else text
    return SearchRow(entry.id, entry.born, entry.is_declared, text.casefold())
