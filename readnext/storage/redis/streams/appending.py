"""A gateway's side of the streams: one script stamps, appends and looks up the readers of a batch."""

import asyncio
import sys
import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from hashlib import sha1
from typing import Any, NamedTuple

import hiredis
import msgspec
from redis.asyncio.connection import AbstractConnection

from readnext.catalogue.history import MAX_HISTORY, MEMORY
from readnext.feed import stamps
from readnext.feed.messages import Article, PageMessage, Reply, Request
from readnext.storage.connect import AsyncRedis, Redis
from readnext.storage.redis import keys, scripts
from readnext.storage.redis.streams import Delivery, ReaderContext, encode, position_of, unpack_notes

_MAX_RECENT = 20_000
_ARCHIVE_SECONDS = 5
_STAMPS = stamps.MAX_LEAD, stamps.MAX_DELAY, stamps.REPLAY_BALANCE, stamps.LIVE_BALANCE
_SCRIPT = scripts.read("append")
_LOCATE = scripts.read("locate")
_DIGEST = sha1(_SCRIPT.encode(), usedforsecurity=False).hexdigest()

Outcome = list[ReaderContext] | Exception
"""What is known for each request of a batch, or why the batch may not have been appended."""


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
    await redis.eval(_SCRIPT, *_arguments(partition, deliveries, admission))


def append_blocking(
    redis: Redis, partition: int, deliveries: Sequence[Delivery], admission: Admission = _EVERYONE
) -> None:
    redis.eval(_SCRIPT, *_arguments(partition, deliveries, admission))


class AppendResult(NamedTuple):
    position: int
    """0 if Redis does not know the delivery."""
    is_archived: bool


async def locate(redis: AsyncRedis, partition: int, ids: Sequence[str]) -> list[AppendResult]:
    """Where these deliveries of articles are in the stream."""
    names = keys.OF[partition]
    return _placements(await redis.eval(_LOCATE, 2, names.marks, names.article_entries, *ids))


def append_and_await_archive(redis: Redis, partition: int, deliveries: Sequence[Delivery]) -> None:
    """For articles. Raises TimeoutError unless the archive has them all within a few seconds.

    They may then still reach it. Calling again with the same ids appends only those that Redis has lost.
    """
    names, give_up = keys.OF[partition], time.monotonic() + _ARCHIVE_SECONDS
    while deliveries:
        ids = (delivery.id for delivery in deliveries)
        found = _placements(redis.eval(_LOCATE, 2, names.marks, names.article_entries, *ids))
        pairs = list(zip(deliveries, found, strict=True))
        if lost := [delivery for delivery, placement in pairs if not placement.position]:
            append_blocking(redis, partition, lost)
        if deliveries := [delivery for delivery, placement in pairs if not placement.is_archived]:
            if time.monotonic() > give_up:
                raise TimeoutError(f"the archive has not taken the articles in {_ARCHIVE_SECONDS} s")
            time.sleep(0.05)


def _placements(reply: Any) -> list[AppendResult]:
    archived, positions = int(reply[0] or 0), (position_of(entry) if entry else 0 for entry in reply[1:])
    return [AppendResult(position, 0 < position <= archived) for position in positions]


class AppendConnection(asyncio.Protocol):
    """Appends over a connection that redis-py has opened, but without its tasks, locks and hooks.

    With few messages in a batch, those cost more than all the rest of a gateway's work. A pipe carries one
    round of batches at a time and handles no fault: after one, close it and fall back on `append`.
    """

    def __init__(self, connection: AbstractConnection, admission: Admission) -> None:
        self._admission = admission
        self._connection = connection  # or collecting it would close the socket
        self._transport: Any = connection._writer.transport  # type: ignore[union-attr]
        self._transport.set_protocol(self)
        self._reader = hiredis.Reader()
        self._on_done: Callable[[list[Outcome]], None] | None = None
        self._outcomes: list[Outcome] = []
        self._expected = 0

    @classmethod
    async def open(cls, connection: AbstractConnection, admission: Admission) -> "AppendConnection":
        try:
            await connection.connect()  # type: ignore[no-untyped-call]
            await connection.send_command("SCRIPT", "LOAD", _SCRIPT)
            await connection.read_response()
        except BaseException:
            await connection.disconnect(nowait=True)
            raise
        return cls(connection, admission)

    @property
    def is_open(self) -> bool:
        return not self._transport.is_closing()

    def send(
        self, batches: Mapping[int, Sequence[Delivery]], on_done: Callable[[list[Outcome]], None]
    ) -> None:
        """`on_done` gets an outcome for each partition's batch, in order."""
        self._on_done, self._outcomes, self._expected = on_done, [], len(batches)
        commands: list[Any] = [
            ("EVALSHA", _DIGEST, *_arguments(*batch, self._admission)) for batch in batches.items()
        ]
        self._transport.write(b"".join(map(hiredis.pack_command, commands)))

    def close(self, reason: Exception) -> None:
        self._transport.abort()
        self._connection._close()  # type: ignore[no-untyped-call]
        self._outcomes += [reason] * (self._expected - len(self._outcomes))
        self._report()

    def data_received(self, data: bytes) -> None:
        self._reader.feed(data)
        while (reply := self._reader.gets()) is not False:
            self._outcomes.append(
                reply if isinstance(reply, Exception) else [_known(*each) for each in reply]
            )
        if len(self._outcomes) == self._expected:
            self._report()

    def connection_lost(self, exc: Exception | None) -> None:
        self.close(exc or ConnectionError("the connection was closed"))

    def _report(self) -> None:
        on_done, self._on_done = self._on_done, None
        if on_done:
            on_done(self._outcomes)


def _arguments(partition: int, deliveries: Sequence[Delivery], admission: Admission) -> list[Any]:
    names, remembered = keys.OF[partition], admission.remembered
    touched = [names.stream, names.marks, names.clocks, names.recent]
    touched += names.article_entries, names.article_order, names.turned_away
    particulars = []
    for delivery in deliveries:
        message = delivery.message
        reader, viewed, asks = 0, None, type(message) is Request
        if isinstance(message, PageMessage):
            viewed = message.article if message.is_view else None
            if message.reader is not None and (viewed or asks):
                touched.append(names.history(message.publisher, message.reader))
                reader = len(touched)
                if asks:
                    touched.append(names.notes(message.publisher, message.reader))
        sets_clock = type(message) is not Reply
        # False for None, since a nil would end Lua's list.
        particulars.append(
            (
                delivery.id,
                message.publisher,
                remembered.get(message.publisher, False),
                message.time,
                delivery.received,
                sets_clock,
                reader,
                viewed or False,
                asks,
                type(message) is Article,
            )
        )
    batch = encode((_MAX_RECENT, MAX_HISTORY, MEMORY, admission.per_partition, _STAMPS, particulars))
    return [len(touched), *touched, batch, *map(encode, deliveries)]


def _known(stamp: int, history: bytes, notes: list[bytes]) -> ReaderContext:
    pairs = iter(msgspec.msgpack.decode(history))
    return ReaderContext(stamp, dict(zip(pairs, pairs, strict=True)), unpack_notes(notes) if notes else {})
