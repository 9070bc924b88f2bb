"""The oldest servers that readnext works with. An older one is refused before it can fail obscurely."""

from contextlib import suppress
from typing import Any

from redis import ResponseError

from readnext.errors import UserError
from readnext.storage.connect import OUTAGES, Mongo, Redis, primaries

OLDEST = {"Redis": 7, "MongoDB": 6}


class TooOld(UserError):
    pass


def check_redis(redis: Redis) -> None:
    for server in primaries(redis):
        with suppress(*OUTAGES):  # a lost shard must not keep a process from the others
            _require("Redis", of_redis(server))


def check_mongodb(mongo: Mongo) -> None:
    _require("MongoDB", of_mongodb(mongo))


def of_redis(server: Redis) -> str:
    try:
        return str(server.info("server")["redis_version"])
    except ResponseError:  # an ACL can deny INFO, but not HELLO
        hello: Any = server.execute_command("HELLO", 2)  # type: ignore[no-untyped-call]
        return str(hello[hello.index(b"version") + 1].decode())


def of_mongodb(mongo: Mongo) -> str:
    return str(mongo.command("buildInfo")["version"])


def _require(server: str, version: str) -> None:
    if int(version.partition(".")[0]) < OLDEST[server]:
        raise TooOld(f"{server} {version} is too old: readnext needs version {OLDEST[server]} or later")
