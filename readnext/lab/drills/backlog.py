"""How much faster two workers drain a backlog than one."""

import signal
import time
from itertools import count, islice
from pathlib import Path
from threading import Event

import psutil
from msgspec import Struct

from readnext.lab.drills.deployment import Deployment
from readnext.lab.drills.memory_growth import append, months
from readnext.lab.system import cpu_seconds
from readnext.lab.waiting import until
from readnext.local.stores import await_stores, store_processes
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
        Deployment(folder, redis_url=local.redis, mongodb_url=local.mongodb, **values) as deployment,
    ):
        stores, numbers = deployment.stores, count()
        supervisor.start(store_processes(local))
        await_stores(supervisor, local, stores)
        children = [deployment.start(f"worker-{number}", "worker", *duties) for number in range(workers)]
        deployment.await_processes()
        traffic = months(_MESSAGES_IN_ALL, publishers)

        def is_drained() -> bool:
            places = [(keys.partition_of(s.publisher), s.position) for s in lists.statuses(stores.redis)]
            return bool(places) and not (
                any(stores.streams.next_after(places)) or ("archive" in duties and stores.streams.backlog())
            )

        append(stores, list(islice(traffic, _PRIMING)), numbers, Admission())
        time.sleep(5)
        until(is_drained, "the workers")
        for child in children:
            child.popen.send_signal(signal.SIGSTOP)
        for start in range(0, messages, 10_000):
            append(stores, list(islice(traffic, min(10_000, messages - start))), numbers, Admission())
        processes = [psutil.Process(child.popen.pid) for child in children]
        before, began = [cpu_seconds([each]) for each in processes], time.perf_counter()
        for child in children:
            child.popen.send_signal(signal.SIGCONT)
        until(is_drained, "the backlog to drain", 3600)
        spent = [cpu_seconds([each]) - was for each, was in zip(processes, before, strict=True)]
        return Drain(workers, time.perf_counter() - began, spent)
