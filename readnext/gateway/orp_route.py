"""The ORP feed: POST /orp[/SECRET][/TYPE]."""

import re
from functools import lru_cache, partial
from secrets import token_hex

from readnext import access
from readnext.errors import UserError
from readnext.feed import orp
from readnext.feed.messages import Request
from readnext.feed.orp import form
from readnext.gateway.http.server import Exchange, head_of
from readnext.gateway.ingest.ingestor import now
from readnext.gateway.services import Services
from readnext.storage.redis.streams import Delivery, ReaderContext

_TYPES = "item|event|recommendation|error"
_PATH = re.compile(rf"(?:/orp(?:/(?!(?:{_TYPES})/?$)([^/]+))?|(?=/(?:{_TYPES})))(?:/({_TYPES}))?/?")

_OK = head_of(200)
_JSON = head_of(200, [("Content-Type", "application/json")])
_TEXT = {"Content-Type": "text/plain; charset=utf-8", "X-Content-Type-Options": "nosniff"}


@lru_cache(maxsize=64)
def match(path: str) -> tuple[str, str | None] | None:
    """The secret and the message type in a feed path; None for any other path."""
    found = _PATH.fullmatch(path)
    return (found[1] or "", found[2]) if found else None


class OrpRoute:
    def __init__(self, services: Services) -> None:
        self._settings, self._intake = services.settings, services.ingestor
        self._recommendations, self._counters = services.recommendations, services.counters

    def serve(self, exchange: Exchange, secret: str, path_type: str | None) -> None:
        if not access.may_feed(self._settings, exchange.headers, secret):
            if self._settings.feed_secret:
                self._say(exchange, 403, "wrong feed secret: post to /orp/SECRET")
            else:
                self._say(exchange, 403, "only local requests are served until feed_secret is set")
        elif exchange.method in ("GET", "HEAD"):
            self._say(exchange, 200, "This is readnext's ORP feed. POST messages here.")
        elif exchange.method != "POST":
            self._say(exchange, 405, "the feed takes POST")
        elif len(exchange.body) > form.MAX_BYTES:
            self._say(exchange, 413, f"the message is larger than {form.MAX_BYTES // 1024} KiB")
        elif not exchange.body:  # the platform's first contact
            exchange.respond(_OK, b"")
        else:
            self._accept(exchange, path_type)

    def _accept(self, exchange: Exchange, path_type: str | None) -> None:
        try:
            form_type, body = form.unwrap(exchange.body)
            name = form_type or path_type
            kind, message = orp.decode(orp.kind_named(name) if name else None, body)
        except UserError as error:
            self._say(exchange, 400, str(error))
            return
        id = exchange.headers.get("X-Request-Id") or token_hex(16)
        delivery = Delivery(id, now(), kind, message, body)
        self._intake.submit(delivery, partial(self._on_stored, exchange, delivery))

    def _on_stored(
        self, exchange: Exchange, delivery: Delivery, is_safe: bool, known: ReaderContext | None
    ) -> None:
        if not is_safe:
            self._say(exchange, 503, self._intake.refusal)
            return
        self._counters["accepted"] += 1
        if type(message := delivery.message) is Request:
            reply = self._recommendations.answer(delivery, message, known, exchange.began_ns, "an integer id")
            exchange.respond(_JSON, orp.encode_reply(reply.articles))
        else:
            exchange.respond(_OK, b"")

    def _say(self, exchange: Exchange, status: int, text: str) -> None:
        self._counters["refused"] += status != 200
        exchange.respond(head_of(status, _TEXT.items()), f"{text}\n".encode())
