"""A job: one recommender learning from one publisher's messages, and publishing to Redis."""

import time
from typing import Any

import msgspec
from gridfs.errors import CorruptGridFile

from readnext.errors import UserError
from readnext.feed.messages import Message
from readnext.process import log
from readnext.recommenders import registry
from readnext.recommenders.base import NoteFor, Publisher
from readnext.recommenders.learner import Learner
from readnext.settings import Settings
from readnext.storage.connect import OUTAGES
from readnext.storage.mongo.imports import ImportTracker
from readnext.storage.mongo.snapshots import Snapshot
from readnext.storage.redis.leases import Lease
from readnext.storage.redis.lists import ListWriter
from readnext.storage.redis.streams.end_offsets import end_offsets
from readnext.storage.stores import Stores
from readnext.workers.runtime.batch_boundaries import BatchBoundaries
from readnext.workers.runtime.stamp_guard import StampGuard

WARM_UP = 2_000_000
"""How many of a publisher's latest messages a new model learns from. Older item updates are read too."""

_SNAPSHOT_SECONDS = 60


def site_of(id: str, settings: Settings) -> Publisher:
    own, open_index = settings.of(id), None
    if settings.search_url:
        from readnext.storage.search import index_opener

        open_index = index_opener(settings.search_url, id)
    return Publisher(id, own.language, own.timezone, own.max_age, open_index)


class ModelJob:
    """A model that fails starts again from its snapshot. Only if it fails once more is the batch skipped."""

    def __init__(
        self, stores: Stores, settings: Settings, publisher: str, lease: Lease, failed: set[tuple[str, str]]
    ) -> None:
        """`failed` holds the publisher and name of each job that has failed since its last snapshot."""
        self.publisher, self.name = publisher, (name := lease.unit.name)
        self.position = 0
        self._stores, self._failed = stores, failed
        self._imports, self._edition = ImportTracker(stores, publisher), 0
        recommenders, site = {name: registry.create(name)}, site_of(publisher, settings)
        self._learner = Learner(site, recommenders, settings.publish_every)
        partition = lease.unit.partition
        self._batches = BatchBoundaries(
            name, self._learner, self._learn, end_offsets(stores.redis, [partition])[partition].time
        )
        self._guard = StampGuard(stores)
        self._version = repr(
            [(each, each.version) for each in recommenders.values()]
            + [site.language, site.timezone, site.max_age]
        )
        self._writers = {owner: ListWriter(stores.redis, publisher, owner, lease) for owner in recommenders}
        self._changes: dict[str, dict[Any, Any]] = {owner: {} for owner in recommenders}
        self._has_news = self._has_skipped = False
        self._unsaved, self._save_at = 0, 0.0

    def restore(self) -> None:
        """Resumes from the snapshot or, without one, prepares to learn from the archive."""
        self._edition = self._imports.version()
        self._version += f" import {self._edition}"
        try:
            snapshot = self._stores.snapshots.load(self.publisher, self.name, self._version)
            if snapshot and self._guard.resume(snapshot.latest, snapshot.refused):
                self._learner.load(snapshot.learner)
                for owner, writer in self._writers.items():
                    writer.packed = snapshot.lists[owner]
                self.position, self._batches.tick = snapshot.position, snapshot.tick
                self._save_at = time.monotonic() + _SNAPSHOT_SECONDS
                return
        except (msgspec.DecodeError, CorruptGridFile, KeyError) as error:
            log.warning(
                "rebuilding %s for %r, as its snapshot is unreadable: %s", self.name, self.publisher, error
            )
        archive = self._stores.archive
        if start := archive.position_before_last(self.publisher, WARM_UP):
            for position, article in archive.between(self.publisher, 0, start, only_articles=True):
                self.add(position, article)
            self.position = start

    def is_outdated(self) -> bool:
        """Whether history was imported, or the clock has jumped, since this job began."""
        return self._imports.announced() > self._edition or self._guard.has_jumped()

    def add(self, position: int, message: Message) -> None:
        self._batches.add(position, self._guard.admit(message))
        self.position, self._has_news = position, True
        self._unsaved += 1

    def reach(self, moment: int) -> None:
        self._has_news |= bool(self._batches.waiting)
        self._batches.reach(moment)

    def flush(self) -> None:
        """Publishes what has changed."""
        position = self._learned()
        for owner, changes in self._changes.items():
            notes = {key.reader: note for key, note in changes.items() if isinstance(key, NoteFor)}
            lists = {key: value for key, value in changes.items() if not isinstance(key, NoteFor)}
            self._writers[owner].write(lists, position)
            self._writers[owner].write_notes(notes)
            changes.clear()
        self._has_news = False

    def checkpoint(self, is_last: bool = False) -> Snapshot | None:
        """The state to `save`, if it is time. Saving is left to the caller, since MongoDB may be slow."""
        began, batches = time.monotonic(), self._batches
        if self._has_news or batches.is_open or any(self._changes.values()):
            return None
        if self._unsaved == len(batches.waiting) or (began < self._save_at and not is_last):
            return None
        if not (guard := self._guard).is_calm():
            return None
        lists = {owner: dict(writer.packed) for owner, writer in self._writers.items()}
        snapshot = Snapshot(
            self._learned(), self._learner.dump(), lists, batches.tick, guard.latest, guard.refused
        )
        # A large model is saved less often, so that saving takes at most a hundredth of its time.
        self._save_at = began + max(_SNAPSHOT_SECONDS, 100 * (time.monotonic() - began))
        self._unsaved = len(batches.waiting)
        return snapshot

    def save(self, snapshot: Snapshot) -> None:
        try:
            self._stores.snapshots.save(self.publisher, self.name, self._version, snapshot)
        except OUTAGES:
            self._unsaved += 1
            raise
        self._failed.discard((self.publisher, self.name))

    def retire(self) -> None:
        for writer in self._writers.values():
            writer.withdraw()
        self._stores.snapshots.discard(self.publisher, self.name)

    def _learned(self) -> int:
        """The position up to which the learner has been given the messages."""
        return self._batches.waiting[0][0] - 1 if self._batches.waiting else self.position

    def _learn(self) -> None:
        try:
            for owner, changes in self._learner.publish().items():
                unsent = self._changes[owner]
                for name in changes.keys() & unsent.keys():  # so that they go out in the model's order
                    del unsent[name]
                unsent.update(changes)
        except Exception as error:
            is_fault = not isinstance(error, UserError)
            if is_fault and (self.publisher, self.name) not in self._failed:
                self._failed.add((self.publisher, self.name))
                # As itself, a model's OSError would pass for an outage.
                raise RuntimeError(f"{self.name} could not learn from a batch") from error
            if not self._has_skipped:
                text = "%s failed for %r, and goes on without the batch: %s"
                log.error(text, self.name, self.publisher, error, exc_info=is_fault)
            self._has_skipped = True
