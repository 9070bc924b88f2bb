"""The partitioned streams that every message and reply passes through: their entries and positions."""

from typing import Any, NamedTuple

import msgspec
from msgspec import Struct

from readnext import packing
from readnext.catalogue.entry import is_known_by_address
from readnext.catalogue.history import History
from readnext.feed.messages import AnyMessage, Article

REPLY = "reply"
"""The kind of our own replies; the other kinds are the feed's."""

_SEQUENCE_BITS = 20

END = 2**63 - 1
"""Above every position."""


class _Typed(Struct, array_like=True, gc=False):
    id: str
    received: int
    kind: str
    message: AnyMessage


class Delivery(_Typed):
    body: str = ""
    """The JSON as it came, unknown fields and all. It is last, so that only the archiver decodes it.

    The other workers fetch it all the same, which costs less than keeping it under a key of its own.
    """


class ReaderContext(NamedTuple):
    """What Redis adds to a request."""

    time: int
    history: History
    notes: dict[str, Any]


class RawEntry(Struct, gc=False):
    position: int
    """Orders a partition's entries for good: the time of the append in ms, then a sequence number."""
    stamp: int | bytes
    data: bytes

    def delivery(self) -> Delivery:
        """Raises one of `UNREADABLE` for an entry that no gateway of this version wrote."""
        delivery = decode_delivery(self.data)
        delivery.message.time = int(self.stamp)
        return delivery

    def message(self) -> AnyMessage:
        return self.identified()[1]

    def identified(self) -> tuple[str, AnyMessage]:
        """The delivery's id and message, without the cost of its body."""
        typed = _decode_typed(self.data)
        typed.message.time = int(self.stamp)
        return typed.id, with_source(typed.message, typed.kind)


def with_source(message: AnyMessage, kind: str) -> AnyMessage:
    """An article that was stored without its source gets it from the kind of its delivery."""
    if type(message) is Article and message.source == "orp":
        if kind == "import":
            message.source = "page" if is_known_by_address(message) and not message.created_at else "import"
        elif kind in ("api", "rss"):
            message.source = "api" if kind == "api" else "rss"
    return message


UNREADABLE = (msgspec.MsgspecError, ValueError, RecursionError)

encode = msgspec.msgpack.Encoder().encode
decode_delivery = msgspec.msgpack.Decoder(Delivery).decode
unpack_context = msgspec.msgpack.Decoder(ReaderContext, strict=False, ext_hook=packing.to_array).decode
"""Redis gives a history's times as text."""
_decode_typed = msgspec.msgpack.Decoder(_Typed).decode


def position_at(time: int) -> int:
    return time << _SEQUENCE_BITS


def time_at(position: int) -> int:
    return position >> _SEQUENCE_BITS


def position_of(id: bytes) -> int:
    time, _, sequence = id.partition(b"-")
    return int(time) << _SEQUENCE_BITS | int(sequence)


def entry_id(position: int) -> str:
    return f"{time_at(position)}-{position & (1 << _SEQUENCE_BITS) - 1}"
