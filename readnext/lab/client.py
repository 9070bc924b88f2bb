"""An HTTP connection to a feed that is cheap enough to share two cores with the system it measures."""

import asyncio
import selectors
from collections.abc import Coroutine
from typing import Any, NamedTuple, TypeVar
from urllib.parse import urlsplit

from httptools import HttpParserError, HttpResponseParser

from readnext.errors import UserError

T = TypeVar("T")

_PATIENCE_SECONDS = 30


class Answer(NamedTuple):
    status: int
    """0 if the connection failed, and then the body says how."""
    body: bytes


def run(main: Coroutine[Any, Any, T]) -> T:
    """On select(), whose timers are exact. epoll's are whole milliseconds, which would count as latency."""
    with asyncio.Runner(loop_factory=lambda: asyncio.SelectorEventLoop(selectors.SelectSelector())) as runner:
        return runner.run(main)


class Connection:
    """Carries one message at a time, and reconnects when it must."""

    def __init__(self, url: str) -> None:
        try:
            parts = urlsplit(url)
            self._port = parts.port or (443 if parts.scheme == "https" else 80)
        except ValueError:
            parts = urlsplit("")
        if parts.scheme not in ("http", "https") or not parts.hostname:
            raise UserError("the feed's URL must be like http://127.0.0.1:8070/orp")
        self._host, self._is_secure = parts.hostname, parts.scheme == "https"
        target = (parts.path if parts.path.strip("/") else "/orp") + (parts.query and f"?{parts.query}")
        self._head = (
            f"POST {target} HTTP/1.1\r\nHost: {parts.netloc}\r\n"
            "Content-Type: application/x-www-form-urlencoded\r\nContent-Length: "
        ).encode()
        self._protocol: _Exchange | None = None

    async def open(self) -> "_Exchange":
        if self._protocol is None or self._protocol.transport.is_closing():
            loop = asyncio.get_running_loop()
            connecting = loop.create_connection(_Exchange, self._host, self._port, ssl=self._is_secure)
            _, self._protocol = await asyncio.wait_for(connecting, _PATIENCE_SECONDS)
        return self._protocol

    async def post(self, content: bytes) -> Answer:
        try:
            exchange = await self.open()
        except OSError as error:
            return Answer(0, f"cannot connect to {self._host}:{self._port}: {error}".encode())
        return await exchange.send(b"%b%d\r\n\r\n%b" % (self._head, len(content), content))

    def close(self) -> None:
        if self._protocol:
            self._protocol.transport.abort()


class _Exchange(asyncio.Protocol):
    def __init__(self) -> None:
        self._loop = asyncio.get_running_loop()
        self._parser = HttpResponseParser(self)
        self._answer: asyncio.Future[Answer] | None = None
        self._body, self._sent_at = b"", 0.0

    def send(self, request: bytes) -> "asyncio.Future[Answer]":
        self._answer, self._body, self._sent_at = self._loop.create_future(), b"", self._loop.time()
        self.transport.write(request)
        return self._answer

    def connection_made(self, transport: Any) -> None:
        self.transport: asyncio.Transport = transport
        self._watch()

    def data_received(self, data: bytes) -> None:
        try:
            self._parser.feed_data(data)
        except HttpParserError:
            self.transport.abort()

    def on_body(self, part: bytes) -> None:
        self._body += part

    def on_message_complete(self) -> None:
        if not self._parser.should_keep_alive():
            self.transport.close()
        self._settle(Answer(self._parser.get_status_code(), self._body))

    def connection_lost(self, exc: Exception | None) -> None:
        self._watchdog.cancel()
        self._settle(Answer(0, b"the connection ended without an answer"))

    def _settle(self, answer: Answer) -> None:
        if self._answer and not self._answer.done():
            self._answer.set_result(answer)
        self._answer = None

    def _watch(self) -> None:
        self._watchdog = self._loop.call_later(1, self._watch)
        if self._answer and self._loop.time() - self._sent_at > _PATIENCE_SECONDS:
            self.transport.abort()
