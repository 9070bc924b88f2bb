"""Keeps a spool small and quick to check while a shard of a Redis Cluster is lost."""

import os
import time
from collections.abc import Collection
from pathlib import Path

from readnext.gateway.ingest.spool import Spool, age_of, is_own_file
from readnext.storage.connect import Redis
from readnext.storage.redis import keys, shards


class LostShards:
    """A file would otherwise keep every publisher's messages for as long as it has one for a lost shard."""

    def __init__(self, redis: Redis, spool: Spool) -> None:
        self._redis, self._spool, self._writer = redis, spool, Spool(spool.folder)
        self._lost_at: dict[int, float] = {}
        self._parked: set[str] = set()

    def is_parked(self, path: Path) -> bool:
        """If so, it is on disk, and nothing can be done for it until a shard returns."""
        return path.stem in self._parked

    def look(self) -> None:
        """Lets go of the parked files if a shard has returned."""
        if self._lost_at and (back := self._lost_at.keys() & shards.reachable(self._redis)):
            self._lost_at = {
                partition: at for partition, at in self._lost_at.items() if partition not in back
            }
            self._writer.seal()
            self._parked.clear()

    def park(self, path: Path, lost: Collection[int]) -> bool:
        """For a file that is archived but for these partitions. True if those have moved to another file."""
        since = max(self._lost_at.setdefault(partition, time.monotonic()) for partition in lost)
        # The shard may have taken some of an older file's, and only that file's receipt would tell.
        if not is_own_file(path) or age_of(path) > time.monotonic() - since:
            self._spool.sync(path)
            self._parked.add(path.stem)
            return False
        if (appends := self._spool.read(path)) is None:
            return False
        if left := [a.delivery for a in appends if keys.partition_of(a.delivery.message.publisher) in lost]:
            moved, descriptor = self._writer.add_synced(left)
            os.close(descriptor)
            self._parked.add(moved[0].receipt)
        return True
