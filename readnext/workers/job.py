"""A job: one recommender learning from one publisher's messages, and publishing to Redis."""

import time
from collections.abc import Mapping
from typing import Any

import msgspec
from gridfs.errors import CorruptGridFile

from readnext.feed.messages import Message
from readnext.process import log
from readnext.recommenders import registry
from readnext.recommenders.base import NoteFor, Publisher, Recommender
from readnext.recommenders.learner import Learner
from readnext.recommenders.reply import CARDS
from readnext.settings import Settings
from readnext.storage.lists import ListWriter
from readnext.storage.snapshots import Snapshot
from readnext.storage.stores import Stores

WARM_UP = 2_000_000
"""How many of a publisher's latest messages a new model learns from. Older item updates are read too."""

_SNAPSHOT_SECONDS = 60


def _publisher(id: str, settings: Settings) -> Publisher:
    own, open_index = settings.of(id), None
    if settings.search_url:
        from readnext.storage.search import index_opener

        open_index = index_opener(settings.search_url, id)
    return Publisher(id, own.language, own.timezone, own.max_age, open_index)


class ModelJob:
    def __init__(self, stores: Stores, settings: Settings, publisher: str, name: str) -> None:
        self.publisher, self.name = publisher, name
        self.position = 0
        self._stores = stores
        recommenders: Mapping[str, Recommender] = (
            registry.ALWAYS if name == CARDS else {name: registry.create(name)}
        )
        site = _publisher(publisher, settings)
        self._learner = Learner(site, recommenders, settings.publish_every)
        self._version = repr(
            [(each, each.version) for each in recommenders.values()]
            + [site.language, site.timezone, site.max_age]
        )
        self._writers = {owner: ListWriter(stores.redis, publisher, owner) for owner in recommenders}
        self._changes: dict[str, dict[Any, Any]] = {owner: {} for owner in recommenders}
        self._has_news = self._has_failed = False
        self._flushed_at = 0.0
        self._saved_position, self._save_at = 0, time.monotonic() + _SNAPSHOT_SECONDS

    def restore(self) -> None:
        """Resumes from the snapshot or, without one, prepares to learn from the archive."""
        try:
            if snapshot := self._stores.snapshots.load(self.publisher, self.name, self._version):
                self._learner.load(snapshot.learner)
                for owner, writer in self._writers.items():
                    writer.packed = snapshot.lists[owner]
                self.position = self._saved_position = snapshot.position
                return
        except (msgspec.DecodeError, CorruptGridFile) as error:
            log.warning(
                "rebuilding %s for %r, as its snapshot is unreadable: %s", self.name, self.publisher, error
            )
        archive = self._stores.archive
        if start := archive.position_before_last(self.publisher, WARM_UP):
            for position, article in archive.between(self.publisher, 0, start, only_articles=True):
                self.add(position, article)
            self.position = start

    def add(self, position: int, message: Message) -> None:
        if self._learner.is_due(message.time):
            self._learn()
        self._learner.add(message)
        self.position, self._has_news = position, True

    def flush(self) -> None:
        """Publishes what has changed; with nothing new, shows once a second that the job is alive."""
        if not self._has_news and time.monotonic() - self._flushed_at < 1:
            return
        self._learn()
        for owner, changes in self._changes.items():
            notes = {key.reader: note for key, note in changes.items() if isinstance(key, NoteFor)}
            lists = {key: value for key, value in changes.items() if not isinstance(key, NoteFor)}
            self._writers[owner].write(lists, self.position)
            self._writers[owner].write_notes(notes)
            changes.clear()
        self._has_news, self._flushed_at = False, time.monotonic()

    def checkpoint(self, is_last: bool = False) -> Snapshot | None:
        """The state to `save`, if it is time. Saving is left to the caller, since MongoDB may be slow."""
        began = time.monotonic()
        if self._has_news or self.position == self._saved_position or (began < self._save_at and not is_last):
            return None
        lists = {owner: dict(writer.packed) for owner, writer in self._writers.items()}
        snapshot = Snapshot(self.position, self._learner.dump(), lists)
        # A large model is saved less often, so that saving takes at most a hundredth of its time.
        self._save_at = began + max(_SNAPSHOT_SECONDS, 100 * (time.monotonic() - began))
        return snapshot

    def save(self, snapshot: Snapshot) -> None:
        self._stores.snapshots.save(self.publisher, self.name, self._version, snapshot)
        self._saved_position = snapshot.position

    def retire(self) -> None:
        for writer in self._writers.values():
            writer.withdraw()
        self._stores.snapshots.discard(self.publisher, self.name)

    def _learn(self) -> None:
        try:
            for owner, changes in self._learner.publish().items():
                self._changes[owner].update(changes)
        except Exception:  # trying the same batch again would stop the job for good
            if not self._has_failed:
                log.exception("%s failed on a batch of %r, and goes on without it", self.name, self.publisher)
            self._has_failed = True
