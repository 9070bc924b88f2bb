"""Receipts, by which a sender learns that the archive has its deliveries, or that Redis has lost them.

The append script adds a batch's numbers to the sender's receipt, and then the id of the stream's last entry.
Redis only ever loses its latest writes, so the stream has had every delivery that a receipt still names.
"""

import time
from collections.abc import Collection, Sequence
from secrets import token_hex
from typing import NamedTuple

from readnext.storage.connect import Redis
from readnext.storage.redis import keys
from readnext.storage.redis.streams import Delivery, appending, encode, position_of
from readnext.storage.redis.streams.appending import Append

_ARCHIVE_SECONDS = 5

Name = tuple[int, str]
"""A partition, and the sender's own name for a receipt in it."""


class Receipt(NamedTuple):
    text: bytes
    is_archived: bool
    """Whether the archive has all the deliveries that it names."""

    def numbers(self) -> set[int]:
        """Of the deliveries that have been appended."""
        return set(map(int, filter(bytes.isdigit, self.text.split())))


def read(redis: Redis, names: Collection[Name]) -> dict[Name, Receipt]:
    partitions = list({partition for partition, _ in names})
    with redis.pipeline(transaction=False) as pipeline:
        for partition in partitions:
            pipeline.hmget(keys.OF[partition].marks, ["archived", "shifted"])
        for partition, name in names:
            pipeline.get(keys.OF[partition].receipt(name))
        found = pipeline.execute()
    # A receipt may name an entry as it was before the stream was renumbered.
    archived = {
        partition: int(mark) if mark and int(mark) >= position_of(shifted or b"0-0") else 0
        for partition, (mark, shifted) in zip(partitions, found, strict=False)
    }
    receipts = {}
    for (partition, name), text in zip(names, found[len(partitions) :], strict=True):
        last = position_of(text.rpartition(b" ")[2]) if text else 0
        receipts[partition, name] = Receipt(text or b"", last <= archived[partition])
    return receipts


def discard(redis: Redis, names: Collection[Name]) -> None:
    with redis.pipeline(transaction=False) as pipeline:
        for partition, name in names:
            pipeline.delete(keys.OF[partition].receipt(name))
        pipeline.execute()


def append_and_await_archive(redis: Redis, partition: int, deliveries: Sequence[Delivery]) -> None:
    """For a sender without a spool. Raises TimeoutError unless the archive has them within a few seconds.

    They may then still reach it.
    """
    name, give_up = (partition, token_hex(8)), time.monotonic() + _ARCHIVE_SECONDS
    appends = [Append(each, encode(each), name[1], number) for number, each in enumerate(deliveries)]
    try:
        while time.monotonic() < give_up:
            receipt = read(redis, [name])[name]
            appended = receipt.numbers()
            if lost := [each for each in appends if each.number not in appended]:
                appending.append(redis, partition, lost)
            elif receipt.is_archived:
                return
            time.sleep(0.05)
    finally:
        discard(redis, [name])
    raise TimeoutError(f"the archive has not taken the articles in {_ARCHIVE_SECONDS} s")
