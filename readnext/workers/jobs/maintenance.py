"""Keeps the stores within their bounds, and rebuilds a Redis that has lost its data."""

import time
from collections.abc import Callable, Collection
from functools import partial

from readnext.catalogue.entry import IDLE_LIMIT
from readnext.catalogue.history import MEMORY
from readnext.durations import DAY, NEVER, SECOND
from readnext.errors import summary
from readnext.feed.messages import AnyMessage, PageMessage
from readnext.process import log
from readnext.settings import Settings
from readnext.storage import formats
from readnext.storage.mongo.erasure_requests import ErasureRequests
from readnext.storage.mongo.metrics import with_recounts
from readnext.storage.mongo.publishers import Clocks, SavedPublishers
from readnext.storage.redis import admission, clock, keys, shards
from readnext.storage.redis.streams import END, position_at
from readnext.storage.redis.streams.end_offsets import end_offsets
from readnext.storage.redis.streams.store import Partition
from readnext.storage.stores import Stores
from readnext.workers.jobs.archiver import Archiver

_REBUILD_BATCH = 5000
_TRIM_SECONDS = 3
_ADMIT_SECONDS = 2
_WARN_SECONDS = 60
_REVIEW_SECONDS = 600
_LOOK_BACK_SECONDS = 3600


class Maintenance:
    """Each step is short. It looks after the partitions that this worker archives."""

    def __init__(self, stores: Stores, settings: Settings, partitions: Callable[[], Collection[int]]) -> None:
        self._stores, self._settings, self._partitions = stores, settings, partitions
        self._publishers = SavedPublishers(stores.mongo)
        self._monitor = clock.ClockMonitor(stores.redis)
        self._saved: dict[int, Clocks] = {}
        self._review_at: dict[int, float] = {}
        self._expired = 0
        """The position up to which messages past their retention have been deleted."""
        self._trim_at = self._look_back_at = 0.0
        self._admit_at = self._warn_at = 0.0
        self._registered: set[str] = set()
        self._reported: set[str] = set()
        self._quiet: dict[int, set[str]] = {}
        self._memory = min(MEMORY, settings.retention or NEVER)

    def step(self) -> bool:
        """True if there is more to do."""
        states = self._stores.streams.reachable()
        first = min(states, default=None)  # its archiver also does what is about the whole system
        if first in self._partitions() and self._watch_clock(states):
            return True
        now = min(self._stores.registry.now(), clock.read(self._stores.redis).trusted or NEVER)
        has_more, is_trim_due = False, time.monotonic() >= self._trim_at
        if time.monotonic() >= self._admit_at:
            self._registered = admission.registered(self._stores.mongo)
            self._admit_at = time.monotonic() + _ADMIT_SECONDS
            if first in self._partitions():
                self._report_rejected()
        for partition in sorted(states.keys() & self._partitions()):
            state = states[partition]
            if state.rebuilt is not None:
                self._admit_registered(partition, state.clocks)
            if state.rebuilt is None:
                self._rebuild_publishers(partition)
            elif state.rebuilt:
                self._rebuild_readers(partition, state, now)
            elif not self._evict_idle(partition, state.clocks, now):
                self._save_publishers(partition, state.clocks)
            has_more |= state.rebuilt != 0
            if is_trim_due and state.clocks:
                most = self._settings.readers_per_partition
                has_more |= self._stores.histories.trim(partition, most, now - self._memory)
            if is_trim_due and partition == first:
                has_more |= self._expire(now)
        if is_trim_due and not has_more:
            self._trim_at = time.monotonic() + _TRIM_SECONDS
        return has_more

    def _admit_registered(self, partition: int, clocks: Clocks) -> None:
        if new := [id for id in self._registered - clocks.keys() if keys.partition_of(id) == partition]:
            self._stores.streams.admit(partition, dict.fromkeys(new))

    def _report_rejected(self) -> None:
        if time.monotonic() < self._warn_at:
            return
        found = [id for id in admission.turned_away(self._stores) if id not in self._registered]
        if new := [id for id in found if id not in self._reported]:
            text = "a publisher whose partition is full gets no lists: %s. %s"
            log.warning(text, summary(list(map(repr, new))), admission.REMEDY)
            self._warn_at = time.monotonic() + _WARN_SECONDS
        self._reported = set(found)

    def _watch_clock(self, states: dict[int, Partition]) -> bool:
        """Redis expires readers' histories by its own clock, so they are rebuilt after a jump. True then."""
        jump = self._monitor.observe()
        for partition, state in states.items() if jump else ():
            if state.rebuilt is not None and not 0 < jump < DAY:
                self._stores.streams.mark_rebuilt(partition, state.rebuilt, END)
            self._stores.streams.wake(partition)
        return bool(jump)

    def _rebuild_publishers(self, partition: int) -> None:
        if clocks := self._publishers.load(partition):
            log.warning("Redis has lost partition %d: rebuilding it from the archive", partition)
            self._stores.streams.admit(partition, clocks)
        if any(partition == own[0] for own in shards.layout(self._stores.redis).values()):
            formats.check_redis(self._stores.redis)
            self._stores.erased_readers.publish()
        self._stores.streams.mark_rebuilt(partition, None, END)

    def _rebuild_readers(self, partition: int, state: Partition, now: int) -> None:
        """Newest first, so that those who are reading now come back first."""
        histories, position = self._stores.histories, 0
        found = self._stores.archive.before(list(state.clocks), state.rebuilt or 0, _REBUILD_BATCH)
        self._restore_views(partition, [each for each in found if each[1] > now - self._memory])
        has_room = histories.count(partition) < self._settings.readers_per_partition
        if len(found) == _REBUILD_BATCH and found[-1][1] > now - self._memory and has_room:
            position = found[-1][0]
        self._stores.streams.mark_rebuilt(partition, state.rebuilt, position)

    def _restore_views(self, partition: int, found: list[tuple[int, int, AnyMessage]]) -> None:
        """Each goes to the history that logins have since moved it to."""
        histories, logins = self._stores.histories, self._stores.archive.logins
        received, views = [], []
        for position, at, message in found:
            if isinstance(message, PageMessage):
                received.append(at)
                views.append((position, message))
        added = logins.reassign(views)
        histories.add(partition, zip(received, added, strict=True))
        # A login that was not archived yet came too early to move these views itself.
        Archiver(self._stores, lambda: [partition]).drain()
        for at, view, moved in zip(received, added, logins.reassign(views), strict=True):
            if view.reader != moved.reader:
                histories.remove(partition, view)
                histories.add(partition, [(at, moved)])
        # The archive still has the views of readers who are waiting to be erased.
        for publisher, ids in ErasureRequests(self._stores.mongo).readers().items():
            if restored := {view.reader or "" for view in added if view.publisher == publisher}:
                histories.clear(publisher, restored & logins.erased_with(ids, publisher))

    def _save_publishers(self, partition: int, clocks: Clocks) -> None:
        # Redis may have been wiped between the reading of its marks and of its clocks.
        streams = self._stores.streams
        if clocks != self._saved.get(partition) and streams.states([partition])[partition].rebuilt == 0:
            self._publishers.save(partition, clocks)
            self._saved[partition] = clocks

    def _evict_idle(self, partition: int, clocks: Clocks, now: int) -> bool:
        """Makes room for other publishers. One that returns is learned again from the archive."""
        if time.monotonic() < self._review_at.get(partition, 0):
            return False
        streams, is_full = self._stores.streams, len(clocks) >= self._settings.publishers_per_partition
        since = now - (DAY if is_full else IDLE_LIMIT)
        [waiting] = streams.next_after([(partition, streams.archived([partition])[0])])
        end = end_offsets(self._stores.redis, [partition])[partition]
        if waiting and waiting < position_at(end.time - 5 * SECOND):
            return False  # the archive cannot tell yet
        self._review_at[partition] = time.monotonic() + _REVIEW_SECONDS
        quiet = {id for id in clocks if self._stores.archive.last_received(id) < since}
        # Twice in a row, since a publisher's first message may be on its way to the archive.
        idle = quiet & self._quiet.get(partition, set()) - self._settings.publishers.keys() - self._registered
        self._quiet[partition] = quiet
        for publisher in idle:
            streams.dismiss(publisher)
        return bool(idle)

    def _expire(self, now: int) -> bool:
        archive, retention = self._stores.archive, self._settings.retention
        if time.monotonic() >= self._look_back_at:
            if self._settings.article_retention:
                before = now - self._settings.article_retention
                archive.expire_articles(self._last_position(before), before)
            if retention:
                for metrics in with_recounts(self._stores.mongo):
                    metrics.expire(now - retention)
            # A backlog or an import can add messages behind the point that has been reached.
            self._expired, self._look_back_at = 0, time.monotonic() + _LOOK_BACK_SECONDS
        if retention is None:
            return False
        end = self._last_position(now - retention)
        self._expired = archive.expire(min(self._expired, end), end, now - retention)
        return self._expired < end

    def _last_position(self, received: int) -> int:
        """The highest that a message received by this time can have."""
        ends = shards.gather(self._stores.redis, partial(end_offsets, self._stores.redis))
        latest = max((end.time for end in ends.values()), default=0)
        return END if latest > self._stores.registry.now() + clock.TOLERANCE else position_at(received)
