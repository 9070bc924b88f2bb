"""Reads one partition's published hashes: first whole, and then each change."""

import asyncio
from collections.abc import AsyncIterator, Collection
from typing import Any

import msgspec

from readnext.serving.state import PublisherState
from readnext.storage.connect import AsyncRedis, client_of
from readnext.storage.redis import keys
from readnext.storage.redis.lists import SCAN_COUNT, decode_owner, without_token
from readnext.storage.redis.state_parts import Packed, part_of

_TIMEOUT_SECONDS = 5

_decode_change = msgspec.msgpack.Decoder(tuple[str, str, dict[str, bytes]]).decode


class ChangeFeed:
    def __init__(self, redis: AsyncRedis, partition: int) -> None:
        self._redis, self._keys = client_of(redis, partition), keys.OF[partition]
        self.offset: Any = b"0-0"

    async def load(self) -> AsyncIterator[tuple[str, str, PublisherState]]:
        """Each publisher and owner, with a state that holds only that owner's part."""
        async with asyncio.timeout(_TIMEOUT_SECONDS):
            self.offset = await self._redis.hget(self._keys.marks, "changed") or b"0-0"
            owners: Any = await self._redis.zrange(self._keys.owners, 0, -1)
        for publisher, owner in map(decode_owner, owners):
            state, key, cursor = PublisherState(), self._keys.lists(publisher, owner), None
            while cursor != 0:
                async with asyncio.timeout(_TIMEOUT_SECONDS):
                    cursor, page = await self._redis.hscan(key, cursor or 0, count=SCAN_COUNT)
                part_of(owner).update(state, without_token(page))
            yield publisher, owner, state

    async def poll(self) -> list[tuple[str, str, Packed]] | None:
        """The next changes, each with its publisher and owner. None if some were missed: `load` again."""
        async with asyncio.timeout(_TIMEOUT_SECONDS):
            streams: Any = await self._redis.xread({self._keys.changes: self.offset}, count=16, block=2000)
            if not streams:  # a wiped Redis numbers its changes afresh, and lower if its clock was put back
                latest = await self._redis.hget(self._keys.marks, "changed") or self.offset
                return None if _order(latest) < _order(self.offset) else []
        changes: list[tuple[str, str, Packed]] = []
        for id, entry in streams[0][1]:
            if entry[b"previous"] != self.offset:
                return None
            changes.append(_decode_change(entry[b"news"]))
            self.offset = id
        return changes

    async def missing(self, owners: Collection[tuple[str, str]]) -> set[tuple[str, str]]:
        """Those of the publishers and owners whose hash is not in Redis."""
        async with asyncio.timeout(_TIMEOUT_SECONDS), self._redis.pipeline(transaction=False) as pipeline:
            for publisher, owner in owners:
                pipeline.hlen(self._keys.lists(publisher, owner))
            return {each for each, size in zip(owners, await pipeline.execute(), strict=True) if not size}

    async def is_wiped(self) -> bool:
        """Whether Redis has lost the partition, and no worker has yet begun to rebuild it."""
        async with asyncio.timeout(_TIMEOUT_SECONDS):
            return not await self._redis.hexists(self._keys.marks, "rebuilt")


def _order(entry_id: Any) -> list[int]:
    return [*map(int, entry_id.split(b"-"))]
