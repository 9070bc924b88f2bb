"""Where each stream ends now, and the time by the clock that numbers its entries."""

from collections.abc import Collection
from typing import NamedTuple

from readnext.storage.connect import Redis
from readnext.storage.redis import keys, scripts
from readnext.storage.redis.streams import position_at

_END_OFFSET = scripts.read("end_offset")
_SHIFT = scripts.read("shift")


class EndOffset(NamedTuple):
    position: int
    time: int
    """Whatever follows the position is appended at this time or later.

    It is Redis's clock, or ahead of it if that clock has been put back. Compare positions only with this.
    """


def end_offsets(redis: Redis, partitions: Collection[int] = range(keys.PARTITIONS)) -> dict[int, EndOffset]:
    with redis.pipeline(transaction=False) as pipeline:
        for partition in partitions:
            names = keys.OF[partition]
            pipeline.execute_command("EVAL", _END_OFFSET, 2, names.stream, names.marks)  # type: ignore[no-untyped-call]
        found = pipeline.execute()
    return {
        partition: EndOffset(position_at(int(appended)) + int(sequence), time)
        for partition, (time, appended, sequence) in zip(partitions, found, strict=True)
    }


def begin_at(redis: Redis, partition: int, time: int) -> None:
    """Renumbers a new stream so that it begins no earlier than this."""
    names = keys.OF[partition]
    redis.eval(_SHIFT, 2, names.stream, names.marks, time)
