"""The publisher's side of `readnext filter`: public profiles come in, sketches and articles go out."""

import asyncio
import time
from collections.abc import Awaitable, Callable
from functools import partial
from http import HTTPStatus
from pathlib import Path
from secrets import token_urlsafe
from typing import NamedTuple, TypeVar
from urllib.parse import unquote

import msgspec

from readnext import access
from readnext.catalogue.cards import Card
from readnext.gateway.database import Database
from readnext.gateway.http.router import Refusal, Route, body_of, respond_file, respond_text
from readnext.gateway.http.server import Exchange, head_of
from readnext.gateway.services import Services
from readnext.recommenders.language_models import public
from readnext.recommenders.language_models.filter_protocol import (
    Registration,
    SharedBackground,
    Sketch,
    Sketches,
    Ticket,
)
from readnext.recommenders.language_models.models import DocumentModel
from readnext.settings import Settings
from readnext.storage.mongo.profiles import Collected, ProfileStore, PublicProfile
from readnext.storage.stores import Stores

T = TypeVar("T")

_MAX_BODY = 4096
_HEADERS = {"Cache-Control": "no-store", "X-Content-Type-Options": "nosniff"}


class _Background(NamedTuple):
    """Worked out at the start, so that no reply has to wait for it."""

    background: SharedBackground
    packed: bytes
    digest: str

    @classmethod
    def load(cls, file: Path) -> "_Background":
        background = SharedBackground.unpack(packed := file.read_bytes(), str(file))
        return cls(background, packed, background.digest)


class _ProfileStores:
    """With threads of its own, since anyone may poll, and must not hold up the API's calls."""

    def __init__(self, settings: Settings) -> None:
        self._database = Database(settings)
        self._of: dict[str, ProfileStore] = {}

    async def run(self, publisher: str, work: Callable[[ProfileStore], T]) -> T:
        def run(stores: Stores) -> T:
            if publisher not in self._of:
                self._of[publisher] = ProfileStore(stores.mongo, publisher)
            return work(self._of[publisher])

        return await self._database.run(run)


def routes(services: Services) -> list[Route]:
    settings = services.settings
    files = {own.filter_background for own in (settings, *settings.publishers.values())}
    backgrounds = {file: _Background.load(file) for file in files if file}
    stores = _ProfileStores(settings)

    async def serve(
        method: Callable[..., Awaitable[None]], exchange: Exchange, publisher: str, **numbers: str
    ) -> None:
        try:
            if settings.feed_secret is None and not access.is_local(exchange.headers):
                raise Refusal(HTTPStatus.FORBIDDEN, "this readnext answers only on its own machine")
            file = settings.of(publisher := unquote(publisher)).filter_background
            # A made-up publisher must not get storage of its own.
            if not file or publisher not in services.ingestor.clocks:
                raise Refusal(HTTPStatus.NOT_FOUND, "no publisher of that id offers sketches here")
            call = _FilterCall(services, stores, exchange, publisher, backgrounds[file])
            await method(call, *map(int, numbers.values()))
        except Refusal as refusal:
            challenge = {"WWW-Authenticate": "Bearer"} if refusal.status == HTTPStatus.UNAUTHORIZED else {}
            respond_text(exchange, refusal.status, str(refusal), _HEADERS | challenge)

    root, number = "/filter/{publisher}", "(?P<number>[0-9]{1,12})"
    return [
        Route("GET", f"{root}/background", partial(serve, _FilterCall.get_background)),
        Route("POST", f"{root}/profile", partial(serve, _FilterCall.register)),
        Route("DELETE", f"{root}/profile", partial(serve, _FilterCall.unregister)),
        Route("GET", f"{root}/sketches/{number}", partial(serve, _FilterCall.get_sketches)),
        Route("GET", f"{root}/articles/{number}", partial(serve, _FilterCall.get_article)),
    ]


class _FilterCall:
    def __init__(
        self,
        services: Services,
        stores: _ProfileStores,
        exchange: Exchange,
        publisher: str,
        loaded: _Background,
    ) -> None:
        self.services, self.exchange, self.publisher = services, exchange, publisher
        self.background, self.packed, self.digest = loaded
        self.stores = stores
        self.token = exchange.headers.get("Authorization", "").removeprefix("Bearer ")

    def send(self, answer: msgspec.Struct, status: HTTPStatus = HTTPStatus.OK) -> None:
        headers = _HEADERS | {"Content-Type": "application/json"}
        self.exchange.respond(head_of(status, headers.items()), msgspec.json.encode(answer))

    async def _matching(
        self, find: Callable[[ProfileStore], Collected | None]
    ) -> tuple[Collected, dict[int, DocumentModel]]:
        """What was found, and those of its articles that match the profile and are not withdrawn."""
        found = await self.stores.run(self.publisher, find)
        if found is None or found.profile.background != self.digest:
            raise Refusal(HTTPStatus.UNAUTHORIZED, "no such profile: it may have lapsed")
        documents = {}
        for number, offer in found.offers.items():
            document = DocumentModel(offer.counts, sum(offer.counts.values()), self.background.model)
            if document.score(found.profile.model) > public.THRESHOLD:
                documents[number] = document
        if not all(self._card(found.offers[number].article) for number in documents):
            await asyncio.sleep(1)  # an article may be matched a moment before its card is made
            cache = self.services.cache
            if not (cache.has_loaded(self.publisher) and cache.state_of(self.publisher).cards):
                raise Refusal(HTTPStatus.SERVICE_UNAVAILABLE, "the gateway is waiting for the catalogue")
        return found, {
            n: each for n, each in documents.items() if self._is_recommendable(found.offers[n].article)
        }

    def _card(self, article: str) -> Card | None:
        cards = self.services.cache.state_of(self.publisher).cards
        return cards.get(cards.resolve(article) or "")

    def _is_recommendable(self, article: str) -> bool:
        services, publisher, card = self.services, self.publisher, self._card(article)
        now = time.time_ns() // 1_000_000 + services.ingestor.clocks.offset(publisher)
        return card is not None and card.is_recommendable(now, services.settings.of(publisher).max_age)

    async def get_background(self) -> None:
        respond_file(self.exchange, self.packed, self.digest, _HEADERS | {"Content-Type": "application/gzip"})

    async def register(self) -> None:
        try:
            registration = msgspec.json.decode(body_of(self.exchange, _MAX_BODY), type=Registration)
        except (msgspec.DecodeError, UnicodeDecodeError) as error:
            raise Refusal(HTTPStatus.BAD_REQUEST, str(error)) from None
        if registration.background != self.digest:
            raise Refusal(HTTPStatus.CONFLICT, "this publisher uses another background model")
        if not (model := public.public_model(self.background.terms(registration.words))):
            raise Refusal(HTTPStatus.BAD_REQUEST, "the profile has only words too common to match")
        token, profile = token_urlsafe(32), PublicProfile(model, registration.background)
        latest = await self.stores.run(self.publisher, lambda store: store.register(token, profile))
        if latest is None:
            raise Refusal(HTTPStatus.TOO_MANY_REQUESTS, "no more profiles are taken for now")
        self.send(Ticket(token, latest), HTTPStatus.CREATED)

    async def unregister(self) -> None:
        await self.stores.run(self.publisher, lambda store: store.unregister(self.token))
        self.exchange.respond(head_of(HTTPStatus.NO_CONTENT, _HEADERS.items()), b"")

    async def get_sketches(self, after: int) -> None:
        found, documents = await self._matching(lambda store: store.collect(self.token, after))
        sketches = [
            Sketch(
                number, whole.length, public.top_terms(whole, public.sketch_size(whole, found.profile.model))
            )
            for number, whole in documents.items()
        ]
        self.send(Sketches(sketches, found.up_to, found.up_to < found.latest))

    async def get_article(self, number: int) -> None:
        found, documents = await self._matching(lambda store: store.fetch(self.token, number))
        if not documents:
            raise Refusal(HTTPStatus.NOT_FOUND, "no such article is on offer to this profile")
        self.send(found.offers[number].full_text)
