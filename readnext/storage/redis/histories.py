"""Readers' records in Redis, off the gateways' path: their number, their rebuilding and their erasure."""

from collections.abc import Iterable
from typing import Any

from readnext.catalogue.history import MAX_HISTORY, MEMORY, History, with_view
from readnext.feed.messages import Message, PageMessage
from readnext.storage.connect import AsyncRedis, Redis, client_of
from readnext.storage.redis import keys, scripts
from readnext.storage.redis.clock import TOLERANCE
from readnext.storage.redis.streams import ReaderContext, encode, unpack_context

ERASING = b"_erasing"
"""A note that voids a reader's others, which workers may write again until they have forgotten the reader."""

_CHUNK = 5000
_READERS_AT_ONCE = 200  # a millisecond or two, for which Redis serves nobody else

_ADD = scripts.prepare("""
local most, memory, lead, histories = unpack(cmsgpack.unpack(ARGV[1]))
local now = redis.call('TIME')[1] * 1000
for number, history in ipairs(histories) do
  for article, time in pairs(history) do redis.call('ZADD', KEYS[number], 'GT', time, article) end
  -- What was read while the clock was ahead must not stay the latest.
  for _, article in ipairs(redis.call('ZRANGE', KEYS[number], now + lead, '+inf', 'BYSCORE')) do
    redis.call('ZADD', KEYS[number], now, article)
  end
  redis.call('ZREMRANGEBYRANK', KEYS[number], 0, -most - 1)
  redis.call('PEXPIRE', KEYS[number], memory)
end
""")

_CLEAR = scripts.prepare("""
for reader = 1, #KEYS, 2 do
  if redis.call('DEL', KEYS[reader], KEYS[reader + 1]) > 0 then
    redis.call('HSET', KEYS[reader + 1], ARGV[1], '')
    redis.call('PEXPIRE', KEYS[reader + 1], ARGV[2])
  end
end
""")

_READ = scripts.read("context", "read_readers")

Receipts = Iterable[tuple[int, Message]]
"""Messages, each after the time that it was received."""


async def read_contexts(
    redis: AsyncRedis, publisher: str, readers: list[str], time: int
) -> list[ReaderContext]:
    records = _records(publisher, readers)
    client = client_of(redis, keys.partition_of(publisher))
    reading: Any = client.eval(_READ, len(records), *records, time, MAX_HISTORY)
    return [*map(unpack_context, await reading)]


def read_context(redis: Redis, publisher: str, reader: str, time: int) -> ReaderContext:
    found: Any = redis.eval(_READ, 2, *_records(publisher, [reader]), time, MAX_HISTORY)
    return unpack_context(found[0])


def _records(publisher: str, readers: Iterable[str]) -> list[str]:
    names = keys.of_publisher(publisher)
    return [key for reader in readers for key in names.records(keys.reader(publisher, reader))]


class Histories:
    def __init__(self, redis: Redis) -> None:
        self._redis = redis

    def touch(self, partition: int, receipts: Receipts) -> None:
        """Notes who was active, so that `trim` knows who was not."""
        active = {
            keys.reader(message.publisher, message.reader): received
            for received, message in receipts
            if isinstance(message, PageMessage) and message.reader is not None
        }
        if active:
            self._redis.zadd(keys.OF[partition].readers, active, gt=True)

    def add(self, partition: int, receipts: Receipts) -> None:
        """Records views as a gateway would have. Their order does not matter."""
        receipts = list(receipts)
        self.touch(partition, receipts)
        histories: dict[str, History] = {}
        for _, view in receipts:
            if isinstance(view, PageMessage) and view.is_view and view.reader and view.article:
                name = keys.OF[partition].history(view.publisher, view.reader)
                histories[name] = with_view(histories.get(name, {}), view.article, view.time)
        names = list(histories)
        for start in range(0, len(names), _READERS_AT_ONCE):
            some = names[start : start + _READERS_AT_ONCE]
            packed = encode((MAX_HISTORY, MEMORY, TOLERANCE, [histories[name] for name in some]))
            self._redis.eval(_ADD, len(some), *some, packed)

    def remove(self, partition: int, view: PageMessage) -> None:
        """Takes back a view that `add` has recorded."""
        if view.is_view:
            self._redis.zrem(
                keys.OF[partition].history(view.publisher, view.reader or ""), view.article or ""
            )

    def clear(self, publisher: str, readers: Iterable[str]) -> None:
        """From now until `erase`, these readers' lists depend only on what they read from now on."""
        records = _records(publisher, readers)
        for start in range(0, len(records), 2 * _READERS_AT_ONCE):
            some = records[start : start + 2 * _READERS_AT_ONCE]
            self._redis.eval(_CLEAR, len(some), *some, ERASING, MEMORY)

    def count(self, partition: int) -> int:
        return int(self._redis.zcard(keys.OF[partition].readers))

    def trim(self, partition: int, most: int, idle_since: int) -> bool:
        """Drops some readers who are idle, or are the idlest of too many. True if more are to go."""
        index = keys.OF[partition].readers
        with self._redis.pipeline(transaction=False) as pipeline:
            pipeline.zcard(index)
            pipeline.zcount(index, 0, idle_since)
            count, idle = pipeline.execute()
        if (excess := max(count - most, idle)) > 0:
            idlest: Any = self._redis.zrange(index, 0, min(excess, _CHUNK) - 1)
            self.erase(partition, [reader.decode() for reader in idlest])
        return bool(excess > _CHUNK)

    def erase(self, partition: int, readers: list[str]) -> int:
        """Takes readers as `keys.reader` names them. Returns how many keys they had."""
        names = keys.OF[partition]
        erased = self._redis.delete(*(key for reader in readers for key in names.records(reader)))
        self._redis.zrem(names.readers, *readers)
        return int(erased)
