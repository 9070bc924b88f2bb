"""A gateway's side of the streams: one script stamps, appends and looks up the readers of a batch."""

import asyncio
import sys
import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from hashlib import sha1
from importlib.resources import files
from typing import Any

import hiredis
import msgspec
from redis.asyncio.connection import AbstractConnection

from readnext.feed.messages import PageMessage, Reply, Request
from readnext.recommenders.readers import MAX_HISTORY, MEMORY
from readnext.storage import keys
from readnext.storage.connect import AsyncRedis, Redis
from readnext.storage.streams import Delivery, Known, encode, unpack_notes

_MAX_RECENT = 20_000
_SCRIPT = files(__package__).joinpath("append.lua").read_text()
_DIGEST = sha1(_SCRIPT.encode(), usedforsecurity=False).hexdigest()

Outcome = list[Known] | Exception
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


class Pipe(asyncio.Protocol):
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
    async def open(cls, connection: AbstractConnection, admission: Admission) -> "Pipe":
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
    particulars = []
    for delivery in deliveries:
        message = delivery.message
        reader, viewed, asks = 0, None, type(message) is Request
        if isinstance(message, PageMessage) and message.reader is not None:
            viewed = message.article if message.is_view else None
            if viewed or asks:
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
            )
        )
    now = time.time_ns() // 1_000_000
    batch = encode((_MAX_RECENT, MAX_HISTORY, MEMORY, admission.per_partition, now, particulars))
    return [len(touched), *touched, batch, *map(encode, deliveries)]


def _known(stamp: int, history: bytes, notes: list[bytes]) -> Known:
    pairs = iter(msgspec.msgpack.decode(history))
    return Known(stamp, dict(zip(pairs, pairs, strict=True)), unpack_notes(notes) if notes else {})
