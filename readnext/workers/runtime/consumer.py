"""Keeps a set of jobs supplied with their publishers' messages, in order and each once."""

import time
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import partial

from readnext.durations import SECOND
from readnext.storage.connect import OUTAGES
from readnext.storage.redis import keys, shards
from readnext.storage.redis.leases import Lease, LeaseLost
from readnext.storage.redis.lists import ListWriter
from readnext.storage.redis.streams import time_at
from readnext.storage.redis.streams.end_offsets import EndOffset, end_offsets
from readnext.storage.stores import Stores
from readnext.workers.runtime.batch_boundaries import QUIET_SECONDS, TICK
from readnext.workers.runtime.job import Job
from readnext.workers.runtime.record_batches import RecordBatchCache, deliver, read_batch
from readnext.workers.runtime.subscription import Subscription


class StreamConsumer:
    """Runs one kind of job for every publisher that wants it, reading each partition once for them all.

    It never waits on MongoDB, so that neither an outage nor a job that is catching up holds up the rest.
    """

    def __init__(
        self,
        stores: Stores,
        name: str,
        create: Callable[[str, Lease], Job],
        cache: RecordBatchCache | None = None,
    ) -> None:
        self.assignment: tuple[Collection[str], Mapping[int, Lease]] = (), {}
        """The publishers that want this job anywhere, and this worker's leases by partition."""
        self.wakes: Sequence[int] = ()
        """When any of these counts changes, idle jobs run at once."""
        self._woken: Sequence[int] = ()
        self._stores, self._create = stores, create
        self._read = cache.read if cache else partial(read_batch, stores.streams)
        self._subscriptions: dict[str, Subscription] = {}
        self._readers, self._writers = ThreadPoolExecutor(4, name), ThreadPoolExecutor(2, name)
        self._outage: Exception | None = None
        self._read_at = time.monotonic()

    def step(self) -> float:
        """Returns the seconds until the next is due. An outage is raised after all else has been tried."""
        self._update_subscriptions()
        partitions: dict[int, dict[str, Job]] = defaultdict(dict)
        for publisher, each in self._subscriptions.items():
            if each.job and not each.is_behind and each.lease.is_held:
                partitions[each.lease.unit.partition][publisher] = each.job
        ends = self._end_offsets(partitions)
        due = time.monotonic() + (TICK - min((end.time for end in ends.values()), default=0) % TICK) / SECOND
        for partition, end in ends.items():
            for job in partitions[partition].values():
                job.set_stream_time(end.time)
            try:
                if self._consume(partition, end.position, dict(partitions[partition])):
                    due = 0
            except OUTAGES as error:
                self._outage = error
                continue
            self._publish_all(partitions[partition].values(), end)
        if outage := self._outage:
            self._outage = None
            raise outage
        is_quiet = time.monotonic() - self._read_at > QUIET_SECONDS
        return max(0, due - time.monotonic()) + is_quiet * TICK / SECOND

    def close(self) -> None:
        for each in self._subscriptions.values():
            each.close(is_wanted=True)
        self._readers.shutdown(cancel_futures=True)
        self._writers.shutdown()

    def _update_subscriptions(self) -> None:
        wanted, leases = self.assignment
        if self._woken != (wakes := self.wakes):
            self._woken = wakes
            for each in self._subscriptions.values():
                each.wake()
        for publisher, each in list(self._subscriptions.items()):
            if each.lease.is_lost or each.lease.revoked_at or publisher not in wanted:
                each.close(publisher in wanted)
            if each.is_closed and not each.is_saving:
                del self._subscriptions[publisher]
        busy = {each.lease for each in self._subscriptions.values()}
        for lease in leases.values():
            lease.is_drained = lease.revoked_at is not None and lease not in busy
        for publisher in wanted:
            if publisher not in self._subscriptions:
                found = leases.get(keys.partition_of(publisher))
                if found and found.is_held and not found.revoked_at:
                    self._subscriptions[publisher] = Subscription(
                        publisher, found, self._stores, self._create, self._readers, self._writers
                    )
        for each in self._subscriptions.values():
            if not (each.is_closed or each.idle_writer()):
                with self._guard(each):
                    each.ensure_job()

    def _end_offsets(self, partitions: Collection[int]) -> dict[int, EndOffset]:
        redis = self._stores.redis
        try:
            return shards.gather(redis, partial(end_offsets, redis), partitions)
        except OUTAGES as error:
            self._outage = error
            return {}

    def _consume(self, partition: int, end: int, jobs: dict[str, Job]) -> bool:
        """One read serves all the jobs within its reach; jobs further ahead get a read of their own."""
        has_more = False
        while jobs and (after := min(job.position for job in jobs.values())) < end:
            batch = self._read(partition, after)
            if (floor := batch.floor) is not None and after < floor:
                for job in [job for job in jobs.values() if job.position < floor]:
                    self._publish(jobs.pop(job.publisher), time_at(job.position))  # it may never catch up
                    self._subscriptions[job.publisher].read_archive()
                continue
            if batch.end == after:
                break
            self._read_at = time.monotonic()
            for publisher, error in deliver(batch, jobs).items():
                self._subscriptions[publisher].fail(error)
            if batch.has_more:  # the other partitions get their turn first
                has_more = True
                jobs = {publisher: job for publisher, job in jobs.items() if job.position > batch.end}
        return has_more

    def _publish_all(self, jobs: Iterable[Job], end: EndOffset) -> None:
        idle: list[ListWriter] = []
        for job in jobs:
            subscription = self._subscriptions[job.publisher]
            if job.position < end.position:
                if time.monotonic() - subscription.published_at > TICK / SECOND:
                    self._publish(job, time_at(job.position))  # not for each page, or it would fall further
            elif writer := subscription.idle_writer():
                idle.append(writer)
            else:
                self._publish(job, end.time)
        try:
            ListWriter.confirm(idle, end.position)
        except LeaseLost:  # their subscriptions close at the next step
            pass
        except OUTAGES as error:
            self._outage = error

    def _publish(self, job: Job, watermark: int) -> None:
        if not (subscription := self._subscriptions[job.publisher]).is_behind:
            with self._guard(subscription):
                subscription.publish(watermark)

    @contextmanager
    def _guard(self, subscription: Subscription) -> Iterator[None]:
        try:
            yield
        except LeaseLost:
            subscription.replace(None)
        except OUTAGES as error:
            self._outage = error
        except Exception as error:
            subscription.fail(error)
