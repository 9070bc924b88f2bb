"""Metrics for a command that must not wait for, or cannot rely on, the statistics worker."""

import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from secrets import token_hex

from readnext.durations import SECOND
from readnext.settings import Settings
from readnext.storage.mongo.metrics import RECOUNT, MetricsStore, StaleWriter
from readnext.storage.redis import keys, lists, shards
from readnext.storage.redis.streams.end_offsets import end_offsets
from readnext.storage.stores import Stores
from readnext.workers.jobs.archiver import Archiver
from readnext.workers.jobs.statistics import STATISTICS, MetricsCounter, StatisticsJob

_PATIENCE = 15 * SECOND
_WRITE_EVERY = 20_000


def catch_up(stores: Stores, settings: Settings, publisher: str | None) -> bool:
    """Waits until the metrics hold all that has come so far, counting it here if no worker does.

    False if the worker is too far behind to wait for.
    """
    began = stores.registry.now()
    if _last_heartbeat(stores):
        time.sleep(0.05)  # replies reach the streams just after they are sent
    waiting = {id for id in stores.streams.clocks() if publisher in (None, id)}
    if keys.partition_of("") in shards.reachable(stores.redis):
        waiting.add("")
    ends = end_offsets(stores.redis, set(map(keys.partition_of, waiting)))
    while seen := _last_heartbeat(stores):
        is_alive = seen >= began  # a worker that was killed stays listed for some seconds
        reached = {s.publisher: s.position for s in lists.statuses(stores.redis) if s.owner == STATISTICS}
        places = [(keys.partition_of(id), reached.get(id, 0)) for id in waiting]
        following = zip(places, stores.streams.next_after(places), strict=True)
        if is_alive and all(at is None or at > ends[partition].position for (partition, _), at in following):
            return True
        if stores.registry.now() > began + _PATIENCE:
            return False
        time.sleep(0.05)
    for id in _archived(stores, publisher):
        job = StatisticsJob(stores, settings, id)
        job.restore()
        with suppress(StaleWriter):  # a worker has started meanwhile
            _count(stores, job)
    return True


@contextmanager
def recounted(stores: Stores, settings: Settings, publisher: str | None) -> Iterator[MetricsStore]:
    """Metrics worked out afresh from the archive, in collections that are dropped afterwards."""
    metrics = MetricsStore(stores.mongo, RECOUNT + token_hex(4), stores.redis)
    try:
        for id in _archived(stores, publisher):
            _count(stores, MetricsCounter(metrics, settings, id))
        yield metrics
    finally:
        metrics.drop()


def _last_heartbeat(stores: Stores) -> int:
    """Of any statistics worker; 0 if none is listed."""
    return max(
        (member.seen for member in stores.registry.members() if STATISTICS in member.duties), default=0
    )


def _archived(stores: Stores, publisher: str | None) -> Sequence[str]:
    Archiver(stores, lambda: shards.reachable(stores.redis)).drain()
    return [publisher, ""] if publisher else stores.archive.messages.distinct("publisher")


def _count(stores: Stores, counter: MetricsCounter) -> None:
    for number, found in enumerate(stores.archive.between(counter.publisher, counter.position, None), 1):
        counter.add(*found)
        if number % _WRITE_EVERY == 0:
            counter.write()
    counter.seal()
    counter.write()
