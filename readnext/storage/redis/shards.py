"""Work that spans partitions, done so that a lost shard of a cluster stops only its own.

Each function raises only if no shard answers. So on a single Redis it raises whenever its work does.
"""

import logging
import time
from collections.abc import Callable, Collection, Iterable, Mapping
from typing import TypeVar

from readnext.storage.cluster import FAILURES, Cluster
from readnext.storage.connect import Redis
from readnext.storage.redis import keys

K = TypeVar("K")
V = TypeVar("V")

ALL = range(keys.PARTITIONS)

_WARN_SECONDS = 60
_warn_at: dict[str, float] = {}


def layout(redis: Redis) -> dict[str, list[int]]:
    """The partitions of each shard, by its address. A single Redis is one shard."""
    if not isinstance(redis, Cluster):
        return {"": list(ALL)}
    return {"{}:{}".format(*at) if at else "no address": own for at, own in redis.shards().items()}


def gather(
    redis: Redis, ask: Callable[[list[int]], Mapping[K, V] | None], partitions: Collection[int] = ALL
) -> dict[K, V]:
    """Calls `ask` with each shard's share of the partitions, and joins the results of those that answer."""
    if not isinstance(redis, Cluster):
        return dict(ask(list(partitions)) or {}) if partitions else {}
    found: dict[K, V] = {}
    has_answered = has_failed = False
    for address, own in layout(redis).items():
        if wanted := [partition for partition in own if partition in partitions]:
            try:
                found.update(ask(wanted) or {})
                has_answered = True
            except FAILURES as error:
                has_failed = True
                _warn(address, error)
    if has_failed and not has_answered:
        redis.ping()
    return found


def for_each(redis: Redis, publishers: Iterable[str], do: Callable[[str], object]) -> None:
    """A shard's first failure skips the rest of its publishers."""
    publishers = list(publishers)

    def do_those_of(partitions: list[int]) -> None:
        for publisher in publishers:
            if keys.partition_of(publisher) in partitions:
                do(publisher)

    gather(redis, do_those_of, set(map(keys.partition_of, publishers)))


def on_each(redis: Redis, ask: Callable[[keys.PartitionKeys], V]) -> list[V]:
    """For the keys of which each shard has a copy, which is in its first partition."""
    return list(gather(redis, lambda own: {own[0]: ask(keys.OF[own[0]])}).values())


def on_first(redis: Redis, ask: Callable[[keys.PartitionKeys], V]) -> V:
    """As `on_each`, but it stops at the first answer."""
    *others, last = (keys.OF[own[0]] for own in layout(redis).values())
    for names in others:
        try:
            return ask(names)
        except FAILURES:
            continue
    return ask(last)


def reachable(redis: Redis) -> list[int]:
    """The partitions whose shards answer."""
    found = gather(redis, lambda own: dict.fromkeys(own, redis.exists(keys.OF[own[0]].marks)))
    return sorted(found)


def _warn(address: str, error: Exception) -> None:
    if time.monotonic() >= _warn_at.get(address, 0):
        _warn_at[address] = time.monotonic() + _WARN_SECONDS
        logging.getLogger("readnext").warning("the Redis shard at %s is left out: %.200s", address, error)
