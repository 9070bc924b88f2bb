"""One publisher's articles, and which of them may be recommended."""

import heapq
import re
import unicodedata

from msgspec import Struct

from readnext.durations import DAY, HOUR, NEVER
from readnext.feed.messages import Article, PageMessage

SHELF_LIFE = 30 * DAY
MAX_ARTICLES = 500_000

# What two links to one page may differ in: scheme, "www.", campaign tags and an anchor.
_URL_NOISE = re.compile(r"^https?://(www\.)?|[?&]utm_[^&#]*|#[^/!]*$", re.IGNORECASE)


class Card(Struct, array_like=True, gc=False):
    """What a gateway knows of an article."""

    born: int
    until: int
    """When it stops being recommendable; 0 if it is withdrawn."""
    stories: tuple[str, ...] = ()
    """Two articles that share one of these are the same story."""
    categories: tuple[str, ...] = ()
    title: str = ""
    url: str = ""
    image: str = ""

    def is_recommendable(self, now: int, max_age: int | None) -> bool:
        return now < self.until and (max_age is None or now - self.born <= max_age)


class Entry(Struct, array_like=True, gc=False):
    id: str
    first_seen: int
    last_seen: int
    update: Article | None = None
    """The latest one, by its own time and then by receipt."""
    categories: tuple[str, ...] = ()
    keywords: dict[str, float] = {}
    last_viewed: int = 0
    viewed_as_withdrawn: bool = False
    review_at: int = NEVER

    @property
    def born(self) -> int:
        return (self.update and self.update.created_at) or self.first_seen

    @property
    def edited(self) -> int:
        """When it was last published or updated."""
        return _own_time(self.update) if self.update else self.first_seen

    @property
    def leaves_at(self) -> int:
        # Rounded up to the hour, so that a card need not change with every view.
        return (self.last_seen // HOUR + 1) * HOUR + SHELF_LIFE

    def card(self) -> Card:
        update = self.update
        if update is None:
            return Card(self.born, 0 if self.viewed_as_withdrawn else self.leaves_at, (), self.categories)
        until = 0 if update.withdrawn else min(self.leaves_at, update.expires_at or NEVER)
        headline = " ".join(unicodedata.normalize("NFC", update.title).casefold().split())
        stories = _URL_NOISE.sub("", update.url).rstrip("/"), headline
        return Card(
            self.born,
            until,
            tuple(filter(None, stories)),
            self.categories,
            update.title,
            update.url,
            update.image,
        )


def _own_time(update: Article) -> int:
    # Capped, so that one date in the future cannot outrank every later update.
    return min(update.updated_at or update.time, update.time + DAY)


class Catalogue(Struct):
    max_age: int | None = None
    now: int = 0
    entries: dict[str, Entry] = {}
    recommendable: set[str] = set()
    """As of the end of the last batch. Iterate over `entries` instead wherever order matters."""
    renewed: list[Entry] = []
    """Entries whose only change in the last batch was a longer life."""
    _changed: dict[str, bool] = {}
    _reviews: list[tuple[int, str]] = []

    def add_update(self, update: Article) -> None:
        entry = self._sighted(update.id, update.time)
        if entry.update is None or _own_time(update) >= _own_time(entry.update):
            # It replaces the last update's labels, but not those that came with views, as ORP's do.
            last, entry.update = entry.update or update, update
            if update.categories or last.categories:
                entry.categories = update.categories
            if update.keywords or last.keywords:
                entry.keywords = update.keywords
            self._changed[entry.id] = True

    def add_view(self, view: PageMessage, article: str) -> None:
        entry = self._sighted(article, view.time)
        if view.time >= entry.last_viewed:
            entry.last_viewed = view.time
            if view.withdrawn != entry.viewed_as_withdrawn:
                entry.viewed_as_withdrawn = view.withdrawn
                self._changed[article] = True
        if view.categories and view.categories != entry.categories:
            entry.categories = view.categories
            self._changed[article] = True
        # Events and requests weigh the same keywords differently: only new keywords are a change.
        if view.keywords and view.keywords.keys() != entry.keywords.keys():
            entry.keywords = view.keywords
            self._changed[article] = True

    def settle(self) -> tuple[list[Entry], list[str]]:
        """Ends a batch: returns the entries that changed, and the ids that left."""
        while self._reviews and self._reviews[0][0] <= self.now:
            time, article = heapq.heappop(self._reviews)
            if (entry := self.entries.get(article)) and entry.review_at == time:
                entry.review_at = NEVER
                self._changed.setdefault(article, False)
        changed: list[Entry] = []
        dropped, self.renewed = [], []
        if len(self.entries) > MAX_ARTICLES:
            excess = len(self.entries) - MAX_ARTICLES * 98 // 100
            dropped = heapq.nsmallest(excess, self.entries, key=lambda id: self.entries[id].last_seen)
            for article in dropped:
                self._drop(article)
        for article, is_edited in self._changed.items():
            if (entry := self.entries.get(article)) is None:
                continue
            if entry.leaves_at <= self.now:
                self._drop(article)
                dropped.append(article)
            else:
                (changed if self._review(entry) or is_edited else self.renewed).append(entry)
        self._changed = {}
        return changed, dropped

    def _sighted(self, article: str, time: int) -> Entry:
        entry = self.entries.get(article)
        if entry is None:
            entry = self.entries[article] = Entry(article, time, time)
            self._changed[article] = True
        elif time > entry.last_seen:
            if time // HOUR > entry.last_seen // HOUR:
                self._changed.setdefault(article, False)
            entry.last_seen = time
        return entry

    def _review(self, entry: Entry) -> bool:
        """Files the entry and books its next review. True if its standing changed."""
        card = entry.card()
        was, due = entry.id in self.recommendable, entry.leaves_at
        if card.is_recommendable(self.now, self.max_age):
            self.recommendable.add(entry.id)
            due = min(card.until, card.born + (self.max_age or NEVER) + 1)
        else:
            self.recommendable.discard(entry.id)
        if due < entry.review_at:
            entry.review_at = due
            heapq.heappush(self._reviews, (due, entry.id))
        return was != (entry.id in self.recommendable)

    def _drop(self, article: str) -> None:
        del self.entries[article]
        self.recommendable.discard(article)
