"""The job that keeps a publisher's catalogue: its records in MongoDB, and its cards for the gateways."""

import time
from collections.abc import Iterable
from typing import NamedTuple

from msgspec import structs

from readnext.catalogue.catalogue import Catalogue
from readnext.catalogue.entry import Entry
from readnext.durations import MINUTE
from readnext.feed.messages import Article, Message, PageMessage, Reply
from readnext.storage.mongo.catalogue import CatalogueRecords, Checkpoint
from readnext.storage.mongo.import_versions import ImportVersion
from readnext.storage.redis import lists
from readnext.storage.redis.leases import Lease
from readnext.storage.redis.state_parts import CARDS
from readnext.storage.stores import Stores
from readnext.workers.jobs.model import skip_to_warm_up
from readnext.workers.runtime.job import Job, Record

_SAVE_SECONDS = 10
_CLOCK_SECONDS = 5


class _UnsavedEntries(NamedTuple):
    entries: dict[str, Entry | None]
    checkpoint: Checkpoint


class CatalogueJob(Job):
    """It holds no reader and runs no model, so that neither an erasure nor learning delays a withdrawal."""

    def __init__(self, stores: Stores, publisher: str, lease: Lease) -> None:
        self.publisher = publisher
        self.catalogue = Catalogue()
        self._stores, self._records = stores, CatalogueRecords(stores.mongo, publisher)
        self._writer = lists.ListWriter(stores.redis, publisher, CARDS, lease)
        self._imports, self._import_version = ImportVersion(stores, publisher), 0
        self._unsent: set[str] = set()
        self._unsaved: set[str] = set()
        self._saving: set[str] = set()
        self._saved = Checkpoint()
        self._save_at = self._read_clock_at = 0.0

    def restore(self) -> None:
        """Loads the records. Without any, it prepares to read the archive."""
        archive, self._import_version = self._stores.archive, self._imports.version()
        self._saved = saved = self._records.claim()
        self._follow_clock()
        self.catalogue.declared_since = saved.declared_since
        self.catalogue.restore(self._records.entries())
        self._settle()
        self._unsaved.clear()
        if not saved.position:
            skip_to_warm_up(self, self._stores)
        else:
            for message in (
                archive.imported(self.publisher) if saved.import_edition < self._import_version else ()
            ):
                self.add(0, message)
            self.position = saved.position

    def is_outdated(self) -> bool:
        """Whether history was imported since this job began."""
        return self._imports.announced() > self._import_version

    def add(self, position: int, message: Message) -> None:
        self.position, self._read_clock_at = position, 0
        if isinstance(message, PageMessage):
            if message.is_view and message.article:
                id = self.catalogue.add_view(message, message.article)
                if id is not None:
                    self._unsaved.add(id)
        elif isinstance(message, Article) and message.id:
            self.catalogue.add_update(message, keeps_text=False)
            self._save_at = 0

    def add_all(self, records: Iterable[Record]) -> None:
        """Only updates are checked for repeats, since the catalogue counts no views."""
        self._added_at = time.monotonic()
        for id, position, message in records:
            if type(message) is Reply or (type(message) is Article and not self._recent.add(id, position)):
                self.position = position
            else:
                self.add(position, message)

    def flush(self) -> None:
        if time.monotonic() >= self._read_clock_at:
            self._follow_clock()
        self._settle()
        self._writer.write({id: self.catalogue.card(id) for id in self._unsent}, self.position)
        self._unsent.clear()

    def checkpoint(self, is_last: bool = False) -> _UnsavedEntries | None:
        """Copies of the entries to `save`, if it is time."""
        reached = Checkpoint(self.position, self._import_version, self.catalogue.declared_since)
        is_due = is_last or time.monotonic() >= self._save_at
        if not (is_due and (self._unsaved or self._saving or reached != self._saved)):
            return None
        self._save_at = time.monotonic() + _SAVE_SECONDS
        self._settle()
        self._saving, self._unsaved = self._saving | self._unsaved, set()
        entries = {id: self.catalogue.get(id) for id in self._saving}
        return _UnsavedEntries(
            {id: entry and structs.replace(entry, keywords={}) for id, entry in entries.items()}, reached
        )

    def save(self, snapshot: _UnsavedEntries) -> None:
        self._records.save(*snapshot)
        self._saving, self._saved = set(), snapshot.checkpoint

    def retire(self) -> None:
        """The records stay, for a publisher that returns."""
        if unsaved := self.checkpoint(is_last=True):
            self.save(unsaved)
        self._writer.withdraw()

    def _settle(self) -> None:
        self.catalogue.settle()
        self._unsent.update(self.catalogue.touched)
        self._unsaved.update(self.catalogue.touched)

    def _follow_clock(self) -> None:
        """The catalogue's time is the publisher's, by which requests are stamped, and not any message's."""
        now = lists.read_reader(self._stores.redis, self.publisher, None, time.time_ns() // 1_000_000).time
        if now < self.catalogue.now - MINUTE:
            self.catalogue.rewind(now)
        self.catalogue.now = max(self.catalogue.now, now)
        self._read_clock_at = time.monotonic() + _CLOCK_SECONDS
