"""Lets Tornado's ordinary handlers answer an exchange."""

import asyncio
from collections.abc import Callable
from types import SimpleNamespace

from tornado.httputil import HTTPConnection, HTTPHeaders, RequestStartLine, ResponseStartLine
from tornado.web import Application

from readnext.gateway.http.server import Exchange, head_of


def serve(application: Application, exchange: Exchange) -> None:
    delegate = application.start_request(None, _Connection(exchange))
    start = RequestStartLine(exchange.method, exchange.target, "HTTP/1.1")
    delegate.headers_received(start, HTTPHeaders({"Host": "unnamed"} | exchange.headers))
    delegate.data_received(exchange.body)
    delegate.finish()


class _Connection(HTTPConnection):
    context = SimpleNamespace(remote_ip=None, protocol="http")

    def __init__(self, exchange: Exchange) -> None:
        self._exchange, self._body = exchange, b""
        self._written: asyncio.Future[None] = asyncio.get_running_loop().create_future()
        self._written.set_result(None)

    def set_close_callback(self, callback: Callable[[], None] | None) -> None:
        """No handler here waits for long enough to care."""

    def write_headers(
        self,
        start_line: RequestStartLine | ResponseStartLine,
        headers: HTTPHeaders,
        chunk: bytes | None = None,
    ) -> "asyncio.Future[None]":
        headers.pop("Content-Length", None)
        self._head = head_of(int(start_line[1]), headers.get_all())
        return self.write(chunk or b"")

    def write(self, chunk: bytes) -> "asyncio.Future[None]":
        self._body += chunk
        return self._written

    def finish(self) -> None:
        self._exchange.respond(self._head, self._body)
