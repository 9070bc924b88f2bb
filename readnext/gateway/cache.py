"""The gateway's copy of every publisher's state, kept equal to what Redis holds."""

import asyncio
import time

from readnext.process import log
from readnext.serving.state import EMPTY, PublisherState
from readnext.storage.connect import OUTAGES, AsyncRedis
from readnext.storage.redis import keys
from readnext.storage.redis.replication import ChangeFeed
from readnext.storage.redis.state_parts import PLAN, StatePart, part_of


class ModelCache:
    """What Redis lacks at two checks in a row is dropped. Meanwhile workers restore what was lost."""

    def __init__(self, redis: AsyncRedis, check_seconds: float = 60) -> None:
        self.states: dict[str, PublisherState] = {}
        self.loading = set(range(keys.PARTITIONS))
        self.is_loaded = asyncio.Event()
        self.has_new_plan = asyncio.Event()
        self._redis, self._check_seconds = redis, check_seconds

    def state_of(self, publisher: str) -> PublisherState:
        return self.states.get(publisher, EMPTY)

    async def run(self) -> None:
        await asyncio.gather(*map(self._replicate, range(keys.PARTITIONS)))

    async def _replicate(self, partition: int) -> None:
        feed, held = ChangeFeed(self._redis, partition), set[tuple[str, str]]()
        while True:
            try:
                async for publisher, owner, loaded in feed.load():
                    held.add((publisher, owner))
                    self._replace(publisher, owner, loaded)
                self.loading.discard(partition)
                if not self.loading:
                    self.is_loaded.set()
                await self._follow(feed, held)
            except Exception as error:  # meanwhile the last lists go on serving
                if not isinstance(error, OUTAGES):
                    log.exception("cannot read the lists of partition %d", partition)
                await asyncio.sleep(0.25)

    async def _follow(self, feed: ChangeFeed, held: set[tuple[str, str]]) -> None:
        missing, checked_at = set[tuple[str, str]](), time.monotonic()
        while (changes := await feed.poll()) is not None:
            for publisher, owner, packed in changes:
                held.add((publisher, owner))
                self._changing(publisher, owner).update(self.states[publisher], packed)
            if held and time.monotonic() - checked_at >= self._check_seconds:
                before, missing, checked_at = missing, await feed.missing(held), time.monotonic()
                for publisher, owner in before & missing:
                    held.remove((publisher, owner))
                    self._replace(publisher, owner, PublisherState())

    def _replace(self, publisher: str, owner: str, source: PublisherState) -> None:
        self._changing(publisher, owner).replace(self.states[publisher], source)
        if self.states[publisher] == EMPTY:
            del self.states[publisher]

    def _changing(self, publisher: str, owner: str) -> StatePart:
        """Prepares for a change to the owner's part, and returns that part."""
        if publisher not in self.states:
            self.states[publisher] = PublisherState()
        if (part := part_of(owner)) is PLAN:
            self.has_new_plan.set()
        return part
