"""A job: one recommender learning from one publisher's messages, and publishing to Redis."""

import time
from collections import defaultdict
from collections.abc import Iterable
from concurrent.futures import wait
from typing import Any

import msgspec
from gridfs.errors import CorruptGridFile

from readnext.durations import MINUTE
from readnext.feed.messages import Message
from readnext.process import log
from readnext.recommenders import registry
from readnext.recommenders.base import NoteFor, Publisher
from readnext.recommenders.learner import Learner
from readnext.serving.state import Progress
from readnext.settings import Settings
from readnext.storage.connect import OUTAGES
from readnext.storage.mongo.import_versions import ImportVersion
from readnext.storage.mongo.snapshots import Snapshot
from readnext.storage.redis.leases import Lease
from readnext.storage.redis.lists import ListWriter
from readnext.storage.redis.state_parts import PROGRESS
from readnext.storage.redis.streams.end_offsets import end_offsets
from readnext.storage.stores import Stores
from readnext.workers.runtime.batch_boundaries import TICK
from readnext.workers.runtime.job import Job, Record
from readnext.workers.runtime.model_group import Member, ModelGroup, ModelHealth, append_changes
from readnext.workers.runtime.stamp_guard import StampGuard

WARM_UP = 2_000_000
"""How many of a publisher's latest messages a new model learns from. Older item updates are read too."""

_CATCH_UP = 200_000
"""How many of them a model reads that has published before, and whose lists are going stale meanwhile."""

_SNAPSHOT_SECONDS = 60


def site_of(id: str, settings: Settings) -> Publisher:
    own, open_index = settings.of(id), None
    if settings.search_url:
        from readnext.storage.search import index_opener

        open_index = index_opener(settings.search_url, id, settings.search_api_key)
    return Publisher(id, own.language, own.timezone, own.max_age, open_index)


def skip_to_warm_up(job: Job, stores: Stores, count: int | None = None) -> None:
    """Of all but the last `count` messages, gives the job only the article updates."""
    if start := stores.archive.position_before_last(job.publisher, count or WARM_UP, job.position):
        for position, article in stores.archive.between(job.publisher, job.position, start, True):
            job.add(position, article)
        job.position = start


class SharedModels:
    """What the model jobs of one process have in common."""

    def __init__(self) -> None:
        self.members: dict[str, set[Member]] = defaultdict(set)
        """By publisher, those that have caught up."""
        self.health: dict[tuple[str, str], ModelHealth] = defaultdict(ModelHealth)
        """By publisher and model."""


class ModelJob(Job):
    def __init__(
        self, stores: Stores, settings: Settings, publisher: str, lease: Lease, shared: SharedModels
    ) -> None:
        self.publisher, (self.name, partition) = publisher, lease.unit
        self._stores, self._peers = stores, shared.members[publisher]
        self._imports = ImportVersion(stores, publisher)
        recommender, site = registry.create(self.name), site_of(publisher, settings)
        learner = Learner(site, {self.name: recommender}, settings.publish_every)
        group = ModelGroup(
            learner, StampGuard(stores), end_offsets(stores.redis, [partition])[partition].time
        )
        self._member = Member(lease, shared.health[publisher, self.name], group)
        group.members.append(self._member)
        self._version = repr([(recommender, recommender.version), site.language, site.timezone, site.max_age])
        self._writer = ListWriter(stores.redis, publisher, self.name, lease)
        self._unsent: dict[Any, Any] = {}
        self._watermark, self._saved, self._save_at = 0, 0, 0.0
        self._tick = 0
        self._is_resumed = False

    def restore(self) -> None:
        """Resumes from the snapshot or, without one, prepares to learn from the archive."""
        group = self._member.group
        group.import_version = self._imports.version()
        self._version += f" import {group.import_version}"
        try:
            snapshot = self._stores.snapshots.load(self.publisher, self.name, self._version)
            if snapshot and group.guard.resume(snapshot.latest, snapshot.refused):
                group.learner.load(snapshot.learner)
                self._writer.packed, group.batches.tick = snapshot.lists[self.name], snapshot.tick
                self.position = self._saved = group.position = group.batches.passed_on = snapshot.position
                self._save_at = time.monotonic() + _SNAPSHOT_SECONDS
                self._is_resumed = True
        except (msgspec.DecodeError, CorruptGridFile, KeyError) as error:
            log.warning(
                "rebuilding %s for %r, as its snapshot is unreadable: %s", self.name, self.publisher, error
            )
        skip_to_warm_up(self, self._stores, _CATCH_UP if self._is_resumed else None)

    def set_stream_time(self, time: int) -> None:
        """A new model learns all of its warm-up, however long that takes."""
        if self._is_resumed or self._watermark:
            self._member.group.batches.sampler.now = time

    def skip_stale(self) -> None:
        skip_to_warm_up(self, self._stores, _CATCH_UP)

    def is_outdated(self) -> bool:
        """Whether history was imported, or the clock has jumped, since this job began."""
        group = self._member.group
        return self._imports.announced() > group.import_version or group.guard.has_jumped()

    def idle_writer(self) -> ListWriter | None:
        model = self._member.group.learner.models.get(self.name)
        return None if model is not None and model.is_behind else super().idle_writer()

    def add(self, position: int, message: Message) -> None:
        with self._member.locked() as group:
            group.add(position, message)
        self.position = position
        self._raise_fault()

    def add_all(self, records: Iterable[Record]) -> None:
        self._added_at, member = time.monotonic(), self._member
        with member.locked() as group:
            for id, position, message in records:
                if position > group.position or not group.watermark:  # or another model's job has added it
                    if group.recent.add(id, position):
                        group.add(position, message)
                    group.position = position
                    if member.fault:
                        break
                self.position = position
        self._raise_fault()

    def advance(self, watermark: int) -> None:
        self._peers.add(self._member)
        with self._member.locked() as group:
            self._member.is_idle = not self._member.changes and self.idle_writer() is not None
            if self.position >= group.position:
                # The group may have read on since this watermark was taken, but not before the last call.
                is_put_back = watermark // TICK < self._tick
                floor = 0 if is_put_back else group.batches.tick * TICK
                group.advance(self.position, max(watermark, floor))
            self._watermark, self._tick = watermark, group.batches.tick
            for other in {peer.group for peer in self._peers.copy()} - {group}:
                group.merge(other)

    def flush(self) -> None:
        self._raise_fault()
        with self._member.locked() as group:
            append_changes(self._unsent, self._member.changes)
            self._member.changes, position = {}, group.learned
            learned = -(-group.learner.catalogue.now // MINUTE) * MINUTE
            progress = Progress(learned, group.batches.sampler.recent_weight)
        notes = {key.reader: note for key, note in self._unsent.items() if isinstance(key, NoteFor)}
        lists = {key: value for key, value in self._unsent.items() if not isinstance(key, NoteFor)}
        self._writer.write(lists | {PROGRESS: progress}, position)
        self._writer.write_notes(notes)
        self._unsent.clear()

    def checkpoint(self, is_last: bool = False) -> Snapshot | None:
        if not (self._watermark and (is_last or time.monotonic() >= self._save_at)):
            return None
        with (member := self._member).locked() as group:
            began, batches, guard = time.monotonic(), group.batches, group.guard
            if batches.is_open or member.changes or member.fault or self._unsent:
                return None
            if batches.passed_on <= self._saved or not guard.is_stable():
                return None
            state, lists = group.learner.dump([self.name]), {self.name: dict(self._writer.packed)}
            # A large model is saved less often, so that saving takes at most a hundredth of its time.
            self._save_at = began + max(_SNAPSHOT_SECONDS, 100 * (time.monotonic() - began))
            self._saved = batches.passed_on
            return Snapshot(group.learned, state, lists, batches.tick, guard.latest, guard.refused)

    def save(self, snapshot: Snapshot) -> None:
        try:
            self._stores.snapshots.save(self.publisher, self.name, self._version, snapshot)
        except OUTAGES:
            self._saved = 0
            raise
        self._member.health.has_failed = False

    def retire(self) -> None:
        self._writer.withdraw()
        self._stores.snapshots.discard(self.publisher, self.name)

    def close(self) -> None:
        self._peers.discard(self._member)
        with self._member.locked() as group:
            group.remove(self._member)

    def _raise_fault(self) -> None:
        if fault := self._member.fault:
            wait(filter(None, [self._member.learning]))  # its successor must not run beside it
            raise fault
