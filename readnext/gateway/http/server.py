"""HTTP/1.1 on llhttp.

Tornado's own connection takes a third of the CPU of an idle `RequestHandler`, several times all the
gateway's real work. This one reads each request whole before serving it and sends each response whole,
which is all that a server behind NGINX needs.
"""

import asyncio
import socket
import time
from collections import deque
from collections.abc import Callable, Iterable
from functools import lru_cache
from http import HTTPStatus
from typing import Any

from httptools import HttpParserError, HttpParserUpgrade, HttpRequestParser
from msgspec import Struct

from readnext.process import log

MAX_REQUEST_BYTES = 9 * 1024 * 1024
_WITHOUT_LENGTH = b"HTTP/1.1 204", b"HTTP/1.1 304"
"""These have no body, and a cache would take a length of 0 for that of its copy."""


def head_of(status: int, headers: Iterable[tuple[str, str]] = ()) -> bytes:
    """The start of a response. Its length is added when it is sent."""
    lines = "".join(f"{name}: {value}\r\n" for name, value in headers)
    return f"HTTP/1.1 {status} {HTTPStatus(status).phrase}\r\n{lines}".encode("latin-1")


@lru_cache(maxsize=64)
def _title(name: bytes) -> str:
    return name.decode("latin-1").title()


class Exchange(Struct, gc=False):
    """A request, to be answered once."""

    method: str
    target: str
    headers: dict[str, str]
    """With their names in Title-Case."""
    body: bytes
    began_ns: int
    respond: Callable[[bytes, bytes], None]
    """Takes a `head_of` and a body."""


class Server:
    def __init__(self, handle: Callable[[Exchange], None]) -> None:
        self.handle = handle
        self.connections: set[_Connection] = set()
        self.is_draining = False

    async def serve(self, listener: socket.socket) -> None:
        loop = asyncio.get_running_loop()
        create = loop.create_unix_server if listener.family == socket.AF_UNIX else loop.create_server
        self._server = await create(lambda: _Connection(self), sock=listener, backlog=4096)

    async def drain(self) -> None:
        """Stops listening, answers the requests under way and closes every connection."""
        self._server.close()
        self.is_draining = True
        while self.connections:
            for connection in list(self.connections):
                connection.close_if_idle()
            await asyncio.sleep(0.01)


class _Connection(asyncio.Protocol):
    def __init__(self, server: Server) -> None:
        self._server = server
        self._target, self._body, self._headers = bytearray(), bytearray(), dict[bytes, bytes]()
        # The parser calls these for every piece, and built-in methods spare it a Python frame each.
        self.on_url, self.on_body = self._target.extend, self._body.extend
        self.on_header = self._headers.__setitem__
        self._parser = HttpRequestParser(self)
        self._unanswered: deque[tuple[Exchange, bool]] = deque()
        """Each with whether the connection outlives it. Only the first is being served."""
        self._size = 0
        self._has_ended = False

    def connection_made(self, transport: Any) -> None:
        self._transport: asyncio.Transport = transport
        self._server.connections.add(self)

    def connection_lost(self, exc: Exception | None) -> None:
        self._server.connections.discard(self)
        self._unanswered.clear()

    def eof_received(self) -> bool:
        """A client that has closed only its sending half still gets its answers."""
        self._has_ended = True
        return bool(self._unanswered)

    def data_received(self, data: bytes) -> None:
        self._size += len(data)
        if self._size > MAX_REQUEST_BYTES:
            self._abort(413)
            return
        is_idle = not self._unanswered
        try:
            self._parser.feed_data(data)
        except (HttpParserError, HttpParserUpgrade):
            self._abort(400)
            return
        if is_idle and self._unanswered:
            self._serve(self._unanswered[0][0])

    def on_message_complete(self) -> None:
        headers = {}
        for name, value in self._headers.items():
            headers[_title(name)] = value.decode("latin-1")
        method, target = self._parser.get_method().decode(), self._target.decode("latin-1")
        exchange = Exchange(method, target, headers, bytes(self._body), time.perf_counter_ns(), self._respond)
        self._unanswered.append((exchange, self._parser.should_keep_alive()))
        self._target.clear()
        self._body.clear()
        self._headers.clear()

    def close_if_idle(self) -> None:
        if not self._unanswered:
            self._transport.close()

    def _serve(self, exchange: Exchange) -> None:
        try:
            self._server.handle(exchange)
        except Exception:
            log.exception("a request could not be served")
            self._abort(500)

    def _respond(self, head: bytes, body: bytes) -> None:
        if self._transport.is_closing():
            return
        exchange, keeps_alive = self._unanswered[0]
        closes = (
            self._server.is_draining or not keeps_alive or (self._has_ended and len(self._unanswered) == 1)
        )
        ending = b"Connection: close\r\n\r\n" if closes else b"\r\n"
        sent = b"" if exchange.method == "HEAD" else body
        if head.startswith(_WITHOUT_LENGTH):
            self._transport.write(head + ending)
        else:
            self._transport.write(b"%bContent-Length: %d\r\n%b%b" % (head, len(body), ending, sent))
        self._size -= self._size // len(self._unanswered)  # its share, and all if it is alone
        self._unanswered.popleft()
        if closes:
            self._transport.close()
        elif self._unanswered:  # not at once, or answers given at once would recurse
            asyncio.get_running_loop().call_soon(self._serve, self._unanswered[0][0])

    def _abort(self, status: int) -> None:
        self._transport.write(head_of(status, [("Content-Length", "0"), ("Connection", "close")]) + b"\r\n")
        self._transport.close()
