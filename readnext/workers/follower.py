"""Keeps a set of jobs supplied with their publishers' messages, in order and each once."""

from collections import defaultdict
from collections.abc import Callable, Iterable
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from threading import Event
from typing import Any, Protocol

import msgspec

from readnext.feed.messages import Message
from readnext.process import log
from readnext.storage import keys
from readnext.storage.connect import OUTAGES
from readnext.storage.stores import Stores
from readnext.storage.streams import RawEntry

_BATCH = 2000


class Job(Protocol):
    """Work on one publisher's messages, which can resume from a saved position."""

    publisher: str
    position: int

    def restore(self) -> None: ...
    def add(self, position: int, message: Message) -> None: ...
    def flush(self) -> None: ...
    def checkpoint(self, is_last: bool = False) -> Any: ...
    def save(self, snapshot: Any) -> None: ...
    def retire(self) -> None: ...


class Follower:
    """Runs one kind of job for every publisher that wants it, reading each partition once for them all.

    Whatever needs MongoDB happens aside, so that neither an outage nor a newcomer holds up the rest.
    """

    def __init__(self, stores: Stores, name: str, create: Callable[[str], Job], stopping: Event) -> None:
        self.wanted: Iterable[str] = ()
        self._stores, self._name, self._create, self._stopping = stores, name, create, stopping
        self._live: dict[str, Job] = {}
        self._behind: dict[str, Future[Job]] = {}
        self._saving: dict[str, Future[None]] = {}
        self._aside = ThreadPoolExecutor(4, name)

    def step(self) -> bool:
        """True if more messages are waiting."""
        self._muster()
        partitions = defaultdict(list)
        for job in self._live.values():
            partitions[keys.partition_of(job.publisher)].append(job)
        has_more = False
        for partition, jobs in partitions.items():
            has_more |= self._advance(partition, jobs)
        for publisher, job in self._live.items():
            job.flush()
            is_saving = publisher in self._saving and not self._saving[publisher].done()
            if not is_saving and (snapshot := job.checkpoint()):
                self._saving[publisher] = self._aside.submit(job.save, snapshot)
        return has_more

    def close(self) -> None:
        self._aside.shutdown(cancel_futures=True)
        with suppress(*OUTAGES):  # the next start then learns a little more from the archive
            for job in self._live.values():
                if snapshot := job.checkpoint(is_last=True):
                    job.save(snapshot)

    def _muster(self) -> None:
        wanted = set(self.wanted)
        for publisher in wanted - self._live.keys() - self._behind.keys():
            self._behind[publisher] = self._aside.submit(self._start, publisher)
        for publisher, catching_up in list(self._behind.items()):
            if catching_up.done():
                del self._behind[publisher]
                self._live[publisher] = catching_up.result()
        for publisher in self._live.keys() - wanted:
            self._saving.pop(publisher, None)
            self._aside.submit(self._live.pop(publisher).retire)

    def _advance(self, partition: int, jobs: list[Job]) -> bool:
        """One read serves all the jobs within its reach; jobs further ahead get a read of their own."""
        has_more = False
        while jobs:
            after = min(job.position for job in jobs)
            floor, entries = self._stores.streams.read(partition, after, _BATCH)
            if floor is not None and after < floor:
                for job in [job for job in jobs if job.position < floor]:
                    jobs.remove(job)
                    del self._live[job.publisher]
                    self._behind[job.publisher] = self._aside.submit(self._catch_up, job)
                continue
            if not entries:
                break
            end = entries[-1].position
            _deal(entries, {job.publisher: job for job in jobs})
            has_more |= len(entries) == _BATCH
            jobs = [job for job in jobs if job.position > end]
        return has_more

    def _start(self, publisher: str) -> Job:
        while True:
            job = self._create(publisher)
            try:
                job.restore()
            except OUTAGES as error:
                self._wait_out(error)
            else:
                return self._catch_up(job)

    def _catch_up(self, job: Job) -> Job:
        """Brings a job to the head of its stream without publishing, so that lists never go back in time."""
        partition = keys.partition_of(job.publisher)
        while not self._stopping.is_set():
            try:
                floor, entries = self._stores.streams.read(partition, job.position, _BATCH)
                if floor is None or job.position < floor:
                    for position, message in self._stores.archive.between(job.publisher, job.position, floor):
                        job.add(position, message)
                        if self._stopping.is_set():
                            return job
                    if floor is None:
                        break
                    job.position = floor
                else:
                    _deal(entries, {job.publisher: job})
                    if len(entries) < _BATCH:
                        break
            except OUTAGES as error:
                self._wait_out(error)
        return job

    def _wait_out(self, outage: Exception) -> None:
        log.warning("%s cannot catch up yet: %.200s", self._name, outage)
        if self._stopping.wait(1):
            raise outage


def _deal(entries: list[RawEntry], jobs: dict[str, Job]) -> None:
    for entry in entries:
        try:
            message = entry.delivery().message
        except (msgspec.DecodeError, ValueError):  # the archiver sets it aside
            continue
        job = jobs.get(message.publisher)
        if job is not None and entry.position > job.position:
            job.add(entry.position, message)
    for job in jobs.values() if entries else ():
        job.position = max(job.position, entries[-1].position)
