"""Finds the handler for a request's path and method."""

import asyncio
import re
from collections.abc import Callable, Coroutine, Iterable, Mapping
from functools import lru_cache, partial
from typing import Any, NamedTuple

from readnext.gateway.http.server import Exchange, head_of
from readnext.process import log

ANY = "*"
"""Stands for the methods that a path has no other route for."""
PARAMETER = re.compile(r"\{([a-z_]+)(\.\.\.)?\}")

_TEXT = {"Content-Type": "text/plain; charset=utf-8", "X-Content-Type-Options": "nosniff"}

Handler = Callable[..., Coroutine[Any, Any, None] | None]
"""Takes the exchange, and the path's parameters by name and still percent-encoded. It may be async."""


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


def respond_text(exchange: Exchange, status: int, text: str, headers: Mapping[str, str] = {}) -> None:
    exchange.respond(head_of(status, {**_TEXT, **headers}.items()), f"{text}\n".encode())


def respond_file(exchange: Exchange, content: bytes, digest: str, headers: Mapping[str, str]) -> None:
    """A client that has this version already gets 304."""
    etag, cached = f'"{digest}"', exchange.headers.get("If-None-Match", "")
    status, body = (304, b"") if etag in cached or cached == "*" else (200, content)
    exchange.respond(head_of(status, {**headers, "ETag": etag}.items()), body)
