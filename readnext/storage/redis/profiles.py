"""One publisher's public profiles, and the latest articles that matched any of them.

An article is stored once, with a bit set for each profile that it matched, so that a story for everyone
costs no more than a story for one. Profiles may share a bit: check the match before acting on one.
"""

from collections.abc import Iterable, Iterator
from hashlib import sha256
from typing import Any, NamedTuple

import msgspec
import numpy as np
from msgspec import Struct

from readnext.catalogue.full_text import FullText
from readnext.durations import DAY
from readnext.storage.connect import AsyncRedis, Redis, client_of
from readnext.storage.redis import keys, scripts
from readnext.storage.redis.streams import encode

_SCRIPT = scripts.read("profiles")
_BITS = 2**17
_CHUNK = 1000


class Limits(Struct, frozen=True):
    profiles: int = 100_000
    a_minute: int = 600
    """New profiles."""
    lease: int = 30 * DAY
    """How long a profile outlives its last use."""
    ring: int = 1024
    """How many articles wait to be collected."""
    remembered: int = 20_000
    """How many articles are known to have been offered, so that an edit is not offered again."""
    page: int = 20
    bits: int = _BITS


LIMITS = Limits()


class PublicProfile(Struct, array_like=True):
    model: dict[str, float]
    """A probability for each term."""
    background: str


class MatchedArticle(Struct, array_like=True):
    article: str
    counts: dict[str, int]
    full_text: FullText


class Collected(NamedTuple):
    profile: PublicProfile
    offers: dict[int, MatchedArticle]
    """By number."""
    up_to: int
    latest: int


_decode_profile = msgspec.msgpack.Decoder(PublicProfile).decode
_decode_offer = msgspec.msgpack.Decoder(MatchedArticle).decode


def name_of(token: str) -> str:
    """What is stored in a token's place, so that a copy of Redis opens no one's sketches."""
    return sha256(token.encode()).hexdigest()[:32]


def _bit(name: str) -> int:
    return int(name[:8], 16) % _BITS


class _ScriptClient:
    def __init__(self, redis: Redis | AsyncRedis, publisher: str, limits: Limits = LIMITS) -> None:
        self._keys = keys.of_publisher(publisher).filtering(publisher)
        self._script, self._limits = redis.register_script(_SCRIPT), encode(limits)

    def _run(self, *arguments: str | bytes | int) -> Any:
        return self._script(list(self._keys), [self._limits, *arguments])


class Subscriptions(_ScriptClient):
    """A gateway's side."""

    def __init__(self, redis: AsyncRedis, publisher: str, limits: Limits = LIMITS) -> None:
        super().__init__(client_of(redis, keys.partition_of(publisher)), publisher, limits)

    async def register(self, token: str, profile: PublicProfile) -> int | None:
        """Returns the number of the latest article, or None if a limit is reached."""
        latest: int | None = await self._run("register", name_of(token), encode(profile))
        return latest

    async def forget(self, token: str) -> None:
        await self._run("forget", name_of(token))

    async def collect(self, token: str, after: int) -> Collected | None:
        """The next page of articles with the profile's bit. None if there is no such profile."""
        return _collected(await self._run("collect", name_of(token), _bit(name_of(token)), after))

    async def fetch(self, token: str, number: int) -> Collected | None:
        return _collected(await self._run("fetch", name_of(token), number))


def _collected(reply: Any) -> Collected | None:
    if reply is None:
        return None
    profile, offers, up_to, latest = reply
    by_number = {number: _decode_offer(offer) for number, offer in offers}
    return Collected(_decode_profile(profile), by_number, up_to, latest)


class MatchedArticles(_ScriptClient):
    """A worker's side."""

    def __init__(self, redis: Redis, publisher: str, limits: Limits = LIMITS) -> None:
        super().__init__(redis, publisher, limits)
        self._redis = redis

    def count_profiles(self) -> int:
        """After removing some that have lapsed."""
        self._run("sweep")
        return int(self._redis.zcard(self._keys.leases))

    def profiles_since(self, moment: int) -> Iterator[tuple[int, str, PublicProfile]]:
        """Each with the moment that it was registered, in that order, and its name."""
        while True:
            page: Any = self._redis.zrangebyscore(self._keys.joined, moment + 1, "+inf", 0, _CHUNK, True)
            if not page:
                return
            profiles: Any = self._redis.hmget(self._keys.profiles, [name for name, _ in page])
            for (name, joined), profile in zip(page, profiles, strict=True):
                moment = int(joined)
                if profile:
                    yield moment, name.decode(), _decode_profile(profile)

    def offer(self, offer: MatchedArticle, names: Iterable[str]) -> None:
        """An article that was offered before only has its text corrected."""
        bits = np.zeros(_BITS, bool)
        bits[list(map(_bit, names))] = True
        self._run("offer", offer.article, encode(offer), np.packbits(bits).tobytes() if bits.any() else b"")

    def forget(self, tokens: Iterable[str]) -> None:
        for token in tokens:
            self._run("forget", name_of(token))

    def position(self) -> int:
        """How far into the stream articles have been offered, or 0."""
        return int(self._redis.hget(self._keys.marks, "position") or 0)

    def mark(self, position: int) -> None:
        with self._redis.pipeline(transaction=False) as pipeline:
            pipeline.hset(self._keys.marks, "position", position)
            pipeline.pexpire(self._keys.marks, LIMITS.lease)
            pipeline.execute()
