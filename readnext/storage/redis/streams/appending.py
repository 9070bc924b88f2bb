"""A gateway's side of the streams: one script stamps, appends and looks up the readers of a batch."""

import sys
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from msgspec import Struct

from readnext.catalogue.history import MAX_HISTORY, MEMORY
from readnext.durations import DAY
from readnext.feed import stamps
from readnext.feed.messages import Article, Login, PageMessage, Reply, Request
from readnext.storage.connect import Redis
from readnext.storage.redis import keys, scripts
from readnext.storage.redis.streams import Delivery, encode, position_of

_MAX_RECENT = 20_000
_AT_ONCE = 200  # a few milliseconds, for which Redis serves nobody else
_RECEIPT_LIFETIME = 7 * DAY
_STAMPS = stamps.MAX_LEAD, stamps.MAX_DELAY, stamps.REPLAY_BALANCE, stamps.LIVE_BALANCE
SCRIPT = scripts.read("context", "append")


@dataclass
class Admission:
    """Which publishers get a clock, readers and jobs. The messages of any other are only archived."""

    per_partition: int = sys.maxsize
    remembered: Mapping[str, int | str] = field(default_factory=dict)
    """Admitted whatever the limit, each with the clock to give it if Redis has none, or with ""."""


_EVERYONE = Admission()


class Append(Struct, gc=False):
    delivery: Delivery
    data: bytes
    """The delivery, encoded."""
    receipt: str = ""
    """The name of the receipt that is to have its number, if any."""
    number: int = 0


def append(redis: Redis, partition: int, appends: Sequence[Append], admission: Admission = _EVERYONE) -> None:
    """Appending a recent delivery again does nothing."""
    for start in range(0, len(appends), _AT_ONCE):
        redis.eval(SCRIPT, *arguments(partition, appends[start : start + _AT_ONCE], admission))


def append_blocking(
    redis: Redis, partition: int, deliveries: Sequence[Delivery], admission: Admission = _EVERYONE
) -> None:
    """Without a receipt."""
    append(redis, partition, [Append(each, encode(each)) for each in deliveries], admission)


def last_article(redis: Redis, partition: int) -> int:
    """The position of the latest article appended, or a later one if the stream has been renumbered, or 0."""
    found: Any = redis.hmget(keys.OF[partition].marks, ["article", "shifted"])
    return max(position_of(entry or b"0-0") for entry in found)


def arguments(partition: int, appends: Sequence[Append], admission: Admission) -> list[Any]:
    names, remembered = keys.OF[partition], admission.remembered
    touched = [names.stream, names.marks, names.clocks, names.recent, names.turned_away]
    ids, metadata, numbers = [], list[Any](), defaultdict[str, list[int]](list)
    for each in appends:
        delivery = each.delivery
        message = delivery.message
        numbers[each.receipt].append(each.number)
        viewed: str | bool = False  # not None, since a nil would end Lua's list
        reader = anonymous = 0
        kind, publisher = type(message), message.publisher
        if isinstance(message, PageMessage) and kind is not Reply:
            viewed = (message.is_view and message.article) or False
            if type(message) is Login and message.reader and message.merges:
                touched += (names.history(publisher, id) for id in (message.reader, message.anonymous))
                reader, anonymous = len(touched) - 1, len(touched)
            elif message.reader is not None and (viewed or kind is Request):
                touched.append(names.history(publisher, message.reader))
                reader = len(touched)
                if kind is Request:
                    touched.append(names.notes(publisher, message.reader))
        ids.append(delivery.id)
        metadata += (
            publisher,
            remembered.get(publisher, False),
            message.time,
            delivery.received,
            kind is not Reply,
            reader,
            viewed,
            kind is Request,
            kind is Article,
            anonymous or False,
        )
    numbers.pop("", None)
    touched += map(names.receipt, numbers)
    limits = _MAX_RECENT, MAX_HISTORY, MEMORY, admission.per_partition, _RECEIPT_LIFETIME
    added = [(" %d" * len(own)) % tuple(own) for own in numbers.values()]
    batch = encode((*limits, _STAMPS, ids, metadata, added))
    return [len(touched), *touched, batch, *[each.data for each in appends]]
