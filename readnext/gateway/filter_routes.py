"""The publisher's side of `readnext filter`: public profiles come in, sketches and articles go out."""

import asyncio
import time
from collections.abc import Awaitable
from http import HTTPStatus
from pathlib import Path
from secrets import token_urlsafe
from typing import Any, NamedTuple, TypeVar

import msgspec
from tornado.web import Finish, RequestHandler

from readnext import access
from readnext.catalogue.cards import Card
from readnext.gateway.services import Services
from readnext.recommenders.language_models import public
from readnext.recommenders.language_models.models import DocumentModel
from readnext.recommenders.language_models.protocol import (
    Registration,
    SharedBackground,
    Sketch,
    Sketches,
    Ticket,
)
from readnext.storage.connect import OUTAGES
from readnext.storage.redis.profiles import Collected, PublicProfile, Subscriptions

T = TypeVar("T")

_MAX_BODY = 4096
_REDIS_SECONDS = 2


class _Served(NamedTuple):
    """Worked out at the start, so that no reply has to wait for it."""

    background: SharedBackground
    packed: bytes
    digest: str

    @classmethod
    def load(cls, file: Path) -> "_Served":
        background = SharedBackground.unpack(packed := file.read_bytes(), str(file))
        return cls(background, packed, background.digest)


def routes(services: Services) -> list[Any]:
    settings = services.settings
    files = {own.filter_background for own in (settings, *settings.publishers.values())}
    given = {"services": services, "backgrounds": {file: _Served.load(file) for file in files if file}}
    return [
        ("/filter/([^/]+)/background", _Background, given),
        ("/filter/([^/]+)/profile", _Profile, given),
        ("/filter/([^/]+)/sketches/([0-9]{1,12})", _Sketches, given),
        ("/filter/([^/]+)/articles/([0-9]{1,12})", _Article, given),
    ]


class _Handler(RequestHandler):
    def initialize(self, services: Services, backgrounds: dict[Path | None, _Served]) -> None:
        self.services, self._backgrounds = services, backgrounds

    def prepare(self) -> None:
        settings, publisher = self.services.settings, self.path_args[0]
        self.set_header("Cache-Control", "no-store")
        self.set_header("X-Content-Type-Options", "nosniff")
        if settings.feed_secret is None and not access.is_local(self.request.headers):
            raise self.refusal(HTTPStatus.FORBIDDEN, "this readnext answers only on its own machine")
        served = self._backgrounds.get(settings.of(publisher).filter_background)
        # A made-up publisher must not get storage of its own.
        is_real = publisher in settings.publishers or publisher in self.services.clocks
        if served is None or not is_real:
            raise self.refusal(HTTPStatus.NOT_FOUND, "no publisher of that id offers sketches here")
        self.background, self.packed, self.digest = served
        self.subscriptions = Subscriptions(self.services.redis, publisher)
        self.token = self.request.headers.get("Authorization", "").removeprefix("Bearer ")

    def refusal(self, status: HTTPStatus, reason: str) -> Finish:
        self.set_status(status)
        self.set_header("Content-Type", "text/plain; charset=utf-8")
        return Finish(f"{reason}\n")

    def send(self, answer: msgspec.Struct) -> None:
        self.set_header("Content-Type", "application/json")
        self.write(msgspec.json.encode(answer))

    async def stored(self, call: Awaitable[T]) -> T:
        try:
            async with asyncio.timeout(_REDIS_SECONDS):
                return await call
        except OUTAGES:
            raise self.refusal(HTTPStatus.SERVICE_UNAVAILABLE, "try again later") from None

    async def owned(self, call: Awaitable[Collected | None]) -> tuple[Collected, dict[int, DocumentModel]]:
        """What was found, and those of its articles that match the profile and are not withdrawn."""
        found = await self.stored(call)
        if found is None or found.profile.background != self.digest:
            self.set_header("WWW-Authenticate", "Bearer")
            raise self.refusal(HTTPStatus.UNAUTHORIZED, "no such profile: it may have lapsed")
        documents = {}
        for number, offer in found.offers.items():
            document = DocumentModel(offer.counts, sum(offer.counts.values()), self.background.model)
            if document.score(found.profile.model) > public.THRESHOLD:
                documents[number] = document
        if not all(self._card(found.offers[number].article) for number in documents):
            await asyncio.sleep(1)  # an article may be matched a moment before its card is made
        return found, {n: each for n, each in documents.items() if self._stands(found.offers[n].article)}

    def _card(self, article: str) -> Card | None:
        cards = self.services.cache.state_of(self.path_args[0]).cards
        return cards.get(cards.resolve(article) or "")

    def _stands(self, article: str) -> bool:
        services, publisher, card = self.services, self.path_args[0], self._card(article)
        now = time.time_ns() // 1_000_000 + services.clock_offset(publisher)
        return card is not None and card.is_recommendable(now, services.settings.of(publisher).max_age)


class _Background(_Handler):
    def get(self, _publisher: str) -> None:
        self.set_header("Content-Type", "application/gzip")
        self.write(self.packed)

    def compute_etag(self) -> str:
        return f'"{self.digest}"'


class _Profile(_Handler):
    async def post(self, _publisher: str) -> None:
        if len(self.request.body) > _MAX_BODY:
            raise self.refusal(HTTPStatus.REQUEST_ENTITY_TOO_LARGE, "a public profile is a few words")
        try:
            registration = msgspec.json.decode(self.request.body, type=Registration)
        except (msgspec.DecodeError, UnicodeDecodeError) as error:
            raise self.refusal(HTTPStatus.BAD_REQUEST, str(error)) from None
        if registration.background != self.digest:
            raise self.refusal(HTTPStatus.CONFLICT, "this publisher uses another background model")
        if not (model := public.public_model(self.background.terms(registration.words))):
            raise self.refusal(HTTPStatus.BAD_REQUEST, "the profile has only words too common to match")
        token, profile = token_urlsafe(32), PublicProfile(model, registration.background)
        if (latest := await self.stored(self.subscriptions.register(token, profile))) is None:
            raise self.refusal(HTTPStatus.TOO_MANY_REQUESTS, "no more profiles are taken for now")
        self.set_status(HTTPStatus.CREATED)
        self.send(Ticket(token, latest))

    async def delete(self, _publisher: str) -> None:
        await self.stored(self.subscriptions.forget(self.token))
        self.set_status(HTTPStatus.NO_CONTENT)


class _Sketches(_Handler):
    async def get(self, _publisher: str, after: str) -> None:
        found, documents = await self.owned(self.subscriptions.collect(self.token, int(after)))
        sketches = [
            Sketch(
                number, whole.length, public.top_terms(whole, public.sketch_size(whole, found.profile.model))
            )
            for number, whole in documents.items()
        ]
        self.send(Sketches(sketches, found.up_to, found.up_to < found.latest))


class _Article(_Handler):
    async def get(self, _publisher: str, number: str) -> None:
        found, documents = await self.owned(self.subscriptions.fetch(self.token, int(number)))
        if not documents:
            raise self.refusal(HTTPStatus.NOT_FOUND, "no such article is on offer to this profile")
        self.send(found.offers[int(number)].full_text)
