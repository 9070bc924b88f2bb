"""Tornado's connection interface on llhttp.

Tornado's own HTTP/1 connection takes a third of the CPU of an idle `RequestHandler`, several times all
the gateway's real work. This one serves the same routers, delegates and handlers. It reads each request
whole before serving it and sends each response whole, which is all that a server behind NGINX needs.
"""

import asyncio
import socket
from collections import deque
from collections.abc import Callable
from types import SimpleNamespace
from typing import Any, NamedTuple

from httptools import HttpParserError, HttpParserUpgrade, HttpRequestParser
from tornado.httputil import (
    HTTPConnection,
    HTTPHeaders,
    HTTPServerConnectionDelegate,
    RequestStartLine,
    ResponseStartLine,
)

MAX_REQUEST_BYTES = 9 * 1024 * 1024


class _Request(NamedTuple):
    start: RequestStartLine
    headers: HTTPHeaders
    body: bytes
    keeps_alive: bool


class Server:
    def __init__(self, router: HTTPServerConnectionDelegate) -> None:
        self.router = router
        self.connections: set[_Connection] = set()
        self.is_draining = False
        self.written: asyncio.Future[None] = asyncio.get_running_loop().create_future()
        self.written.set_result(None)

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


class _Connection(asyncio.Protocol, HTTPConnection):
    context = SimpleNamespace(remote_ip=None, protocol="http")

    def __init__(self, server: Server) -> None:
        self._server = server
        self._parser = HttpRequestParser(self)
        self._waiting: deque[_Request] = deque()
        self._serving: _Request | None = None
        self._is_dispatching = False
        self._on_close: Callable[[], None] | None = None
        self._size = 0
        self.on_message_begin()

    # From the socket

    def connection_made(self, transport: Any) -> None:
        self._transport: asyncio.Transport = transport
        self._server.connections.add(self)

    def connection_lost(self, exc: Exception | None) -> None:
        self._server.connections.discard(self)
        self._waiting.clear()
        if self._on_close:
            self._on_close()

    def data_received(self, data: bytes) -> None:
        self._size += len(data)
        if self._size > MAX_REQUEST_BYTES:
            self._abort("413 Content Too Large")
            return
        try:
            self._parser.feed_data(data)
        except (HttpParserError, HttpParserUpgrade):
            self._abort("400 Bad Request")
            return
        self._dispatch()

    # From the parser

    def on_message_begin(self) -> None:
        self._target, self._headers = b"", HTTPHeaders()
        self._body: list[bytes] = []

    def on_url(self, part: bytes) -> None:
        self._target += part

    def on_header(self, name: bytes, value: bytes) -> None:
        self._headers[name.decode("latin-1")] = value.decode("latin-1")

    def on_body(self, part: bytes) -> None:
        self._body.append(part)

    def on_message_complete(self) -> None:
        start = RequestStartLine(
            self._parser.get_method().decode(), self._target.decode("latin-1"), "HTTP/1.1"
        )
        self._waiting.append(
            _Request(start, self._headers, b"".join(self._body), self._parser.should_keep_alive())
        )

    # From Tornado

    def set_close_callback(self, callback: Callable[[], None] | None) -> None:
        self._on_close = callback

    def write_headers(
        self,
        start_line: RequestStartLine | ResponseStartLine,
        headers: HTTPHeaders,
        chunk: bytes | None = None,
    ) -> "asyncio.Future[None]":
        lines = "".join(
            [f"{name}: {value}\r\n" for name, value in headers.get_all() if name != "Content-Length"]
        )
        self._head = f"HTTP/1.1 {start_line[1]} {start_line[2]}\r\n{lines}"
        self._response = chunk or b""
        return self._server.written

    def write(self, chunk: bytes) -> "asyncio.Future[None]":
        self._response += chunk
        return self._server.written

    def finish(self) -> None:
        request, self._serving = self._serving, None
        if request is None or self._transport.is_closing():
            return
        closes = self._server.is_draining or not request.keeps_alive
        ending = "Connection: close\r\n\r\n" if closes else "\r\n"
        head = f"{self._head}Content-Length: {len(self._response)}\r\n{ending}".encode("latin-1")
        self._transport.write(head if request.start.method == "HEAD" else head + self._response)
        if closes:
            self._transport.close()
        elif self._waiting:
            self._dispatch()

    def close_if_idle(self) -> None:
        if self._serving is None:
            self._transport.close()

    def _dispatch(self) -> None:
        if self._is_dispatching:  # an answer given at once must not recurse into the next request
            return
        self._is_dispatching = True
        while self._waiting and self._serving is None:
            request = self._serving = self._waiting.popleft()
            if not self._waiting:
                self._size = 0
            if "Host" not in request.headers:
                request.headers["Host"] = "unnamed"
            delegate = self._server.router.start_request(self, self)
            delegate.headers_received(request.start, request.headers)
            delegate.data_received(request.body)
            delegate.finish()
        self._is_dispatching = False

    def _abort(self, status: str) -> None:
        self._transport.write(f"HTTP/1.1 {status}\r\nContent-Length: 0\r\nConnection: close\r\n\r\n".encode())
        self._transport.close()
