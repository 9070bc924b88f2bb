"""The version of everything stored, which each process checks before it writes."""

from pymongo import ReturnDocument

from readnext.errors import UserError
from readnext.storage import keys
from readnext.storage.connect import Mongo, Redis

MONGODB = 1
COLLECTION = "format"


def refuse_newer(what: str, found: int, known: int) -> None:
    if found > known:
        raise UserError(f"{what} has format {found}, and this readnext reads up to {known}: upgrade readnext")


def check_redis(redis: Redis) -> None:
    if not (found := redis.get(keys.FORMAT_KEY)):
        redis.set(keys.FORMAT_KEY, keys.FORMAT, nx=True)
    refuse_newer("the data in Redis", int(found or 0), keys.FORMAT)


def check_mongodb(mongo: Mongo) -> None:
    found = mongo[COLLECTION].find_one_and_update(
        {"_id": "format"}, {"$max": {"format": MONGODB}}, upsert=True, return_document=ReturnDocument.AFTER
    )
    refuse_newer("the data in MongoDB", found["format"] if found else 0, MONGODB)
