"""Figures for a command that must not wait for, or cannot rely on, the statistics worker."""

import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from secrets import token_hex

from readnext.durations import SECOND
from readnext.settings import Settings
from readnext.storage import keys, lists
from readnext.storage.figures import Figures, Overtaken
from readnext.storage.stores import Stores
from readnext.storage.streams import position_at
from readnext.workers.archiver import Archiver
from readnext.workers.statistics import STATISTICS, Counting, StatisticsJob

_PATIENCE = 15 * SECOND
_WRITE_EVERY = 20_000


def catch_up(stores: Stores, settings: Settings, publisher: str | None) -> bool:
    """Waits until the figures hold all that has come so far, counting it here if no worker does.

    False if the worker is too far behind to wait for.
    """
    began = stores.roster.now()
    if not any(STATISTICS in member.duties for member in stores.roster.members()):
        for id in _archived(stores, publisher):
            job = StatisticsJob(stores, settings, id)
            job.restore()
            with suppress(Overtaken):  # a worker has started meanwhile
                _count(stores, job)
        return True
    time.sleep(0.25)  # replies reach the streams by way of the spools
    waiting = {"", *(id for id in stores.streams.clocks() if publisher in (None, id))}
    end = position_at(stores.roster.now())
    while stores.roster.now() < began + _PATIENCE:
        reached = {s.publisher: s.position for s in lists.standings(stores.redis) if s.owner == STATISTICS}
        places = [(keys.partition_of(id), reached.get(id, 0)) for id in waiting]
        if all(following is None or following > end for following in stores.streams.next_after(places)):
            return True
        time.sleep(0.05)
    return False


@contextmanager
def recounted(stores: Stores, settings: Settings, publisher: str | None) -> Iterator[Figures]:
    """Figures worked out afresh from the archive, in collections that are dropped afterwards."""
    figures = Figures(stores.mongo, f"recount_{token_hex(4)}", stores.redis)
    try:
        for id in _archived(stores, publisher):
            _count(stores, Counting(figures, settings, id))
        yield figures
    finally:
        figures.drop()


def _archived(stores: Stores, publisher: str | None) -> Sequence[str]:
    Archiver(stores).drain()
    return [publisher, ""] if publisher else stores.archive.messages.distinct("publisher")


def _count(stores: Stores, counting: Counting) -> None:
    for number, found in enumerate(stores.archive.between(counting.publisher, counting.position, None), 1):
        counting.add(*found)
        if number % _WRITE_EVERY == 0:
            counting.write()
    counting.seal()
    counting.write()
