"""One call of the API: who may make it, and how it is answered."""

from collections.abc import Callable, Coroutine, Mapping, Sequence
from functools import lru_cache, partial
from secrets import token_hex
from typing import Any, get_type_hints
from urllib.parse import unquote_to_bytes

import msgspec

from readnext import access
from readnext.catalogue.cards import Cards
from readnext.feed import crawlers
from readnext.feed.messages import PUBLIC_READER
from readnext.feed.orp import MAX_ID_LENGTH, form
from readnext.gateway.api import limits, schemas, tokens
from readnext.gateway.api.schemas import Problem, Receipt
from readnext.gateway.http.router import ANY, Refusal, Route, body_of
from readnext.gateway.http.server import Exchange, head_of
from readnext.gateway.services import Services
from readnext.storage.mongo.api_keys import hash_of
from readnext.storage.redis.streams import Delivery, ReaderContext

_EXTRA_HEADERS = {
    204: {
        "Access-Control-Allow-Methods": "GET, POST",
        "Access-Control-Allow-Headers": f"Authorization, Content-Type, {tokens.HEADER}",
        "Access-Control-Max-Age": "86400",
    },
    401: {"WWW-Authenticate": "Bearer"},
    429: {"Retry-After": "10"},
    503: {"Retry-After": "1"},
}

_encode = msgspec.json.Encoder().encode

_Pending = Coroutine[Any, Any, None] | None


class Operation:
    """A function of a `Call`, the path's parameters, and a `body` or `query` if it has one.

    It may be async, at the cost of a task.
    """

    def __init__(
        self,
        serve: Callable[..., _Pending],
        summary: str,
        gives: type,
        is_public: bool = False,
        answers: Mapping[int, str] = {200: "It is safely stored."},
        max_bytes: int = form.MAX_BYTES,
    ) -> None:
        self.serve, self.summary, self.gives = serve, summary, gives
        self.max_bytes = max_bytes
        """Of its body, once decompressed."""
        self.answers = answers
        """What each status means that comes with `gives`."""
        self.is_public = is_public
        """Whether a public key may call it."""
        self.types = types = get_type_hints(serve, include_extras=True)
        self.read_body = schemas.body_reader(types["body"]) if "body" in types else None
        self.read_query = schemas.query_reader(types["query"]) if "query" in types else None


Operations = Mapping[str, Mapping[str, Operation]]
"""By the route's path after the publisher, then by method."""


def routes(services: Services, operations: Operations) -> list[Route]:
    def serve(by_method: Mapping[str, Operation], exchange: Exchange, /, **parameters: str) -> _Pending:
        call = Call(services, exchange, parameters.pop("publisher", ""))
        try:
            pending = call.serve(by_method, parameters)
        except Refusal as refusal:
            call.refuse(refusal)
            return None
        return pending and finish(call, pending)

    async def finish(call: Call, pending: Coroutine[Any, Any, None]) -> None:
        try:
            await pending
        except Refusal as refusal:
            call.refuse(refusal)

    paths = {f"/v1/{{publisher}}/{path}": by_method for path, by_method in operations.items()}
    paths["/v1/.*"] = {}
    return [Route(ANY, path, partial(serve, by_method)) for path, by_method in paths.items()]


class Call:
    is_public: bool
    client = ""
    """The address of a public key's caller."""
    account: str | None = None
    """The reader whose token came with a public key."""

    def __init__(self, services: Services, exchange: Exchange, publisher: str) -> None:
        self.services, self.publisher = services, publisher
        self._exchange, self.headers, self.began_ns = exchange, exchange.headers, exchange.began_ns
        self._origin = self._methods = ""

    @property
    def cards(self) -> Cards:
        return self.services.cache.state_of(self.publisher).cards

    def new_id(self) -> str:
        """NGINX's stays the same when it tries another gateway."""
        return self.headers.get("X-Request-Id") or token_hex(16)

    def reader(self, given: str | None) -> str | None:
        """The id under which the caller's reader is stored. A public key names an account only by token."""
        if not self.is_public:
            return given or None
        return self.account or ((PUBLIC_READER + given)[:MAX_ID_LENGTH] if given else None)

    def token_for(self, account: str, expires: int) -> str:
        return tokens.sign(account, expires, self._key, self.services.settings.feed_secret)

    def charge(self, cost: int) -> None:
        if self.is_public and not self.services.rate_limit.admits(self._key, self.client, cost, self._rate):
            raise Refusal(429, f"this key allows one address {self._rate} calls or events a minute")

    def is_crawler(self, user_agent: str | None) -> bool:
        """Only a public key's caller is the reader. A publisher's server passes its reader's agent on."""
        if self.is_public and crawlers.is_crawler(self.headers.get("User-Agent", "")[:400]):
            return True
        return bool(user_agent and crawlers.is_crawler(user_agent[:400]))

    def store(
        self, deliveries: Sequence[Delivery], ignored: int = 0, then: Callable[[], None] | None = None
    ) -> None:
        """Once all are stored it answers, or leaves that to `then`."""
        outcomes: list[bool] = []

        def on_stored(is_stored: bool, _: ReaderContext | None) -> None:
            outcomes.append(is_stored)
            if len(outcomes) == len(deliveries) and self.note_stored(all(outcomes), len(outcomes)):
                if then:
                    then()
                else:
                    self.answer(Receipt(len(deliveries), ignored))

        for delivery in deliveries:
            self.services.ingestor.submit(delivery, on_stored)
        if not deliveries:
            self.answer(Receipt(0, ignored))

    def note_stored(self, is_stored: bool, count: int = 1) -> bool:
        if is_stored:
            self.services.counters["accepted"] += count
        else:
            self.refuse(Refusal(503, self.services.ingestor.refusal))
        return is_stored

    def answer(self, body: msgspec.Struct | None, status: int = 200) -> None:
        content = b"" if body is None else _encode(body)
        self._exchange.respond(_head(status, self._origin, self._methods), content)

    def refuse(self, refusal: Refusal) -> None:
        self.services.counters["refused"] += 1
        self.answer(Problem(str(refusal), refusal.field), refusal.status)

    def serve(self, by_method: Mapping[str, Operation], parameters: dict[str, str]) -> _Pending:
        services, exchange = self.services, self._exchange
        if not access.may_call(services.settings, self.headers):
            raise Refusal(403, access.ONLY_LOCAL)
        if not by_method:
            raise Refusal(404, "no such path: see /openapi.json")
        operation, origin = by_method.get(exchange.method), self.headers.get("Origin")
        is_preflight = exchange.method == "OPTIONS" and origin is not None
        if operation is None and not is_preflight:
            self._methods = ", ".join(by_method)
            raise Refusal(405, f"this path takes {self._methods}")
        if not services.cache.has_loaded(self.publisher):
            raise Refusal(503, "the gateway is waiting for Redis")
        keys = services.cache.state_of(self.publisher).api_keys
        if operation is None:  # a browser asks first, without the key
            self._check_origin(origin, [origins for scope, _, origins in keys.values() if scope == "public"])
            self.answer(None, 204)
            return None
        scheme, _, secret = self.headers.get("Authorization", "").partition(" ")
        if scheme.lower() != "bearer":
            raise Refusal(401, "send a key, as 'Authorization: Bearer KEY'")
        self._key = hash_of(secret.strip())
        if self._key not in keys:
            raise Refusal(401, "the key is unknown, revoked, or another publisher's")
        scope, self._rate, origins = keys[self._key]
        self.is_public = scope == "public"
        if self.is_public:
            self._check_origin(origin, [origins])
            if not operation.is_public:
                raise Refusal(403, "a public key cannot do this: use a write key")
            self.client = limits.client_at(self.headers.get("X-Client-Address", ""))
            services.proxy_detector.note(self.headers)
            self.charge(1)
            if token := self.headers.get(tokens.HEADER):
                self.account = tokens.verify(token, keys, services.settings.feed_secret)
        arguments: dict[str, Any] = {
            name: schemas.read_parameter(name, _unquoted(name, value), operation.types[name])
            for name, value in parameters.items()
        }
        if operation.read_query:
            arguments["query"] = operation.read_query(exchange.target.partition("?")[2])
        if operation.read_body:
            arguments["body"] = operation.read_body(body_of(exchange, operation.max_bytes))
        return operation.serve(self, **arguments)

    def _check_origin(self, origin: str | None, allowed: list[list[str]]) -> None:
        """Outside a browser the header can be forged, so its absence is no worse than any value."""
        if origin is not None:
            if not any(limits.allows(origins, origin) for origins in allowed):
                raise Refusal(403, f"no key for pages of {origin[:100]}: see `readnext key create --origin`")
            self._origin = origin


def _unquoted(name: str, value: str) -> str:
    try:
        return unquote_to_bytes(value.encode("latin-1")).decode()
    except UnicodeDecodeError:
        raise Refusal(400, "is not UTF-8 text", name) from None


@lru_cache(maxsize=1024)
def _head(status: int, origin: str, methods: str) -> bytes:
    # No Vary: nothing is cached.
    headers = {"Content-Type": "application/json", "Cache-Control": "no-store"}
    headers |= {"Access-Control-Allow-Origin": origin, "Allow": methods} | _EXTRA_HEADERS.get(status, {})
    return head_of(status, [(name, value) for name, value in headers.items() if value])
