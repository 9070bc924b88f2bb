"""Format 1 kept the filtering profiles and their articles in Redis, where eviction or a wipe lost them."""

import re
from collections.abc import Sequence
from datetime import UTC, datetime, timedelta
from typing import Any

import msgspec
import numpy as np

from readnext.storage.connect import Document
from readnext.storage.mongo import erased_readers, profiles
from readnext.storage.mongo.archive import DURABLE
from readnext.storage.redis import keys
from readnext.storage.stores import Stores

_NAMES = "marks", "profiles", "leases", "joined", "numbers", "articles", "matches"
_KEY = re.compile(r"(readnext2:\{\w+\}:filter:\d+:(.*):)[a-z]+", re.DOTALL)
_RING = 1024
_CHUNK = 1000


def from_redis(stores: Stores) -> None:
    redis: Any = stores.redis
    found = (_KEY.fullmatch(key.decode()) for key in redis.scan_iter("readnext2:*:filter:*", count=_CHUNK))
    for prefix, publisher in {match.groups() for match in found if match}:
        names = [prefix + name for name in _NAMES]
        scans = redis.hscan_iter, redis.hscan_iter, *[redis.zscan_iter] * 3, redis.hscan_iter
        tables = [list(scan(key, count=_CHUNK)) for scan, key in zip(scans, names, strict=False)]
        _store(stores, publisher, [*tables, redis.get(names[-1])])
        redis.delete(*names)


def from_backup(stores: Stores, packed: bytes) -> None:
    """It has, by publisher, the type and content of each key."""
    for publisher, saved in msgspec.msgpack.decode(packed, type=dict[str, list[tuple[bytes, Any]]]).items():
        _store(stores, publisher, [content for _, content in saved])


def _store(stores: Stores, publisher: str, contents: Sequence[Any]) -> None:
    """Any of the keys may have been evicted. The marks are stored last, and so tell that all is done."""
    if stores.mongo[profiles.MARKS].find_one({"_id": publisher}):
        return
    marks, packed, leases, joined, numbers, ring = (dict(pairs or ()) for pairs in contents[:-1])
    matches, size, erased = contents[-1] or b"", profiles.BITS // 8, stores.erased_readers.times()
    now = datetime.now(UTC)
    lapses = now + timedelta(milliseconds=profiles.LIMITS.lease)
    readers = [
        {
            "_id": keys.reader(publisher, name.decode()),
            "reader": name.decode(),
            "number": number,
            "profile": packed[name],
            "joined": datetime.fromtimestamp(joined.get(name, 0) / 1e6, UTC),
            "lapses": datetime.fromtimestamp(leases[name] / 1e3, UTC) if name in leases else lapses,
        }
        for number, name in enumerate(sorted(packed), 1)
        if not erased_readers.covers_reader(erased, publisher, name.decode(), 0)
    ]
    latest = int(marks.get(b"number") or max(numbers.values(), default=0))
    by_number: dict[int, Document] = {
        int(number): {"_id": keys.reader(publisher, id.decode())} for id, number in numbers.items()
    }
    for number in range(max(1, latest - _RING + 1), latest + 1):
        if offer := ring.get(b"%d" % (place := number % _RING)):
            id = msgspec.msgpack.decode(offer, type=profiles.MatchedArticle).article
            # Redis counts a byte's bits from the highest, and MongoDB from the lowest.
            bits = np.unpackbits(np.frombuffer(matches[place * size : (place + 1) * size], np.uint8))
            by_number[number] = {"_id": keys.reader(publisher, id), "offer": offer}
            by_number[number]["bits"] = np.packbits(bits, bitorder="little").tobytes()
    articles = [each | {"number": number, "lapses": lapses} for number, each in sorted(by_number.items())]
    mongo = stores.mongo.with_options(write_concern=DURABLE)
    profiles.create_indexes(mongo)
    for name, documents in (profiles.PROFILES, readers), (profiles.ARTICLES, articles):
        mongo[name].delete_many({"publisher": publisher})  # what an interrupted run has left
        if unique := {each["_id"]: each | {"publisher": publisher} for each in documents}:
            mongo[name].insert_many(unique.values())
    counts = {"registered": len(packed), "latest": latest, "position": int(marks.get(b"position", 0))}
    mongo[profiles.MARKS].insert_one({"_id": publisher, **counts})
