"""The ORP feed: POST /orp[/SECRET][/TYPE]."""

import re
import time
from functools import lru_cache
from http import HTTPStatus
from secrets import token_hex

from tornado.httputil import HTTPConnection, HTTPHeaders, HTTPMessageDelegate, ResponseStartLine

from readnext import access
from readnext.errors import UserError
from readnext.feed import form, orp
from readnext.feed.messages import Request
from readnext.gateway.intake import now
from readnext.gateway.services import Services
from readnext.storage.streams import Delivery, Known

_TYPES = "item|event|recommendation|error"
_PATH = re.compile(rf"(?:/orp(?:/(?!(?:{_TYPES})/?$)([^/]+))?|(?=/(?:{_TYPES})))(?:/({_TYPES}))?/?")

_OK = ResponseStartLine("HTTP/1.1", 200, "OK")
_NO_HEADERS = HTTPHeaders()
_JSON = HTTPHeaders({"Content-Type": "application/json"})
_TEXT = HTTPHeaders({"Content-Type": "text/plain; charset=utf-8", "X-Content-Type-Options": "nosniff"})


@lru_cache(maxsize=64)
def match(path: str) -> tuple[str, str | None] | None:
    """The secret and the message type in a feed path; None for any other path."""
    found = _PATH.fullmatch(path)
    return (found[1] or "", found[2]) if found else None


class FeedMessage(HTTPMessageDelegate):
    def __init__(
        self,
        services: Services,
        connection: HTTPConnection,
        method: str,
        headers: HTTPHeaders,
        path: tuple[str, str | None],
    ) -> None:
        self._services, self._connection = services, connection
        self._method, self._headers, self._path = method, headers, path
        self._content = b""
        self._began = time.perf_counter_ns()

    def data_received(self, chunk: bytes) -> None:
        self._content += chunk

    def finish(self) -> None:
        secret, path_type = self._path
        settings = self._services.settings
        if not access.may_feed(settings, self._headers, secret):
            if settings.feed_secret:
                self._say(403, "wrong feed secret: post to /orp/SECRET")
            else:
                self._say(403, "only local requests are served until feed_secret is set")
        elif self._method in ("GET", "HEAD"):
            self._say(200, "This is readnext's ORP feed. POST messages here.")
        elif self._method != "POST":
            self._say(405, "the feed takes POST")
        elif len(self._content) > form.MAX_BYTES:
            self._say(413, f"the message is larger than {form.MAX_BYTES // 1024} KiB")
        elif not self._content:  # the platform's first contact
            self._send(_OK, _NO_HEADERS, b"")
        else:
            self._accept(path_type)

    def _accept(self, path_type: str | None) -> None:
        try:
            form_type, body = form.unwrap(self._content)
            name = form_type or path_type
            kind, message = orp.decode(orp.kind_named(name) if name else None, body)
        except UserError as error:
            self._say(400, str(error))
            return
        id = self._headers.get("X-Request-Id") or token_hex(16)
        self._delivery = Delivery(id, now(), kind, message, body)
        self._services.intake.submit(self._delivery, self._on_stored)

    def _on_stored(self, is_safe: bool, known: Known | None) -> None:
        if not is_safe:
            self._say(503, self._services.intake.refusal)
            return
        desk, message = self._services.desk, self._delivery.message
        desk.figures["accepted"] += 1
        if type(message) is Request:
            reply = desk.answer(self._delivery, message, known, self._began, orp.can_name)
            self._send(_OK, _JSON, orp.encode_reply(reply.articles))
        else:
            self._send(_OK, _NO_HEADERS, b"")

    def _say(self, status: int, text: str) -> None:
        self._services.desk.figures["refused"] += status != 200
        start = ResponseStartLine("HTTP/1.1", status, HTTPStatus(status).phrase)
        self._send(start, _TEXT, f"{text}\n".encode())

    def _send(self, start: ResponseStartLine, headers: HTTPHeaders, body: bytes) -> None:
        self._connection.write_headers(start, headers, body)
        self._connection.finish()
