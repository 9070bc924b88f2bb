"""Where each stream ends now, and the time by the clock that numbers its entries."""

from collections.abc import Collection
from typing import NamedTuple

from readnext.storage import keys
from readnext.storage.connect import Redis
from readnext.storage.streams import position_at

_HEAD = """#!lua flags=no-writes
local clock, last = redis.call('TIME'), redis.call('XREVRANGE', KEYS[1], '+', '-', 'COUNT', 1)[1]
local id = last and last[1] or redis.call('HGET', KEYS[2], 'floor') or '0-0'
return {clock[1] * 1000 + math.floor(clock[2] / 1000), id:match('(%d+)-(%d+)')}
"""


class Head(NamedTuple):
    position: int
    time: int
    """Whatever follows the position is appended at this time or later."""


def heads(redis: Redis, partitions: Collection[int]) -> dict[int, Head]:
    with redis.pipeline(transaction=False) as pipeline:
        for partition in partitions:
            names = keys.OF[partition]
            pipeline.execute_command("EVAL", _HEAD, 2, names.stream, names.marks)  # type: ignore[no-untyped-call]
        found = pipeline.execute()
    return {
        partition: Head(position_at(int(appended)) + int(sequence), time)
        for partition, (time, appended, sequence) in zip(partitions, found, strict=True)
    }
