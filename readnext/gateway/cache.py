"""The gateway's copy of every publisher's state, kept equal to what Redis holds."""

import asyncio
import time

from readnext.gateway.local_model import LocalModels
from readnext.process import log
from readnext.serving.state import EMPTY, PublisherState
from readnext.storage.cluster import AsyncCluster
from readnext.storage.connect import OUTAGES, AsyncRedis
from readnext.storage.redis import keys
from readnext.storage.redis.replication import ChangeFeed
from readnext.storage.redis.state_parts import PLACEMENTS, PLAN, part_of

_Owners = set[tuple[str, str]]
"""Pairs of publisher and owner."""


class ModelCache:
    """What Redis lacks at two checks in a row is dropped. Meanwhile workers restore what was lost."""

    def __init__(self, redis: AsyncRedis, check_seconds: float = 60) -> None:
        self.states: dict[str, PublisherState] = {}
        self.local = LocalModels(self.states)
        self.loading = set(range(keys.PARTITIONS))
        self.offsets = [b""] * keys.PARTITIONS
        """By partition, the id of the last change applied."""
        self.is_loaded = asyncio.Event()
        """Set once it has every partition but those of a lost shard."""
        self._awaited = set(self.loading)
        self.has_new_plan = asyncio.Event()
        """Or new placements."""
        self._redis, self._check_seconds = redis, check_seconds

    def state_of(self, publisher: str) -> PublisherState:
        return self.states.get(publisher, EMPTY)

    def has_loaded(self, publisher: str) -> bool:
        """Until then, what its state lacks may still exist."""
        return not self.loading or keys.partition_of(publisher) not in self.loading

    async def run(self) -> None:
        await asyncio.gather(*map(self._replicate, range(keys.PARTITIONS)))

    async def _replicate(self, partition: int) -> None:
        feed, held = ChangeFeed(self._redis, partition), _Owners()
        while True:
            has_others = len(self.loading) < keys.PARTITIONS
            try:
                lost = set(held)
                async for publisher, owner, loaded in feed.load():
                    held.add((publisher, owner))
                    lost.discard((publisher, owner))
                    self._replace(publisher, owner, loaded)
                self.loading.discard(partition)
                self._stop_awaiting(partition)
                await self._follow(partition, feed, held, lost)
            except Exception as error:  # meanwhile the last lists go on serving
                if not isinstance(error, OUTAGES):
                    log.exception("cannot read the lists of partition %d", partition)
                elif has_others and isinstance(self._redis, AsyncCluster):
                    self._stop_awaiting(partition)
                await asyncio.sleep(0.25)

    def _stop_awaiting(self, partition: int) -> None:
        self._awaited.discard(partition)
        if not self._awaited:
            self.is_loaded.set()

    async def _follow(self, partition: int, feed: ChangeFeed, held: _Owners, lost: _Owners) -> None:
        """Returns when the partition must be loaded again. `lost` is what the last load did not find."""
        missed_before, checked_at = _Owners(), time.monotonic()
        self.offsets[partition] = feed.offset
        while (changes := await feed.poll()) is not None:
            for publisher, owner, packed in changes:
                held.add((publisher, owner))
                part_of(owner).update(self._to_change(publisher, owner), packed)
            self.offsets[partition] = feed.offset
            if not held or time.monotonic() - checked_at < self._check_seconds:
                continue
            missing, checked_at = await feed.missing(held), time.monotonic()
            if lost - missing:  # it is back, but what was deleted meanwhile came as no change
                return
            if await feed.is_wiped():
                missing.clear()
            gone, missed_before = missed_before & missing, missing
            held -= gone
            lost -= gone
            for publisher, owner in gone:
                self._replace(publisher, owner, PublisherState())

    def _replace(self, publisher: str, owner: str, source: PublisherState) -> None:
        part_of(owner).replace(state := self._to_change(publisher, owner), source)
        if state == EMPTY:
            del self.states[publisher]

    def _to_change(self, publisher: str, owner: str) -> PublisherState:
        if owner in (PLAN.owner, PLACEMENTS.owner):
            self.has_new_plan.set()
        if publisher not in self.states:
            self.states[publisher] = PublisherState()
        return self.states[publisher]
