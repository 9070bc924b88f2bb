"""One publisher's public profiles, and the latest articles that matched any of them.

An article is stored once, with a bit set for each profile that it matched, so that a story for everyone
costs no more than a story for one. Profiles may share a bit: check the match before acting on one.
"""

import time
from collections.abc import Iterable, Iterator
from datetime import UTC, datetime, timedelta
from functools import cached_property
from hashlib import sha256
from typing import Any, NamedTuple

import msgspec
import numpy as np
from msgspec import Struct
from pymongo import IndexModel, ReturnDocument
from pymongo.collection import Collection

from readnext.catalogue.full_text import FullText
from readnext.durations import DAY, MINUTE
from readnext.storage.connect import Document, Mongo
from readnext.storage.mongo.archive import DURABLE
from readnext.storage.redis import keys

PROFILES = "filter_profiles"
"""A document for each profile, whose name is its `reader`. It goes when it `lapses`."""
ARTICLES = "filter_articles"
"""A document for each article offered. Only the latest keep their `offer` and the profiles' `bits`."""
MARKS = "filter_marks"
"""For each publisher, the count `registered`, its `latest` article and the matcher's `position`."""
BITS = 2**17

_IN_FLIGHT = 100  # registrations, which may be stored in another order than they were numbered
_FULL_SECONDS = 5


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
    """What is stored in a token's place, so that a copy of the database opens no one's sketches."""
    return sha256(token.encode()).hexdigest()[:32]


def forget(mongo: Mongo, tokens: Iterable[str], publisher: str | None) -> None:
    whose = {} if publisher is None else {"publisher": publisher}
    named = {"reader": {"$in": list(map(name_of, tokens))}}
    mongo.get_collection(PROFILES, write_concern=DURABLE).delete_many(named | whose)


def create_indexes(mongo: Mongo) -> None:
    lapsing = IndexModel("lapses", expireAfterSeconds=0)
    by_number = IndexModel([("publisher", 1), ("number", 1)], unique=True)
    by_time = (IndexModel([("publisher", 1), (field, 1)]) for field in ("joined", "lapses"))
    mongo[PROFILES].create_indexes([lapsing, by_number, *by_time, IndexModel("reader")])
    mongo[ARTICLES].create_indexes([lapsing, by_number])


def _bit(name: str) -> int:
    return int(name[:8], 16) % BITS


def _in(duration: int) -> datetime:
    return datetime.now(UTC) + timedelta(milliseconds=duration)


class ProfileStore:
    def __init__(self, mongo: Mongo, publisher: str, limits: Limits = LIMITS) -> None:
        self._mongo = mongo.with_options(write_concern=DURABLE)
        self._articles, self._marks = self._mongo[ARTICLES], self._mongo[MARKS]
        self._publisher, self._own, self._limits = publisher, {"publisher": publisher}, limits
        self._full_until = 0.0

    @cached_property
    def _profiles(self) -> Collection[Document]:
        create_indexes(self._mongo)
        return self._mongo[PROFILES]

    def register(self, token: str, profile: PublicProfile) -> int | None:
        """Returns the number of the latest article, or None if a limit is reached."""
        lately = {"joined": {"$gte": _in(-MINUTE), "$lte": _in(MINUTE)}}
        if time.monotonic() < self._full_until:
            return None
        if self._profiles.count_documents(self._own | lately) >= self._limits.a_minute:
            return None
        if self.count_profiles() >= self._limits.profiles:
            self._full_until = time.monotonic() + _FULL_SECONDS  # counting so many takes a while
            return None
        marks, name = self._update_marks({"$inc": {"registered": 1}}), name_of(token)
        document = {"_id": self._id(name), "reader": name, "number": marks["registered"]}
        document |= {"joined": _in(0), "lapses": _in(self._limits.lease)}
        self._profiles.insert_one(self._own | document | {"profile": msgspec.msgpack.encode(profile)})
        return int(marks.get("latest", 0))

    def unregister(self, token: str) -> None:
        forget(self._mongo, [token], self._publisher)

    def collect(self, token: str, after: int) -> Collected | None:
        """The next page of articles with the profile's bit. None if there is no such profile."""
        if (profile := self._use(token)) is None:
            return None
        latest, page = self._mark("latest"), self._limits.page
        offers = self._offers({"$gt": after, "$lte": latest}, {"$bitsAllSet": [_bit(name_of(token))]})
        return Collected(profile, offers, max(offers) if len(offers) == page else latest, latest)

    def fetch(self, token: str, number: int) -> Collected | None:
        if (profile := self._use(token)) is None:
            return None
        return Collected(profile, self._offers(number, {"$exists": True}), number, number)

    def count_profiles(self) -> int:
        return self._profiles.count_documents(self._own | {"lapses": {"$gt": _in(0)}})

    def profiles_after(self, number: int) -> Iterator[tuple[int, str, PublicProfile]]:
        """Each with its number and name. A few from before come again, in case they were stored late."""
        later = {"number": {"$gt": number - _IN_FLIGHT}, "lapses": {"$gt": _in(0)}}
        for found in self._profiles.find(self._own | later).sort("number"):
            yield found["number"], found["reader"], _decode_profile(found["profile"])

    def offer(self, offer: MatchedArticle, names: Iterable[str]) -> None:
        """An article that was offered before only has its text corrected. One worker at a time may offer."""
        id, limits = {"_id": self._id(offer.article)}, self._limits
        content = {"offer": msgspec.msgpack.encode(offer), "lapses": _in(limits.lease)}
        bits = np.zeros(BITS, bool)
        bits[list(map(_bit, names))] = True
        if known := self._articles.find_one(id, ["number"]):
            number = known["number"]
            self._articles.update_one(id | {"offer": {"$exists": True}}, {"$set": content})
        elif bits.any():
            last = self._articles.find_one(self._own, ["number"], sort=[("number", -1)])
            number = max(self._mark("latest"), last["number"] if last else 0) + 1
            packed = np.packbits(bits, bitorder="little").tobytes()
            self._articles.insert_one(id | self._own | content | {"number": number, "bits": packed})
        else:
            return
        # Only now, so that no reader passes a number that is not stored yet.
        latest = self._update_marks({"$max": {"latest": number}})["latest"]
        dropped = {"number": {"$lte": latest - limits.ring, "$gt": latest - limits.ring - _IN_FLIGHT}}
        self._articles.update_many(self._own | dropped, {"$unset": {"offer": "", "bits": ""}})
        self._articles.delete_many(self._own | {"number": {"$lte": latest - limits.remembered}})

    def position(self) -> int:
        """How far into the stream articles have been offered, or 0."""
        return self._mark("position")

    def save_position(self, position: int) -> None:
        self._update_marks({"$set": {"position": position}})

    def _id(self, name: str) -> str:
        return keys.reader(self._publisher, name)

    def _use(self, token: str) -> PublicProfile | None:
        id, lease = {"_id": self._id(name_of(token))}, self._limits.lease
        if (found := self._profiles.find_one(id | {"lapses": {"$gt": _in(0)}})) is None:
            return None
        if found["lapses"] < _in(lease - lease // 1000):  # so that few polls write
            self._profiles.update_one(id, {"$set": {"lapses": _in(lease)}})
        return _decode_profile(found["profile"])

    def _offers(self, number: Any, bits: Document) -> dict[int, MatchedArticle]:
        found = self._articles.find(self._own | {"number": number, "bits": bits}, ["number", "offer"])
        page = found.sort("number").limit(self._limits.page)
        return {each["number"]: _decode_offer(each["offer"]) for each in page}

    def _mark(self, name: str) -> int:
        return int((self._marks.find_one({"_id": self._publisher}) or {}).get(name, 0))

    def _update_marks(self, change: Document) -> Any:
        return self._marks.find_one_and_update(
            {"_id": self._publisher}, change, upsert=True, return_document=ReturnDocument.AFTER
        )
