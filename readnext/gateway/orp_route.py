"""The ORP feed: POST /orp[/SECRET][/TYPE]."""

from functools import partial
from secrets import token_hex

from readnext import access
from readnext.errors import UserError
from readnext.feed import orp
from readnext.feed.messages import Request
from readnext.feed.orp import form
from readnext.gateway.http.router import ANY, Refusal, Route, body_of, respond_text
from readnext.gateway.http.server import Exchange, head_of
from readnext.gateway.ingest.batcher import now
from readnext.gateway.services import Services
from readnext.storage.redis.streams import Delivery, ReaderContext

_TYPE = "(?P<path_type>item|event|recommendation|error)"

_OK = head_of(200)
_JSON = head_of(200, [("Content-Type", "application/json")])


def routes(services: Services) -> list[Route]:
    serve = OrpRoute(services).serve
    return [
        Route(ANY, f"(/orp)?/{_TYPE}/?", serve),
        Route(ANY, f"/orp(/{{secret}})?(/{_TYPE})?/?", serve),
    ]


class OrpRoute:
    def __init__(self, services: Services) -> None:
        self._settings, self._ingestor, self._counters = (
            services.settings,
            services.ingestor,
            services.counters,
        )
        self._recommendations, self._cache = services.recommendations, services.cache

    def serve(self, exchange: Exchange, path_type: str, secret: str = "") -> None:
        if not access.may_feed(self._settings, exchange.headers, secret):
            if self._settings.feed_secret:
                self._respond(exchange, 403, "wrong feed secret: post to /orp/SECRET")
            else:
                self._respond(exchange, 403, access.ONLY_LOCAL)
        elif exchange.method in ("GET", "HEAD"):
            self._respond(exchange, 200, "This is readnext's ORP feed. POST messages here.")
        elif exchange.method != "POST":
            self._respond(exchange, 405, "the feed takes POST")
        else:
            self._accept(exchange, path_type)

    def _accept(self, exchange: Exchange, path_type: str) -> None:
        try:
            if not (content := body_of(exchange, form.MAX_BYTES)):  # the platform's first contact
                exchange.respond(_OK, b"")
                return
            form_type, body = form.unwrap(content)
            name = form_type or path_type
            kind, message = orp.decode(orp.kind_named(name) if name else None, body)
        except UserError as error:
            self._respond(exchange, error.status if isinstance(error, Refusal) else 400, str(error))
            return
        if type(message) is Request:
            self._recommendations.place(message)
        id = exchange.headers.get("X-Request-Id") or token_hex(16)
        delivery = Delivery(id, now(), kind, message, body)
        self._ingestor.submit(delivery, partial(self._on_stored, exchange, delivery))

    def _on_stored(
        self, exchange: Exchange, delivery: Delivery, is_stored: bool, context: ReaderContext | None
    ) -> None:
        if not is_stored:
            self._respond(exchange, 503, self._ingestor.refusal)
            return
        self._counters["accepted"] += 1
        if type(message := delivery.message) is not Request:
            exchange.respond(_OK, b"")
            return
        # Checked only once it is stored, since a request is also a view.
        if message.placement and self._cache.has_loaded(message.publisher):
            try:
                self._recommendations.variants.placements_of(message.publisher).named(message.placement)
            except UserError as error:
                self._respond(exchange, 404, str(error))
                return
        reply = self._recommendations.answer(delivery, message, context, exchange.began_ns, "an integer id")
        self._ingestor.when_spooled(partial(exchange.respond, _JSON, orp.encode_reply(reply.articles)))

    def _respond(self, exchange: Exchange, status: int, text: str) -> None:
        self._counters["refused"] += status != 200
        respond_text(exchange, status, text)
