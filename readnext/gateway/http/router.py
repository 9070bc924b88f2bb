"""Finds the handler for a request's path and method."""

import asyncio
import re
import zlib
from collections.abc import Callable, Coroutine, Iterable, Mapping
from functools import lru_cache, partial
from typing import Any, NamedTuple

from readnext.errors import UserError
from readnext.gateway.http.server import Exchange, head_of
from readnext.process import log

ANY = "*"
"""Stands for the methods that a path has no other route for."""
PARAMETER = re.compile(r"\{([a-z_]+)(\.\.\.)?\}")

_OTHER_ENCODINGS = frozenset(("br", "compress", "deflate", "zstd"))
_TEXT = {"Content-Type": "text/plain; charset=utf-8", "X-Content-Type-Options": "nosniff"}

Handler = Callable[..., Coroutine[Any, Any, None] | None]
"""Takes the exchange, and the path's parameters by name and still percent-encoded. It may be async."""


class Refusal(UserError):
    def __init__(self, status: int, reason: str, field: str | None = None) -> None:
        super().__init__(f"{field}: {reason}" if field else reason)
        self.status, self.field = status, field


class Route(NamedTuple):
    methods: str
    """With spaces between them."""
    path: str
    """A regular expression, in which `{name}` is one segment and `{name...}` is any number."""
    handler: Handler


class Router:
    """The first path that matches is taken."""

    def __init__(self, routes: Iterable[Route], not_found: str) -> None:
        self._paths: dict[re.Pattern[str], dict[str, Handler]] = {}
        for methods, path, handler in routes:
            pattern = PARAMETER.sub(lambda found: f"(?P<{found[1]}>{'.' if found[2] else '[^/]'}+)", path)
            self._paths.setdefault(re.compile(pattern), {}).update(dict.fromkeys(methods.split(), handler))
        self._not_found: dict[str, Handler] = {ANY: partial(respond_text, status=404, text=not_found)}
        self._match = lru_cache(maxsize=256)(self._search)
        self._tasks: set[asyncio.Task[None]] = set()

    def handle(self, exchange: Exchange) -> None:
        handlers, parameters = self._match(exchange.target.partition("?")[0])
        if (handler := handlers.get(exchange.method) or handlers.get(ANY)) is None:
            allowed = ", ".join(handlers)
            respond_text(exchange, 405, f"this path takes {allowed}", {"Allow": allowed})
        elif coroutine := handler(exchange, **parameters):
            self._tasks.add(task := asyncio.create_task(coroutine))  # the loop holds it only weakly
            task.add_done_callback(partial(self._on_done, exchange))

    def _search(self, path: str) -> tuple[dict[str, Handler], dict[str, str]]:
        for pattern, handlers in self._paths.items():
            if found := pattern.fullmatch(path):
                return handlers, found.groupdict("")
        return self._not_found, {}

    def _on_done(self, exchange: Exchange, task: asyncio.Task[None]) -> None:
        self._tasks.remove(task)
        if not task.cancelled() and (error := task.exception()):
            log.error("a request could not be served", exc_info=error)
            exchange.respond(head_of(500), b"")


def body_of(exchange: Exchange, limit: int) -> bytes:
    """Decompressed, but no further than the limit. Some senders name a charset as the encoding."""
    body, encoding = exchange.body, exchange.headers.get("Content-Encoding", "").lower()
    if encoding in _OTHER_ENCODINGS:
        raise Refusal(415, f"the body is compressed with {encoding}: use gzip, or none")
    if encoding in ("gzip", "x-gzip") and body:
        gzip = zlib.decompressobj(16 + zlib.MAX_WBITS)
        try:
            body = gzip.decompress(body, limit + 1)
        except zlib.error as error:
            raise Refusal(400, f"the body is not valid gzip: {error}") from None
        if len(body) <= limit and (gzip.unused_data or not gzip.eof):
            raise Refusal(400, "the body is not one whole gzip stream")
    if len(body) > limit:
        raise Refusal(413, f"the message is larger than {limit // 1024} KiB")
    return body


def respond_text(exchange: Exchange, status: int, text: str, headers: Mapping[str, str] = {}) -> None:
    exchange.respond(head_of(status, {**_TEXT, **headers}.items()), f"{text}\n".encode())


def respond_file(exchange: Exchange, content: bytes, digest: str, headers: Mapping[str, str]) -> None:
    """A client that has this version already gets 304."""
    etag, cached = f'"{digest}"', exchange.headers.get("If-None-Match", "")
    status, body = (304, b"") if etag in cached or cached == "*" else (200, content)
    exchange.respond(head_of(status, {**headers, "ETag": etag}.items()), body)
