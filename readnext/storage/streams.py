"""The partitioned streams that every message and reply passes through."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import msgspec
from msgspec import Struct

from readnext.feed.messages import AnyMessage
from readnext.recommenders import packing
from readnext.recommenders.readers import History
from readnext.storage import keys
from readnext.storage.connect import Redis

REPLY = "reply"
"""The kind of our own replies; the other kinds are the feed's."""

_MAX_RECENT = 20_000
_SEQUENCE_BITS = 20

_TRIM = """
local floor = redis.call('HGET', KEYS[2], 'floor')
if floor and tonumber(floor:match('%d+')) < tonumber(ARGV[1]) then
  redis.call('XTRIM', KEYS[1], 'MINID', ARGV[1] .. '-1')
  redis.call('HSET', KEYS[2], 'floor', ARGV[1] .. '-0')
end
"""


class Delivery(Struct, array_like=True, gc=False):
    id: str
    received: int
    kind: str
    message: AnyMessage
    body: str = ""
    """The JSON as it came, unknown fields and all."""


class Known(NamedTuple):
    """What Redis adds to a request."""

    time: int
    history: History
    notes: dict[str, Any]


class RawEntry(NamedTuple):
    position: int
    """Orders a partition's entries for good: the time of the append in ms, then a sequence number."""
    stamp: int
    data: bytes

    def delivery(self) -> Delivery:
        delivery = decode_delivery(self.data)
        delivery.message.time = self.stamp
        return delivery


encode = msgspec.msgpack.Encoder().encode
decode_delivery = msgspec.msgpack.Decoder(Delivery).decode


def position_at(time: int) -> int:
    return time << _SEQUENCE_BITS


def time_at(position: int) -> int:
    return position >> _SEQUENCE_BITS


def _position(entry_id: bytes) -> int:
    time, _, sequence = entry_id.partition(b"-")
    return int(time) << _SEQUENCE_BITS | int(sequence)


def _entry_id(position: int) -> str:
    return f"{time_at(position)}-{position & (1 << _SEQUENCE_BITS) - 1}"


def unpack_notes(fields: list[bytes]) -> dict[str, Any]:
    return {fields[at].decode(): packing.unpack_list(fields[at + 1]) for at in range(0, len(fields), 2)}


class Streams:
    """A worker's side."""

    def __init__(self, redis: Redis) -> None:
        self._redis = redis
        self._trim = redis.register_script(_TRIM)

    def read(self, partition: int, after: int, count: int) -> tuple[int | None, list[RawEntry]]:
        """The stream's floor, if it has begun, and its next entries. Some are missing if floor > after."""
        names = keys.OF[partition]
        # The floor is read second: it only rises, so a trim in between cannot hide a gap.
        with self._redis.pipeline(transaction=False) as pipeline:
            pipeline.xrange(names.stream, _entry_id(after + 1), count=count)
            pipeline.hget(names.marks, "floor")
            entries, floor = pipeline.execute()
        raw = [RawEntry(_position(id), int(fields[b"t"]), fields[b"d"]) for id, fields in entries]
        return floor and _position(floor), raw

    def clocks(self) -> dict[str, int | None]:
        """Every publisher heard from, with its clock's distance from the wall clock if it has one."""
        with self._redis.pipeline(transaction=False) as pipeline:
            for names in keys.OF:
                pipeline.hgetall(names.clocks)
            found = pipeline.execute()
        return {id.decode(): int(at) if at else None for clocks in found for id, at in clocks.items() if id}

    def archived(self) -> list[int]:
        """For each partition, the position up to which the archive has it."""
        with self._redis.pipeline(transaction=False) as pipeline:
            for names in keys.OF:
                pipeline.hget(names.marks, "archived")
            return [int(mark or 0) for mark in pipeline.execute()]

    def next_after(self, positions: Sequence[tuple[int, int]]) -> list[int | None]:
        """For each partition and position, the position of the entry that follows, if one does."""
        with self._redis.pipeline(transaction=False) as pipeline:
            for partition, after in positions:
                pipeline.xrange(keys.OF[partition].stream, _entry_id(after + 1), count=1)
            return [_position(found[0][0]) if found else None for found in pipeline.execute()]

    def mark_archived(self, partition: int, position: int) -> None:
        self._redis.hset(keys.OF[partition].marks, "archived", position)

    def trim(self, partition: int, before: int) -> None:
        """Drops the entries appended before a time. They must all be archived."""
        self._trim([keys.OF[partition].stream, keys.OF[partition].marks], [before - 1])
