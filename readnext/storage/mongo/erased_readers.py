"""Who has been erased and when, by a digest of their id, so that an old message cannot bring them back."""

from collections.abc import Iterable, Mapping
from hashlib import sha256
from itertools import chain
from typing import Any

from pymongo import UpdateOne

from readnext.durations import SECOND
from readnext.feed.messages import Login, Message, PageMessage
from readnext.storage.connect import Mongo, Redis
from readnext.storage.redis import keys, shards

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

    def read(names: keys.PartitionKeys) -> Any:
        is_whole = redis.hexists(names.marks, "rebuilt")
        found = redis.zrangebyscore(names.forgotten, time, "+inf", withscores=True)
        return found if is_whole and redis.hexists(names.marks, "rebuilt") else None

    copies = shards.on_each(redis, read)  # all of them, since a shard that was lost may have missed some
    if not copies or None in copies:
        return None
    return {name.decode(): at for name, at in sorted(chain(*copies), key=lambda pair: pair[1])}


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
        latest = {d["_id"]: d["time"] for d in self.documents.find().sort("time", -1).limit(100_000)}

        def write(names: keys.PartitionKeys) -> None:
            self._redis.zadd(names.forgotten, latest)
            self._redis.zremrangebyrank(names.forgotten, 0, -len(latest) - 1)

        if latest:
            shards.on_each(self._redis, write)
