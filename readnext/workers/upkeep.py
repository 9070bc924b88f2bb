"""Keeps the stores within their bounds, and rebuilds a Redis that has lost its data."""

import time
from collections.abc import Callable, Collection

from readnext.durations import DAY, NEVER, SECOND
from readnext.process import log
from readnext.recommenders.catalogue import SHELF_LIFE
from readnext.recommenders.readers import MEMORY
from readnext.settings import Settings
from readnext.storage import formats
from readnext.storage.figures import Figures
from readnext.storage.publishers import Clocks, SavedPublishers
from readnext.storage.stores import Stores
from readnext.storage.streams import Partition, position_at

_REBUILD_BATCH = 5000
_TRIM_SECONDS = 3
_REVIEW_SECONDS = 600
_LOOK_BACK_SECONDS = 3600


class Upkeep:
    """Each step is short. It looks after the partitions that this worker archives."""

    def __init__(self, stores: Stores, settings: Settings, partitions: Callable[[], Collection[int]]) -> None:
        self._stores, self._settings, self._partitions = stores, settings, partitions
        self._publishers = SavedPublishers(stores.mongo)
        self._saved: dict[int, Clocks] = {}
        self._review_at: dict[int, float] = {}
        self._expired = 0
        """The position up to which messages past their retention have been deleted."""
        self._trim_at = self._look_back_at = 0.0
        self._quiet: dict[int, set[str]] = {}
        self._memory = min(MEMORY, settings.retention or NEVER)

    def step(self) -> bool:
        """True if there is more to do."""
        now, states = self._stores.roster.now(), self._stores.streams.partitions()
        has_more, is_trim_due = False, time.monotonic() >= self._trim_at
        for partition in self._partitions():
            state = states[partition]
            if state.rebuilt is None:
                self._rebuild_publishers(partition, now)
            elif state.rebuilt:
                self._rebuild_readers(partition, state, now)
            elif not self._dismiss_idle(partition, state.clocks, now):
                self._save_publishers(partition, state.clocks)
            has_more |= state.rebuilt != 0
            if is_trim_due and state.clocks:
                most = self._settings.readers_per_partition
                has_more |= self._stores.histories.trim(partition, most, now - self._memory)
            if is_trim_due and partition == 0:
                has_more |= self._expire(now)
        if is_trim_due and not has_more:
            self._trim_at = time.monotonic() + _TRIM_SECONDS
        return has_more

    def _rebuild_publishers(self, partition: int, now: int) -> None:
        if clocks := self._publishers.load(partition):
            log.warning("Redis has lost partition %d: rebuilding it from the archive", partition)
            self._stores.streams.admit(partition, clocks)
        if partition == 0:
            formats.check_redis(self._stores.redis)
            self._stores.forgotten.publish()
        self._stores.streams.mark_rebuilt(partition, None, position_at(now + 1))

    def _rebuild_readers(self, partition: int, state: Partition, now: int) -> None:
        """Newest first, so that those who are reading now come back first."""
        histories, position = self._stores.histories, 0
        found = self._stores.archive.before(list(state.clocks), state.rebuilt or 0, _REBUILD_BATCH)
        histories.add(partition, ((at, message) for _, at, message in found if at > now - self._memory))
        has_room = histories.count(partition) < self._settings.readers_per_partition
        if len(found) == _REBUILD_BATCH and found[-1][1] > now - self._memory and has_room:
            position = found[-1][0]
        self._stores.streams.mark_rebuilt(partition, state.rebuilt, position)

    def _save_publishers(self, partition: int, clocks: Clocks) -> None:
        # Redis may have been wiped between the reading of its marks and of its clocks.
        if clocks != self._saved.get(partition) and self._stores.streams.partitions()[partition].rebuilt == 0:
            self._publishers.save(partition, clocks)
            self._saved[partition] = clocks

    def _dismiss_idle(self, partition: int, clocks: Clocks, now: int) -> bool:
        """Makes room for other publishers. One that returns is learned again from the archive."""
        if time.monotonic() < self._review_at.get(partition, 0):
            return False
        streams, is_full = self._stores.streams, len(clocks) >= self._settings.publishers_per_partition
        since = now - (DAY if is_full else SHELF_LIFE)
        [waiting] = streams.next_after([(partition, streams.archived()[partition])])
        if waiting and waiting < position_at(now - 5 * SECOND):  # the archive cannot tell yet
            return False
        self._review_at[partition] = time.monotonic() + _REVIEW_SECONDS
        quiet = {id for id in clocks if self._stores.archive.last_received(id) < since}
        # Twice in a row, since a publisher's first message may be on its way to the archive.
        idle = quiet & self._quiet.get(partition, set()) - self._settings.publishers.keys()
        self._quiet[partition] = quiet
        for publisher in idle:
            streams.dismiss(publisher)
        return bool(idle)

    def _expire(self, now: int) -> bool:
        archive, retention = self._stores.archive, self._settings.retention
        if time.monotonic() >= self._look_back_at:
            if self._settings.article_retention:
                archive.expire_articles(position_at(now - self._settings.article_retention))
            if retention:
                Figures(self._stores.mongo).expire(now - retention)
            # A backlog or an import can add messages behind the point that has been reached.
            self._expired, self._look_back_at = 0, time.monotonic() + _LOOK_BACK_SECONDS
        if retention is None:
            return False
        end = position_at(now - retention)
        self._expired = archive.expire(self._expired, end)
        return self._expired < end
