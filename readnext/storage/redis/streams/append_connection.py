"""A connection that only appends, for the path of a request."""

import asyncio
import socket
from collections.abc import Callable, Mapping, Sequence
from hashlib import sha1
from typing import Any

import hiredis
from redis.asyncio.connection import AbstractConnection, Connection, SSLConnection, UnixDomainSocketConnection

from readnext.storage.redis.streams import ReaderContext, unpack_context
from readnext.storage.redis.streams.appending import SCRIPT, Admission, Append, arguments

_DIGEST = sha1(SCRIPT.encode(), usedforsecurity=False).hexdigest()

Outcome = list[ReaderContext] | Exception
"""What is known for each request of a batch, or why the batch may not have been appended."""


class AppendConnection(asyncio.Protocol):
    """Appends over a socket of its own, without redis-py's tasks, locks and hooks.

    With few messages in a batch, those cost more than all the rest of a gateway's work. It carries one round
    trip at a time and handles no fault: after one, close it.
    """

    def __init__(self, admission: Admission) -> None:
        self._admission = admission
        self._reader = hiredis.Reader()
        self._on_done: Callable[[list[Outcome]], None] | None = None
        self._outcomes: list[Outcome] = []
        self._expected = 0

    @classmethod
    async def open(cls, template: AbstractConnection, admission: Admission) -> "AppendConnection":
        """Connects as `template` does, once that has found the server and loaded the script."""
        try:
            await template.connect()  # type: ignore[no-untyped-call]
            await template.send_command("SCRIPT", "LOAD", SCRIPT)
            await template.read_response()
        finally:
            await template.disconnect(nowait=True)
        await _connect(self := cls(admission), template)
        login = (template.username, template.password or "") if template.username else (template.password,)
        commands: list[Any] = [("AUTH", *login)] if any(login) else []
        commands.append(("SELECT", template.db) if template.db else ("PING",))  # a cluster has no SELECT
        replies: asyncio.Queue[list[Outcome]] = asyncio.Queue()
        try:
            self._on_done, self._expected = replies.put_nowait, len(commands)
            self._write(commands)
            for reply in await replies.get():
                if isinstance(reply, Exception):
                    raise ConnectionError(str(reply))
        except BaseException:
            self._transport.abort()
            raise
        return self

    @property
    def is_open(self) -> bool:
        return not self._transport.is_closing()

    def send(self, batches: Mapping[int, Sequence[Append]], on_done: Callable[[list[Outcome]], None]) -> None:
        """`on_done` gets an outcome for each partition's batch, in order."""
        self._on_done, self._outcomes, self._expected = on_done, [], len(batches)
        commands = [("EVALSHA", _DIGEST, *arguments(*batch, self._admission)) for batch in batches.items()]
        self._write(commands)

    def close(self, reason: Exception) -> None:
        self._transport.abort()
        self._outcomes += [reason] * (self._expected - len(self._outcomes))
        self._report()

    def connection_made(self, transport: Any) -> None:
        self._transport: asyncio.Transport = transport

    def data_received(self, data: bytes) -> None:
        self._reader.feed(data)
        while (reply := self._reader.gets()) is not False:
            self._outcomes.append([*map(unpack_context, reply)] if type(reply) is list else reply)
        if len(self._outcomes) == self._expected:
            self._report()

    def connection_lost(self, exc: Exception | None) -> None:
        self.close(exc or ConnectionError("the connection was closed"))

    def _write(self, commands: list[Any]) -> None:
        self._transport.write(b"".join(map(hiredis.pack_command, commands)))

    def _report(self) -> None:
        on_done, self._on_done = self._on_done, None
        if on_done:
            on_done(self._outcomes)


async def _connect(protocol: asyncio.Protocol, template: AbstractConnection) -> None:
    loop = asyncio.get_running_loop()
    if isinstance(template, UnixDomainSocketConnection):
        await loop.create_unix_connection(lambda: protocol, template.path)
        return
    assert isinstance(template, Connection)  # under Sentinel, it has the primary's address by now
    tls = template.ssl_context.get() if isinstance(template, SSLConnection) else None
    transport, _ = await loop.create_connection(lambda: protocol, template.host, template.port, ssl=tls)
    raw = transport.get_extra_info("socket")
    raw.setsockopt(socket.SOL_SOCKET, socket.SO_KEEPALIVE, template.socket_keepalive)
    for option, value in dict[int, Any](template.socket_keepalive_options).items():  # type: ignore[call-overload]
        raw.setsockopt(socket.IPPROTO_TCP, option, value)
