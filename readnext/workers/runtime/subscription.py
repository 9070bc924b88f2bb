"""The life of one publisher's job in a worker: catching up, saving, failing and closing."""

import math
import time
from collections.abc import Callable
from concurrent.futures import Executor, Future
from contextlib import closing, suppress
from dataclasses import dataclass
from random import uniform
from typing import Any

from readnext.process import log
from readnext.storage.connect import OUTAGES
from readnext.storage.redis.leases import Lease, LeaseLost
from readnext.storage.redis.lists import ListWriter
from readnext.storage.redis.streams.end_offsets import end_offsets
from readnext.storage.stores import Stores
from readnext.workers.runtime.job import Job
from readnext.workers.runtime.record_batches import deliver, read_batch

_LONGEST_RETRY_SECONDS = 60
_PROGRESS_EVERY = 2000
_TURN_SECONDS = 2
_IDLE_SECONDS = 4, 120
"""The first pause of an idle job, which doubles, and the longest."""


@dataclass(eq=False)
class Subscription:
    """It lasts as long as one lease. Whatever needs MongoDB runs in the two executors."""

    publisher: str
    lease: Lease
    stores: Stores
    create: Callable[[str, Lease], Job]
    readers: Executor
    writers: Executor
    job: Job | None = None
    is_behind: bool = False
    """Whether the job is reading the archive, and so takes nothing from the consumer."""
    is_closed: bool = False
    _catching_up: Future[Job | None] | None = None
    _saving: Future[None] | None = None
    _failures: int = 0
    _retry_at: float = 0
    published_at: float = 0
    _idle_until: float = 0
    _idle_pause: float = 0

    @property
    def is_saving(self) -> bool:
        return self._saving is not None and not self._saving.done()

    def idle_writer(self) -> ListWriter | None:
        """An idle job runs ever more seldom. In between, this is to confirm its lists."""
        if self.job and time.monotonic() < self._idle_until and not self._catching_up:
            writer = self.job.idle_writer()
            return writer if writer and writer.is_in_step else None
        return None

    def ensure_job(self) -> None:
        """Starts a job if one is needed, and puts it to work once it has caught up."""
        if self._catching_up is None:
            is_needed = self.lease.is_held and (self.job is None or self.job.is_outdated())
            if is_needed and time.monotonic() >= self._retry_at and not self.is_saving:
                self._catching_up = self.readers.submit(self._catch_up, None)
        elif self._catching_up.done():
            done, self._catching_up = self._catching_up, None
            if done.exception() and self.is_behind:
                self.replace(None)
            self.replace(done.result())

    def replace(self, job: Job | None) -> None:
        if self.job and self.job is not job:
            self.job.close()
        self.job, self.is_behind = job, False
        self.wake()

    def wake(self) -> None:
        self._idle_until = self._idle_pause = 0

    def publish(self, watermark: int) -> None:
        if (job := self.job) and self.lease.is_held:
            job.advance(watermark)
            job.flush()
            self.published_at, writer = time.monotonic(), job.idle_writer()
            if writer and writer.position == job.position:
                self._idle_pause = min(max(2 * self._idle_pause, _IDLE_SECONDS[0]), _IDLE_SECONDS[1])
                # At random, or jobs that began together would always run together.
                self._idle_until = self.published_at + self._idle_pause * uniform(0.6, 1)
            else:
                self.wake()
            if not self._catching_up:
                self._checkpoint(job)

    def read_archive(self) -> None:
        """For what the stream has dropped."""
        self.is_behind = True
        if self.job and not self._catching_up:
            self._catching_up = self.readers.submit(self._catch_up, self.job)

    def fail(self, error: Exception) -> None:
        log.error("%s failed for %r, and starts again", self.lease.unit.name, self.publisher, exc_info=error)
        self._retry_at = time.monotonic() + min(2**self._failures - 1, _LONGEST_RETRY_SECONDS)
        self._failures = min(self._failures + 1, 10)
        self.replace(None)

    def close(self, is_wanted: bool) -> None:
        """Leaves the job's state for its next owner or, if there is to be none, removes it."""
        job, earlier = self.job, self._saving
        self.job, self.is_closed = None, True

        def finish(job: Job) -> None:
            if earlier:
                earlier.result()
            with closing(job), suppress(*OUTAGES, LeaseLost):
                if self.is_behind or not self.lease.is_held:
                    return
                if not is_wanted:
                    job.retire()
                    return
                job.flush()
                if snapshot := job.checkpoint(is_last=True):
                    self._save(job, snapshot)

        if job:
            self._saving = self.writers.submit(finish, job)

    def _checkpoint(self, job: Job) -> None:
        if self.lease.is_held and not (self.is_closed or self.is_saving) and (snapshot := job.checkpoint()):
            self._saving = self.writers.submit(self._save, job, snapshot)

    def _save(self, job: Job, snapshot: Any) -> None:
        name = self.lease.unit.name
        try:
            if self.lease.is_held:
                job.save(snapshot)
                self._failures = 0
                self.stores.leases.renew([self.lease])
                if self.lease.is_lost:  # perhaps to `forget`, whose reader the snapshot may still name
                    self.stores.snapshots.discard(self.publisher, name)
        except Exception as error:  # the next start then learns a little more from the archive
            is_fault = not isinstance(error, (*OUTAGES, LeaseLost))
            log.warning("%s of %r is not saved: %.200s", name, self.publisher, error, exc_info=is_fault)

    def _catch_up(self, job: Job | None) -> Job | None:
        """A new job reads to the end offset before it may publish, so that lists never go back in time.

        That is the offset as it is now: under overload, a job that chased it would never arrive.
        A job that has only fallen behind takes short turns, and publishes between them.
        """
        has_warned, end, (name, partition) = False, None, self.lease.unit
        has_skipped = False
        turn_ends = time.monotonic() + _TURN_SECONDS if job else math.inf

        def is_enough(job: Job) -> bool:
            has_caught_up = end is not None and 0 < end.position <= job.position
            return has_caught_up or self.is_closed or time.monotonic() >= turn_ends

        while not self.is_closed:
            try:
                end = end or end_offsets(self.stores.redis, [partition])[partition]
                if job is None:
                    restored = self.create(self.publisher, self.lease)
                    restored.restore()
                    job = restored
                elif not has_skipped and turn_ends < math.inf:
                    job.skip_stale()
                has_skipped = True
                job.set_stream_time(end.time)
                if not self._read_on(job, is_enough) or is_enough(job):
                    return job
            except OUTAGES as error:
                if not has_warned:
                    log.warning("%s of %r cannot catch up yet: %.200s", name, self.publisher, error)
                has_warned = True
                if not self.lease.is_held:  # its shard may be lost, and other publishers need this thread
                    if job and job is not self.job:
                        job.close()
                    return self.job
                time.sleep(0.3)
        return None

    def _read_on(self, job: Job, is_enough: Callable[[Job], bool]) -> bool:
        """True if more is waiting."""
        batch = read_batch(self.stores.streams, self.lease.unit.partition, job.position)
        if (floor := batch.floor) is not None and job.position >= floor:
            for error in deliver(batch, {job.publisher: job}).values():
                raise error
            self._checkpoint(job)
            return batch.has_more
        archived = self.stores.archive.identified_between(job.publisher, job.position, floor)
        for number, record in enumerate(archived, 1):
            job.add_all([record])
            if is_enough(job):
                return True
            if number % _PROGRESS_EVERY == 0:
                self._checkpoint(job)
        job.position = floor or job.position
        return floor is not None
