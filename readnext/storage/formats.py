"""The version of everything stored, which each process checks before it writes."""

from secrets import token_hex

from pymongo import ReturnDocument, WriteConcern

from readnext.errors import UserError
from readnext.storage import versions
from readnext.storage.cluster import FAILURES
from readnext.storage.connect import Document, Mongo, Redis
from readnext.storage.redis import keys, shards

MONGODB = 2
"""Each migration raises it, whichever store it changes."""
COLLECTION = "format"


class UnfinishedRestore(UserError):
    pass


def refuse_newer(what: str, found: int, known: int) -> None:
    if found > known:
        raise UserError(f"{what} has format {found}, and this readnext reads up to {known}: upgrade readnext")


def check_redis(redis: Redis) -> None:
    found = of_redis(redis)
    versions.check_redis(redis)
    _require("the data in Redis", found, keys.FORMAT)


def of_redis(redis: Redis) -> int:
    """An empty Redis takes this version's format. So does a cluster while the shard that knows is lost."""
    try:
        found, began_from = redis.mget(keys.FORMAT_KEY, keys.MIGRATING)
    except FAILURES:
        if len(shards.reachable(redis)) == keys.PARTITIONS:
            raise
        return keys.FORMAT
    if not found:
        redis.set(keys.FORMAT_KEY, keys.FORMAT, nx=True)
    format = int(found or keys.FORMAT)
    return int(began_from) if began_from and format <= keys.FORMAT else format


def check_mongodb(mongo: Mongo) -> None:
    versions.check_mongodb(mongo)
    if is_restoring(mongo):
        raise UnfinishedRestore(
            "a restore has not finished, so data is missing: if it has stopped, run it again"
        )
    _require("the data in MongoDB", of_mongodb(mongo), MONGODB)


def of_mongodb(mongo: Mongo) -> int:
    """A new database takes this version's format."""
    found = mongo[COLLECTION].find_one_and_update(
        {"_id": "format"},
        {"$setOnInsert": {"format": MONGODB}},
        upsert=True,
        return_document=ReturnDocument.AFTER,
    )
    return int(found["format"]) if found else MONGODB


def set_mongodb(mongo: Mongo, format: int) -> None:
    _set(mongo, {"format": format})


def begin_restore(mongo: Mongo) -> None:
    _set(mongo, {"is_restoring": True, "restore": token_hex(8)})


def end_restore(mongo: Mongo) -> None:
    _set(mongo, {"is_restoring": False})


def is_restoring(mongo: Mongo) -> bool:
    return bool(mongo[COLLECTION].find_one({"is_restoring": True}))


def last_restore(mongo: Mongo) -> str:
    """An id that changes with each restore; empty before the first."""
    return str((mongo[COLLECTION].find_one() or {}).get("restore", ""))


def _set(mongo: Mongo, fields: Document) -> None:
    """Returns once this and every earlier write would survive a power cut or an election."""
    collection = mongo.get_collection(COLLECTION, write_concern=WriteConcern("majority", j=True))
    collection.update_one({"_id": "format"}, {"$set": fields}, upsert=True)


def _require(what: str, found: int, known: int) -> None:
    refuse_newer(what, found, known)
    if found < known:
        raise UserError(f"{what} has format {found}, and this readnext needs {known}: run `readnext migrate`")
