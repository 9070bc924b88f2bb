"""Who has been erased and when, by a digest of their id, so that an old message cannot bring them back."""

from collections.abc import Iterable, Mapping
from hashlib import sha256
from typing import Any

from pymongo import UpdateOne

from readnext.durations import SECOND
from readnext.feed.messages import Login, Message, PageMessage
from readnext.storage.connect import Mongo, Redis
from readnext.storage.redis import keys

FORMAT = 1
COLLECTION = "forgotten"
GRACE_PERIOD = SECOND
"""A gateway passes on any message younger than this unchecked, so `forget` waits longer before it erases."""

ErasureTimes = Mapping[str, float]
"""The time of erasure, by digest."""


def digest(reader: str, publisher: str | None) -> str:
    """Without a publisher, it stands for that id at every publisher."""
    return sha256(keys.reader(publisher or "", reader).encode()).hexdigest()[:32]


def covers_reader(times: ErasureTimes, publisher: str, reader: str | None, received: int) -> bool:
    if not times or reader is None:
        return False
    return any(received <= times.get(digest(reader, whose), -1) for whose in (publisher, None))


def covers(times: ErasureTimes, message: Message, received: int) -> bool:
    """Whether the message is from a reader who was erased after it came."""
    return any(
        covers_reader(times, message.publisher, reader, received) for reader in message_readers(message)
    )


def message_readers(message: Message) -> tuple[str | None, ...]:
    if isinstance(message, Login):
        return message.reader, message.anonymous
    return (message.reader,) if isinstance(message, PageMessage) else ()


def since(redis: Redis, time: int) -> ErasureTimes | None:
    """None if Redis has been wiped, until a worker has copied them to it again."""
    is_whole = redis.hexists(keys.OF[0].marks, "rebuilt")
    found: Any = redis.zrangebyscore(keys.FORGOTTEN, time, "+inf", withscores=True)
    is_whole = is_whole and redis.hexists(keys.OF[0].marks, "rebuilt")
    return {name.decode(): at for name, at in found} if is_whole else None


class ErasedReaders:
    def __init__(self, redis: Redis, mongo: Mongo) -> None:
        self._redis = redis
        self.documents = mongo[COLLECTION]
        """One small document for each reader erased, kept for good."""

    def add(self, digests: Iterable[str], time: int) -> None:
        change = {"$max": {"time": time, "format": FORMAT}}
        self.documents.bulk_write([UpdateOne({"_id": name}, change, upsert=True) for name in digests])
        self.publish()

    def unfinished(self, digests: list[str], publishers: Iterable[str]) -> list[str]:
        """Adds to the publishers whose models may know these readers, and returns them all."""
        these = {"_id": {"$in": digests}}
        self.documents.update_many(these, {"$addToSet": {"unfinished": {"$each": list(publishers)}}})
        return self.documents.distinct("unfinished", these)

    def finish(self, digests: list[str]) -> None:
        self.documents.update_many({"_id": {"$in": digests}}, {"$unset": {"unfinished": ""}})

    def times(self) -> dict[str, int]:
        return {found["_id"]: found["time"] for found in self.documents.find()}

    def publish(self) -> None:
        """Copies the latest to Redis, where gateways look before they drain an old spool."""
        if latest := {d["_id"]: d["time"] for d in self.documents.find().sort("time", -1).limit(100_000)}:
            self._redis.zadd(keys.FORGOTTEN, latest)
            self._redis.zremrangebyrank(keys.FORGOTTEN, 0, -len(latest) - 1)
