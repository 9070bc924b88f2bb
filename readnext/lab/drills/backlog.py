"""How much faster two workers drain a backlog than one."""

import signal
import time
from itertools import count, islice
from pathlib import Path
from threading import Event

import psutil
from msgspec import Struct

from readnext.lab.drills import growth
from readnext.lab.drills.fleet import Fleet
from readnext.lab.drills.servers import until
from readnext.local.stores import await_stores, store_parts
from readnext.local.supervisor import Supervisor
from readnext.settings import Settings
from readnext.storage.redis import keys, lists
from readnext.storage.redis.streams.appending import Admission

_PRIMING = 2000
_MESSAGES_IN_ALL = 10**8  # sets the pace of message time to that of a large site, ten a second


class Drain(Struct):
    workers: int
    seconds: float
    cpu_seconds: list[float]
    """Of each worker."""


def drain(
    folder: Path, workers: int, duties: list[str], messages: int, publishers: int, **values: object
) -> Drain:
    """The workers are running and have shared out the work. They are paused while the backlog builds up."""
    folder.mkdir()
    local = Settings.model_validate({"dir": folder})
    with (
        Supervisor(Event()) as supervisor,
        Fleet(folder, redis_url=local.redis, mongodb_url=local.mongodb, **values) as fleet,
    ):
        stores, numbers = fleet.stores, count()
        supervisor.start(store_parts(local))
        await_stores(supervisor, local, stores)
        parts = [fleet.start(f"worker-{number}", "worker", *duties) for number in range(workers)]
        fleet.await_parts()
        traffic = growth.months(_MESSAGES_IN_ALL, publishers)

        def is_drained() -> bool:
            places = [(keys.partition_of(s.publisher), s.position) for s in lists.standings(stores.redis)]
            return bool(places) and not (
                any(stores.streams.next_after(places)) or ("archive" in duties and stores.streams.backlog())
            )

        growth.append(stores, list(islice(traffic, _PRIMING)), numbers, Admission())
        time.sleep(5)
        until(is_drained, "the workers")
        for part in parts:
            part.child.send_signal(signal.SIGSTOP)
        for start in range(0, messages, 10_000):
            growth.append(stores, list(islice(traffic, min(10_000, messages - start))), numbers, Admission())
        processes = [psutil.Process(part.child.pid) for part in parts]
        before, began = [sum(each.cpu_times()[:2]) for each in processes], time.perf_counter()
        for part in parts:
            part.child.send_signal(signal.SIGCONT)
        until(is_drained, "the backlog to drain", 3600)
        spent = [sum(each.cpu_times()[:2]) - was for each, was in zip(processes, before, strict=True)]
        return Drain(workers, time.perf_counter() - began, spent)
