"""One publisher's articles, and which of them may be recommended."""

import heapq
from collections import defaultdict
from collections.abc import Iterable, Iterator
from functools import cached_property
from itertools import chain

from msgspec import Struct

from readnext.catalogue.aliases import Aliases, is_address, path_of
from readnext.catalogue.cards import Card, card_of
from readnext.catalogue.entry import Entry, id_rank, is_bare_withdrawal, live_first, without_text
from readnext.catalogue.fingerprints import fingerprint_of
from readnext.catalogue.stories import Stories
from readnext.durations import HOUR, NEVER
from readnext.feed import links
from readnext.feed.messages import Article, PageMessage, View

MAX_ARTICLES = 500_000
"""Active ones. As many inactive ones are remembered, besides all that are withdrawn."""

_MAX_PAGES_A_PATH = 1000


class Catalogue(Struct, dict=True):
    """What it knows follows from the messages alone. The clock only decides what is active."""

    max_age: int | None = None
    now: int = 0
    entries: dict[str, Entry] = {}
    """The active articles."""
    inactive: dict[str, Entry] = {}
    """Those that have been idle, longest first and without their text. A view or an update revives one."""
    recommendable: set[str] = set()
    """As of the end of the last batch. Iterate over `entries` instead wherever order matters."""
    declared_since: int = NEVER
    """When a polled feed or the API first told of an article. From then on a mere page is no article."""
    touched: list[str] = []
    """The ids whose cards or entries the end of the last batch may have changed."""
    new_paths: set[str] = set()
    """`path_of` each name that articles have been given in this batch."""
    _changed: dict[str, bool] = {}
    """Whether each was edited, or only needs a review."""
    _reviews: list[tuple[int, str]] = []
    _withdrawn_inactive: int = 0

    def get(self, id: str) -> Entry | None:
        return self.entries.get(id) or self.inactive.get(id)

    def resolve(self, name: str) -> str | None:
        """The id of the declared article that has this name, or else of a page that has."""
        entry = self.get(name)
        if entry and entry.is_declared:
            return name
        if found := self._aliases.find(name):
            entry = live_first(filter(None, map(self.get, found)))
        return entry.id if entry else None

    def card(self, id: str) -> Card | None:
        """None unless it is active."""
        if (entry := self.entries.get(id)) is None:
            return None
        return card_of(entry, self._is_article(entry), self.now, self._stories.originals.get(id, ""))

    def add_update(self, update: Article, keeps_text: bool = True) -> list[str]:
        """Returns the ids of the articles that it was about."""
        names, fingerprint = _names(update), fingerprint_of(update)
        if update.source == "page" or is_bare_withdrawal(update):
            known = self.get(update.id)
            ids = [update.id] if known and known.is_declared else [*self._aliases.find(update.id)]
        else:
            ids = [self._identify(update, names)]
        for id in ids or [update.id]:
            entry = self._mark_seen(id, _seen_at(update))
            entry.apply(update if keeps_text else without_text(update), fingerprint)
            self._changed[id] = True
        if update.source in ("api", "rss") and not update.withdrawn:
            if self.declared_since == NEVER:
                self._review_all()
            self.declared_since = min(self.declared_since, update.time)
        return ids or [update.id]

    def add_view(self, view: PageMessage, name: str) -> str | None:
        """Returns the id of the article viewed; None if the page is not known to be one."""
        entry = self.entries.get(name)
        if entry is None or not entry.is_declared:
            entry = self.get(self.resolve(name) or name)
            is_refused = view.time >= self.declared_since or (entry is None and _is_public(view))
            if is_refused and not (entry and entry.is_declared):
                return None
        article = entry.id if entry else name
        entry = self._mark_seen(article, view.time)
        if view.time >= entry.last_viewed:
            entry.last_viewed = view.time
            if view.withdrawn != entry.viewed_as_withdrawn and not _is_public(view):
                entry.viewed_as_withdrawn = view.withdrawn
                self._changed[article] = True
        if view.categories and view.categories != entry.categories:
            entry.categories = view.categories
            self._changed[article] = True
        # Events and requests weigh the same keywords differently: only new keywords are a change.
        if view.keywords and view.keywords.keys() != entry.keywords.keys():
            entry.keywords = view.keywords
            self._changed[article] = True
        return article

    def restore(self, entries: Iterable[Entry]) -> None:
        """Fills an empty catalogue, whose `now` is set."""
        for entry in sorted(entries, key=lambda entry: entry.last_seen):
            entry.review_at = NEVER
            if entry.leaves_at > self.now:
                self.entries[entry.id] = entry
            else:
                self._deactivate(entry)
        self._review_all()

    def rewind(self, time: int) -> None:
        """Puts the clock back, and with it what had become inactive or expired by the later time."""
        self.now = time
        for entry in [entry for entry in self.inactive.values() if entry.leaves_at > time]:
            self._activate(entry)
        self._review_all()

    def backdate(self, time: int) -> None:
        """Rewinds for models that start again: every active article is new to them, and known by then."""
        self.rewind(time)
        for entry in self.entries.values():
            entry.first_seen = min(entry.first_seen, time)
            self._changed[entry.id] = True

    def settle(self) -> tuple[list[Entry], list[str]]:
        """Ends a batch: returns the entries that changed, and the ids that are no longer active."""
        self._absorb_pages()
        while self._reviews and self._reviews[0][0] <= self.now:
            time, article = heapq.heappop(self._reviews)
            if (entry := self.entries.get(article)) and entry.review_at == time:
                entry.review_at = NEVER
                self._changed.setdefault(article, False)
        if len(self.entries) > MAX_ARTICLES:
            excess = len(self.entries) - MAX_ARTICLES * 98 // 100
            for entry in heapq.nsmallest(excess, self.entries.values(), key=lambda entry: entry.last_seen):
                self._deactivate(entry)
                self._changed[entry.id] = True
        changed, dropped = [], []
        for article, is_edited in self._changed.items():
            if (entry := self.entries.get(article)) and entry.leaves_at <= self.now:
                self._deactivate(entry)
            if article not in self.entries:
                dropped.append(article)
            elif entry and (self._review(entry) or is_edited):
                changed.append(entry)
        if "_stories" in vars(self):
            self._changed |= dict.fromkeys(self._stories.update(self._changed, self.entries), False)
        self.touched, self._changed = [*self._changed, *self._forget_idlest()], {}
        return changed, dropped

    @cached_property
    def _stories(self) -> Stories:
        """Kept from the first card on, so the models' catalogues, which make none, do not pay for it."""
        return Stories(self.entries)

    @cached_property
    def _aliases(self) -> Aliases:
        aliases = Aliases()
        for entry in self._all():
            aliases.add(entry.id, entry.aliases)
        return aliases

    @cached_property
    def _by_feed_key(self) -> dict[str, str]:
        return {key: entry.id for entry in self._all() for key in entry.feed_keys}

    @cached_property
    def _pages(self) -> dict[str, set[str]]:
        """The undeclared entries that are addresses, by path."""
        pages = defaultdict(set)
        for entry in self._all():
            if not entry.is_declared and is_address(entry.id):
                pages[path_of(entry.id)].add(entry.id)
        return pages

    def _all(self) -> Iterator[Entry]:
        return chain(self.entries.values(), self.inactive.values())

    def _is_article(self, entry: Entry) -> bool:
        is_only_withdrawn = entry.withdrawal is not None and not entry.last_viewed
        return entry.is_declared or (self.declared_since == NEVER and not is_only_withdrawn)

    def _identify(self, update: Article, names: list[str]) -> str:
        """Makes one entry of all that are this article, under its best id, and returns that."""
        rank, same = id_rank(update), self._matches(update, names)
        kept = max(same, key=lambda e: (e.id_rank, e.id == update.id, e.liveness), default=None)
        id = kept.id if kept and _keeps_id(kept, update) else update.id
        entry = self._mark_seen(id, _seen_at(update))
        self._leave_pages(id)
        entry.id_rank = max(entry.id_rank, rank)
        before, keys = entry.aliases, entry.feed_keys
        for other in same:
            # Two ids that the publisher gave are two articles, even at one address.
            if other is not entry and not other.id_rank == entry.id_rank >= 2:
                self._merge(other, entry)
        entry.add_names((name for name in names if name != id or is_address(id)), update.feed_keys)
        if entry.aliases != before:
            self._aliases.remove(id, before)
            self._aliases.add(id, entry.aliases)
        for key in keys:
            self._by_feed_key.pop(key, None)
        self._by_feed_key.update(dict.fromkeys(entry.feed_keys, id))
        if entry.aliases != before or not entry.is_declared:
            self.new_paths.update(map(path_of, (id, *entry.aliases)))
        return id

    def _matches(self, update: Article, names: list[str]) -> list[Entry]:
        ids = [update.id, *filter(None, map(self._by_feed_key.get, update.feed_keys))]
        for name in names:
            if is_address(name):
                ids += self._aliases.exactly(name) or filter(
                    lambda id: _may_be_same(self.get(id), update), self._aliases.find(name)
                )
            elif name == update.id:
                ids += (id for id in self._aliases.exactly(name) if _confirms_guid(self.get(id), update))
            if (entry := self.get(name)) and not entry.is_declared and entry.withdrawal:
                ids.append(name)
        return [entry for entry in map(self.get, dict.fromkeys(ids)) if entry]

    def _absorb_pages(self) -> None:
        """Pages that were viewed, or withdrawn, before their articles were known."""
        for path in self.new_paths:
            pages = self._pages.get(path, ())
            for page in sorted(pages) if len(pages) <= _MAX_PAGES_A_PATH else ():
                other, found = self.get(page), self._aliases.find(page)
                if other and found and (entry := self.get(found[0])):
                    self._merge(other, self._mark_seen(entry.id, entry.last_seen))
        self.new_paths = set()

    def _merge(self, other: Entry, entry: Entry) -> None:
        entry.absorb(other)
        self._remove(other)
        self._changed[other.id] = self._changed[entry.id] = True

    def _mark_seen(self, article: str, time: int) -> Entry:
        entry = self.entries.get(article)
        if entry is None:
            if is_address(article) and article not in self.inactive:
                self._pages[path_of(article)].add(article)
            self._activate(entry := self.inactive.get(article) or Entry(article, time, time))
        if time > entry.last_seen:
            if time // HOUR > entry.last_seen // HOUR:
                self._changed.setdefault(article, False)
            entry.last_seen = time
        elif time < entry.first_seen:
            entry.first_seen = time
            self._changed[article] = True
        return entry

    def _review(self, entry: Entry) -> bool:
        """Decides whether it is recommendable, and schedules its next review. True if that changed."""
        was, due = entry.id in self.recommendable, entry.leaves_at
        until = min(entry.expiry, entry.born + (self.max_age or NEVER) + 1)
        if self._is_article(entry) and not entry.is_withdrawn and entry.embargo <= self.now < until:
            self.recommendable.add(entry.id)
        else:
            self.recommendable.discard(entry.id)
        due = min([due, *(time for time in (entry.embargo, until) if time > self.now)])
        if due < entry.review_at:
            entry.review_at = due
            heapq.heappush(self._reviews, (due, entry.id))
        return was != (entry.id in self.recommendable)

    def _review_all(self) -> None:
        self._changed = dict.fromkeys(self.entries, False) | self._changed

    def _activate(self, entry: Entry) -> None:
        self._pop_inactive(entry)
        self.entries[entry.id], entry.review_at = entry, NEVER
        self._changed[entry.id] = True

    def _deactivate(self, entry: Entry) -> None:
        self.entries.pop(entry.id, None)
        self.recommendable.discard(entry.id)
        entry.update, entry.keywords = entry.update and without_text(entry.update), {}
        self.inactive[entry.id] = entry
        self._withdrawn_inactive += entry.is_withdrawn

    def _pop_inactive(self, entry: Entry) -> None:
        if self.inactive.pop(entry.id, None):
            self._withdrawn_inactive -= entry.is_withdrawn

    def _forget_idlest(self) -> list[str]:
        excess = len(self.inactive) - self._withdrawn_inactive - MAX_ARTICLES
        if excess <= 0:
            return []
        idlest = [entry for entry in self.inactive.values() if not entry.is_withdrawn]
        del idlest[excess + MAX_ARTICLES // 50 :]
        for entry in idlest:
            self._remove(entry)
        return [entry.id for entry in idlest]

    def _remove(self, entry: Entry) -> None:
        self._aliases.remove(entry.id, entry.aliases)
        self._leave_pages(entry.id)
        for key in entry.feed_keys:
            self._by_feed_key.pop(key, None)
        self._pop_inactive(entry)
        self.entries.pop(entry.id, None)
        self.recommendable.discard(entry.id)

    def _leave_pages(self, id: str) -> None:
        if is_address(id) and (pages := self._pages.get(path := path_of(id))):
            pages.discard(id)
            if not pages:
                del self._pages[path]


def _names(update: Article) -> list[str]:
    url = update.url if is_address(update.url) and len(update.url) <= links.MAX_LENGTH else ""
    return list(dict.fromkeys(map(links.normalise, filter(None, (update.id, url, *update.aliases)))))


def _keeps_id(entry: Entry, update: Article) -> bool:
    if entry.id_rank == id_rank(update) >= 2:
        # An id that the publisher keeps up to date is an article, though it was taken for another's alias.
        return update.id in entry.aliases and (is_address(update.id) or update.withdrawn)
    return entry.is_declared and entry.id_rank >= id_rank(update)


def _seen_at(update: Article) -> int:
    """The publisher's clock may be that of an old log, while the update is of today."""
    return update.time if update.timed else max(update.time, update.received)


def _is_public(view: PageMessage) -> bool:
    return isinstance(view, View) and view.is_public


def _may_be_same(entry: Entry | None, update: Article) -> bool:
    """Addresses that differ in parameters are two articles if one source gives two headlines and guids."""
    if not (entry and (known := entry.update)):
        return False
    shares_guid = not {*entry.aliases}.isdisjoint(update.aliases)
    return known.source != update.source or known.title == update.title or shares_guid


def _confirms_guid(entry: Entry | None, update: Article) -> bool:
    """A guid is only unique within its feed, so an id that equals one may be another article's."""
    if not (entry and (known := entry.update) and known.url and update.url):
        return True
    return known.title == update.title or path_of(update.url) in map(path_of, entry.aliases)
