"""One call of the API: who may make it, and how it is answered."""

import re
from collections.abc import Callable, Mapping, Sequence
from functools import lru_cache
from secrets import token_hex
from typing import Any, NamedTuple

import msgspec

from readnext import access
from readnext.catalogue.cards import Cards
from readnext.gateway.api import limits
from readnext.gateway.api.schemas import Problem, Receipt, Refusal
from readnext.gateway.http.server import Exchange, head_of
from readnext.gateway.services import Services
from readnext.storage.mongo.api_keys import hash_of
from readnext.storage.redis.streams import Delivery, ReaderContext

_PATH = re.compile(r"/v1/([^/]+)/(recommendations|events|articles)(?:(?<=articles)/(.+))?")
_EXTRA_HEADERS = {
    204: {
        "Access-Control-Allow-Methods": "GET, POST",
        "Access-Control-Allow-Headers": "Authorization, Content-Type",
        "Access-Control-Max-Age": "86400",
    },
    401: {"WWW-Authenticate": "Bearer"},
    429: {"Retry-After": "10"},
    503: {"Retry-After": "1"},
}

_encode = msgspec.json.Encoder().encode


class Operation(NamedTuple):
    serve: Callable[["Call"], None]
    is_public: bool
    """Whether a public key may call it."""
    summary: str
    gives: type
    body: Any = None
    query: type[msgspec.Struct] | None = None


Operations = Mapping[str, Mapping[str, Operation]]
"""By the path after the publisher, then by method."""


class Api:
    """What a gateway's calls share."""

    def __init__(self, services: Services, operations: Operations) -> None:
        self.services, self.operations = services, operations
        self.rate_limit, self.ballot = limits.RateLimit(), limits.VoteDeduplicator()


class Call:
    publisher: str
    article: str | None
    """From the path, still percent-encoded."""
    is_public: bool
    client = ""
    """The address of a public key's caller."""

    def __init__(self, api: Api, exchange: Exchange) -> None:
        self.api, self.services, self._respond = api, api.services, exchange.respond
        self._method, self.headers, self.content = exchange.method, exchange.headers, exchange.body
        self.began_ns = exchange.began_ns
        self._path, _, self.query = exchange.target.partition("?")
        self._origin = self._methods = ""

    def serve(self) -> None:
        try:
            self._serve()
        except Refusal as refusal:
            self.refuse(refusal)

    @property
    def cards(self) -> Cards:
        return self.services.cache.state_of(self.publisher).cards

    def new_id(self) -> str:
        """NGINX's stays the same when it tries another gateway."""
        return self.headers.get("X-Request-Id") or token_hex(16)

    def charge(self, cost: int) -> None:
        if self.is_public and not self.api.rate_limit.admits(self._key, self.client, cost, self._rate):
            raise Refusal(429, f"this key allows one address {self._rate} calls or events a minute")

    def is_crawler(self, user_agent: str | None) -> bool:
        """Only a public key's caller is the reader. A publisher's server passes its reader's agent on."""
        if self.is_public and limits.is_crawler(self.headers.get("User-Agent", "")[:400]):
            return True
        return bool(user_agent and limits.is_crawler(user_agent[:400]))

    def store(
        self, deliveries: Sequence[Delivery], ignored: int = 0, then: Callable[[], None] | None = None
    ) -> None:
        """Once all are safe it answers, or leaves that to `then`."""
        outcomes: list[bool] = []

        def on_stored(is_safe: bool, _: ReaderContext | None) -> None:
            outcomes.append(is_safe)
            if len(outcomes) == len(deliveries) and self.note_stored(all(outcomes), len(outcomes)):
                if then:
                    then()
                else:
                    self.answer(Receipt(len(deliveries), ignored))

        for delivery in deliveries:
            self.services.ingestor.submit(delivery, on_stored)
        if not deliveries:
            self.answer(Receipt(0, ignored))

    def note_stored(self, is_safe: bool, count: int = 1) -> bool:
        if is_safe:
            self.services.counters["accepted"] += count
        else:
            self.refuse(Refusal(503, self.services.ingestor.refusal))
        return is_safe

    def answer(self, body: msgspec.Struct | None, status: int = 200) -> None:
        self._respond(_head(status, self._origin, self._methods), b"" if body is None else _encode(body))

    def refuse(self, refusal: Refusal) -> None:
        self.services.counters["refused"] += 1
        self.answer(Problem(str(refusal), refusal.field), refusal.status)

    def _serve(self) -> None:
        services = self.services
        if services.settings.feed_secret is None and not access.is_addressed_locally(self.headers):
            raise Refusal(403, "only local requests are served until feed_secret is set")
        if not (found := _PATH.fullmatch(self._path)):
            raise Refusal(404, "no such path: see /openapi.json")
        self.publisher, name, self.article = found.groups()
        by_method = self.api.operations[f"{name}/{{id}}" if self.article else name]
        operation, origin = by_method.get(self._method), self.headers.get("Origin")
        is_preflight = self._method == "OPTIONS" and origin is not None
        if operation is None and not is_preflight:
            self._methods = ", ".join(by_method)
            raise Refusal(405, f"this path takes {self._methods}")
        if not services.cache.is_loaded.is_set():
            raise Refusal(503, "the gateway is waiting for Redis")
        keys = services.cache.state_of(self.publisher).api_keys
        if operation is None:  # a browser asks first, without the key
            self._admit(origin, [origins for scope, _, origins in keys.values() if scope == "public"])
            self.answer(None, 204)
            return
        scheme, _, secret = self.headers.get("Authorization", "").partition(" ")
        if scheme.lower() != "bearer":
            raise Refusal(401, "send a key, as 'Authorization: Bearer KEY'")
        self._key = hash_of(secret.strip())
        if self._key not in keys:
            raise Refusal(401, "the key is unknown, revoked, or another publisher's")
        scope, self._rate, origins = keys[self._key]
        self.is_public = scope == "public"
        if self.is_public:
            self._admit(origin, [origins])
            if not operation.is_public:
                raise Refusal(403, "a public key cannot change articles: use a write key")
            self.client = limits.client_at(self.headers.get("X-Client-Address", ""))
            services.proxy_detector.note(self.headers)
            self.charge(1)
        operation.serve(self)

    def _admit(self, origin: str | None, allowed: list[list[str]]) -> None:
        """Outside a browser the header can be forged, so its absence is no worse than any value."""
        if origin is not None:
            if not any(limits.allows(origins, origin) for origins in allowed):
                raise Refusal(403, f"no key for pages of {origin[:100]}: see `readnext key create --origin`")
            self._origin = origin


@lru_cache(maxsize=1024)
def _head(status: int, origin: str, methods: str) -> bytes:
    # No Vary: nothing is cached.
    headers = {"Content-Type": "application/json", "Cache-Control": "no-store"}
    headers |= {"Access-Control-Allow-Origin": origin, "Allow": methods} | _EXTRA_HEADERS.get(status, {})
    return head_of(status, [(name, value) for name, value in headers.items() if value])
