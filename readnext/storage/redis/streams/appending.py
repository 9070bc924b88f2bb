"""A gateway's side of the streams: one script stamps, appends and looks up the readers of a batch."""

import sys
import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from readnext.catalogue.history import MAX_HISTORY, MEMORY
from readnext.feed import stamps
from readnext.feed.messages import Article, Login, PageMessage, Reply, Request
from readnext.storage.connect import AsyncRedis, Redis
from readnext.storage.redis import keys, scripts
from readnext.storage.redis.streams import Delivery, encode, position_of

_MAX_RECENT = 20_000
_ARCHIVE_SECONDS = 5
_STAMPS = stamps.MAX_LEAD, stamps.MAX_DELAY, stamps.REPLAY_BALANCE, stamps.LIVE_BALANCE
SCRIPT = scripts.read("append")
_LOCATE = scripts.read("locate")


@dataclass
class Admission:
    """Which publishers get a clock, readers and jobs. The messages of any other are only archived."""

    per_partition: int = sys.maxsize
    remembered: Mapping[str, int | str] = field(default_factory=dict)
    """Admitted whatever the limit, each with the clock to give it if Redis has none, or with ""."""


_EVERYONE = Admission()


async def append(
    redis: AsyncRedis, partition: int, deliveries: Sequence[Delivery], admission: Admission = _EVERYONE
) -> None:
    """Appending a delivery again does nothing."""
    await redis.eval(SCRIPT, *arguments(partition, deliveries, admission))


def append_blocking(
    redis: Redis, partition: int, deliveries: Sequence[Delivery], admission: Admission = _EVERYONE
) -> None:
    redis.eval(SCRIPT, *arguments(partition, deliveries, admission))


class Location(NamedTuple):
    position: int
    """0 if Redis does not know the delivery."""
    is_archived: bool


async def locate(redis: AsyncRedis, partition: int, ids: Sequence[str]) -> list[Location]:
    """Where these deliveries of articles are in the stream."""
    names = keys.OF[partition]
    return _locations(await redis.eval(_LOCATE, 2, names.marks, names.article_entries, *ids))


def last_article(redis: Redis, partition: int) -> int:
    """The position of the latest article appended, or 0."""
    names = keys.OF[partition]
    id: Any = redis.lindex(names.article_order, -1)
    entry: Any = id and redis.hget(names.article_entries, id)
    return position_of(entry) if entry else 0


def append_and_await_archive(redis: Redis, partition: int, deliveries: Sequence[Delivery]) -> None:
    """For articles. Raises TimeoutError unless the archive has them all within a few seconds.

    They may then still reach it. Calling again with the same ids appends only those that Redis has lost.
    """
    names, give_up = keys.OF[partition], time.monotonic() + _ARCHIVE_SECONDS
    while deliveries:
        ids = (delivery.id for delivery in deliveries)
        found = _locations(redis.eval(_LOCATE, 2, names.marks, names.article_entries, *ids))
        pairs = list(zip(deliveries, found, strict=True))
        if lost := [delivery for delivery, location in pairs if not location.position]:
            append_blocking(redis, partition, lost)
        if deliveries := [delivery for delivery, location in pairs if not location.is_archived]:
            if time.monotonic() > give_up:
                raise TimeoutError(f"the archive has not taken the articles in {_ARCHIVE_SECONDS} s")
            time.sleep(0.05)


def _locations(reply: Any) -> list[Location]:
    archived, positions = int(reply[0] or 0), (position_of(entry) if entry else 0 for entry in reply[1:])
    return [Location(position, 0 < position <= archived) for position in positions]


def arguments(partition: int, deliveries: Sequence[Delivery], admission: Admission) -> list[Any]:
    names, remembered = keys.OF[partition], admission.remembered
    touched = [names.stream, names.marks, names.clocks, names.recent]
    touched += names.article_entries, names.article_order, names.turned_away
    metadata = []
    for delivery in deliveries:
        message = delivery.message
        reader, anonymous, viewed, is_request = 0, 0, None, type(message) is Request
        if type(message) is Login and message.reader and message.merges:
            touched += (names.history(message.publisher, id) for id in (message.reader, message.anonymous))
            reader, anonymous = len(touched) - 1, len(touched)
        elif isinstance(message, PageMessage):
            viewed = message.article if message.is_view else None
            if message.reader is not None and (viewed or is_request):
                touched.append(names.history(message.publisher, message.reader))
                reader = len(touched)
                if is_request:
                    touched.append(names.notes(message.publisher, message.reader))
        sets_clock = type(message) is not Reply
        # False for None, since a nil would end Lua's list.
        metadata.append(
            (
                delivery.id,
                message.publisher,
                remembered.get(message.publisher, False),
                message.time,
                delivery.received,
                sets_clock,
                reader,
                viewed or False,
                is_request,
                type(message) is Article,
                anonymous or False,
            )
        )
    batch = encode((_MAX_RECENT, MAX_HISTORY, MEMORY, admission.per_partition, _STAMPS, metadata))
    return [len(touched), *touched, batch, *map(encode, deliveries)]
