"""Keeps a set of jobs supplied with their publishers' messages, in order and each once."""

import math
import time
from collections import defaultdict
from collections.abc import Callable, Collection, Iterator, Mapping
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import partial
from typing import Any, Protocol

from readnext.durations import SECOND
from readnext.feed.messages import Message
from readnext.process import log
from readnext.storage.connect import OUTAGES
from readnext.storage.redis import keys
from readnext.storage.redis.leases import Lease, LeaseLost
from readnext.storage.redis.streams import time_at
from readnext.storage.redis.streams.end_offsets import EndOffset, end_offsets
from readnext.storage.stores import Stores
from readnext.workers.runtime.batch_boundaries import QUIET_SECONDS, TICK, tick_at
from readnext.workers.runtime.record_batches import RecordBatch, RecordBatchCache, read_stretch

_LONGEST_RETRY_SECONDS = 60
_PROGRESS_EVERY = 2000
_TURN_SECONDS = 2


class Job(Protocol):
    """Work on one publisher's messages, which can resume from a saved position.

    One that raises anything but an outage is thrown away, and a new one restored. So is one that has a
    method `is_outdated` which returns true, but it goes on working until the new one has caught up.
    One that has a method `reach` is told the moment before which it has been given every message.
    None may alter a message, which other jobs are given too.
    """

    publisher: str
    position: int

    def restore(self) -> None: ...
    def add(self, position: int, message: Message) -> None: ...
    def flush(self) -> None: ...
    def checkpoint(self, is_last: bool = False) -> Any: ...
    def save(self, snapshot: Any) -> None: ...
    def retire(self) -> None: ...


@dataclass(eq=False)
class _Subscription:
    """One publisher's job, for as long as one lease lasts."""

    publisher: str
    lease: Lease
    job: Job | None = None
    arriving: Future[Job | None] | None = None
    writing: Future[None] | None = None
    is_closed: bool = False
    failures: int = 0
    retry_at: float = 0

    @property
    def is_writing(self) -> bool:
        return self.writing is not None and not self.writing.done()


class StreamConsumer:
    """Runs one kind of job for every publisher that wants it, reading each partition once for them all.

    Whatever needs MongoDB happens aside, so that neither an outage nor a newcomer holds up the rest.
    """

    def __init__(
        self,
        stores: Stores,
        name: str,
        create: Callable[[str, Lease], Job],
        shared: RecordBatchCache | None = None,
    ) -> None:
        self.orders: tuple[Collection[str], Mapping[int, Lease]] = (), {}
        """The publishers that want this job anywhere, and this worker's leases by partition."""
        self._stores, self._name, self._create = stores, name, create
        self._read = shared.read if shared else partial(read_stretch, stores.streams)
        self._seats: dict[str, _Subscription] = {}
        self._readers, self._writers = ThreadPoolExecutor(4, name), ThreadPoolExecutor(2, name)
        self._outage: Exception | None = None
        self._read_at = time.monotonic()

    def step(self) -> float:
        """Returns the seconds until the next is due. An outage is raised after all else has been tried."""
        self._muster()
        partitions: dict[int, dict[str, _Subscription]] = defaultdict(dict)
        for seat in self._seats.values():
            if seat.job and not seat.is_closed and seat.lease.is_held:
                partitions[seat.lease.unit.partition][seat.publisher] = seat
        found = self._heads(partitions)
        into_tick = tick_at(self._name, min(head.time for head in found.values()))[1] if found else 0
        due = time.monotonic() + (TICK - into_tick) / SECOND
        for partition, head in found.items():
            try:
                if self._advance(partition, head.position, partitions[partition]):
                    due = 0
            except OUTAGES as error:
                self._outage = error
                continue
            for seat in partitions[partition].values():
                if job := seat.job:
                    self._publish(seat, head.time if job.position >= head.position else time_at(job.position))
        if outage := self._outage:
            self._outage = None
            raise outage
        is_quiet = time.monotonic() - self._read_at > QUIET_SECONDS
        return max(0, due - time.monotonic()) + is_quiet * TICK / SECOND

    def close(self) -> None:
        for seat in self._seats.values():
            self._close(seat, is_wanted=True)
        self._readers.shutdown(cancel_futures=True)
        self._writers.shutdown()

    def _muster(self) -> None:
        wanted, leases = self.orders
        for publisher, seat in list(self._seats.items()):
            if seat.lease.is_lost or seat.lease.leaving_since or publisher not in wanted:
                self._close(seat, publisher in wanted)
            if seat.is_closed and not seat.is_writing:
                del self._seats[publisher]
        busy = {seat.lease for seat in self._seats.values()}
        for lease in leases.values():
            lease.is_wound_up = lease.leaving_since is not None and lease not in busy
        for publisher in wanted:
            if publisher not in self._seats:
                found = leases.get(keys.partition_of(publisher))
                if found and found.is_held and not found.leaving_since:
                    self._seats[publisher] = _Subscription(publisher, found)
        for seat in self._seats.values():
            if not seat.is_closed:
                with self._guard(seat):
                    self._fill(seat)

    def _fill(self, seat: _Subscription) -> None:
        if seat.arriving is None:
            is_needed = seat.job is None or getattr(seat.job, "is_outdated", bool)()
            if is_needed and time.monotonic() >= seat.retry_at and not seat.is_writing:
                seat.arriving = self._readers.submit(self._catch_up, seat, None)
        elif seat.arriving.done():
            arrived, seat.arriving = seat.arriving, None
            seat.job = arrived.result()

    def _heads(self, partitions: Collection[int]) -> dict[int, EndOffset]:
        try:
            return end_offsets(self._stores.redis, partitions)
        except OUTAGES as error:
            self._outage = error
        found: dict[int, EndOffset] = {}
        for partition in partitions if len(partitions) > 1 else ():  # a cluster's other shards may answer
            with suppress(*OUTAGES):
                found |= end_offsets(self._stores.redis, [partition])
        return found

    def _publish(self, seat: _Subscription, reached: int) -> None:
        if (job := seat.job) and seat.lease.is_held:
            with self._guard(seat):
                if reach := getattr(job, "reach", None):
                    reach(reached)
                job.flush()
                if not seat.arriving:
                    self._save_progress(seat, job)

    def _save(self, seat: _Subscription, job: Job, snapshot: Any) -> None:
        try:
            if seat.lease.is_held:
                job.save(snapshot)
                seat.failures = 0
                self._stores.leases.renew([seat.lease])
                if seat.lease.is_lost:  # perhaps to `forget`, whose reader the snapshot may still name
                    self._stores.snapshots.discard(seat.publisher, self._name)
        except Exception as error:  # the next start then learns a little more from the archive
            is_fault = not isinstance(error, (*OUTAGES, LeaseLost))
            log.warning("%s of %r is not saved: %.200s", self._name, seat.publisher, error, exc_info=is_fault)

    def _close(self, seat: _Subscription, is_wanted: bool) -> None:
        """Leaves the job's state for its next owner or, if there is to be none, removes it."""
        job, earlier = seat.job, seat.writing
        seat.job, seat.is_closed = None, True

        def finish() -> None:
            if earlier:
                earlier.result()
            with suppress(*OUTAGES, LeaseLost):
                if job and seat.lease.is_held and not is_wanted:
                    job.retire()
                elif job and seat.lease.is_held:
                    job.flush()
                    if snapshot := job.checkpoint(is_last=True):
                        self._save(seat, job, snapshot)

        if job:
            seat.writing = self._writers.submit(finish)

    @contextmanager
    def _guard(self, seat: _Subscription) -> Iterator[None]:
        try:
            yield
        except LeaseLost:
            seat.job = None
        except OUTAGES as error:
            self._outage = error
        except Exception as error:
            self._drop(seat, error)

    def _drop(self, seat: _Subscription, error: Exception) -> None:
        log.error("%s failed for %r, and starts again", self._name, seat.publisher, exc_info=error)
        seat.retry_at = time.monotonic() + min(2**seat.failures - 1, _LONGEST_RETRY_SECONDS)
        seat.job, seat.failures = None, min(seat.failures + 1, 10)

    def _advance(self, partition: int, head: int, seats: dict[str, _Subscription]) -> bool:
        """One read serves all the jobs within its reach; jobs further ahead get a read of their own."""
        has_more = False
        jobs = {publisher: seat.job for publisher, seat in seats.items() if seat.job}
        while jobs and (after := min(job.position for job in jobs.values())) < head:
            stretch = self._read(partition, after)
            if (floor := stretch.floor) is not None and after < floor:
                for publisher in [publisher for publisher, job in jobs.items() if job.position < floor]:
                    self._send_back(seats[publisher], jobs.pop(publisher))
                continue
            if stretch.end == after:
                break
            self._read_at = time.monotonic()
            for publisher, error in _deal(stretch, jobs).items():
                self._drop(seats[publisher], error)
            if stretch.has_more:  # the other partitions get their turn first
                has_more = True
                jobs = {publisher: job for publisher, job in jobs.items() if job.position > stretch.end}
        return has_more

    def _send_back(self, seat: _Subscription, job: Job) -> None:
        """To the archive, for what the stream has dropped. It publishes first, as it may never catch up."""
        self._publish(seat, time_at(job.position))
        if seat.job and not seat.arriving:
            seat.arriving = self._readers.submit(self._catch_up, seat, job)
        seat.job = None

    def _catch_up(self, seat: _Subscription, job: Job | None) -> Job | None:
        """A new job reads up to the head before it may publish, so that lists never go back in time.

        That is the head as it is now: under overload, a job that chased it would never arrive.
        A job that has only fallen behind takes short turns, and publishes between them.
        """
        has_warned, head, partition = False, None, seat.lease.unit.partition
        turn_ends = time.monotonic() + _TURN_SECONDS if job else math.inf

        def is_enough(job: Job) -> bool:
            is_level = head is not None and 0 < head.position <= job.position
            return is_level or seat.is_closed or time.monotonic() >= turn_ends

        while not seat.is_closed:
            try:
                head = head or end_offsets(self._stores.redis, [partition])[partition]
                if job is None:
                    restored = self._create(seat.publisher, seat.lease)
                    restored.restore()
                    job = restored
                if not self._read_on(seat, job, is_enough) or is_enough(job):
                    return job
            except OUTAGES as error:
                if not has_warned:
                    log.warning("%s of %r cannot catch up yet: %.200s", self._name, seat.publisher, error)
                has_warned = True
                time.sleep(0.3)
        return None

    def _read_on(self, seat: _Subscription, job: Job, is_enough: Callable[[Job], bool]) -> bool:
        """True if more is waiting."""
        stretch = read_stretch(self._stores.streams, seat.lease.unit.partition, job.position)
        if (floor := stretch.floor) is not None and job.position >= floor:
            for error in _deal(stretch, {job.publisher: job}).values():
                raise error
            self._save_progress(seat, job)
            return stretch.has_more
        archived = self._stores.archive.between(job.publisher, job.position, floor)
        for number, (position, message) in enumerate(archived, 1):
            job.add(position, message)
            if is_enough(job):
                return True
            if number % _PROGRESS_EVERY == 0:
                self._save_progress(seat, job)
        job.position = floor or job.position
        return floor is not None

    def _save_progress(self, seat: _Subscription, job: Job) -> None:
        if seat.lease.is_held and not (seat.is_closed or seat.is_writing) and (snapshot := job.checkpoint()):
            seat.writing = self._writers.submit(self._save, seat, job, snapshot)


def _deal(stretch: RecordBatch, jobs: dict[str, Job]) -> dict[str, Exception]:
    """Jobs that fail are taken out, and their errors returned."""
    errors = {}
    for position, message in stretch.messages:
        job = jobs.get(message.publisher)
        if job is not None and position > job.position:
            try:
                job.add(position, message)
            except Exception as error:
                errors[jobs.pop(message.publisher).publisher] = error
    for job in jobs.values():
        job.position = max(job.position, stretch.end)
    return errors
