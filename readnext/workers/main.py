"""The worker process. Each duty, and each recommender, has its own thread."""

import time
from collections import defaultdict
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from pathlib import Path
from threading import Event, Thread

from readnext import process
from readnext.durations import SECOND
from readnext.errors import unknown
from readnext.settings import Settings
from readnext.storage import formats
from readnext.storage.connect import OUTAGES
from readnext.storage.mongo.api_keys import ApiKeys
from readnext.storage.mongo.disks import Disks
from readnext.storage.mongo.editorial import RuleStore
from readnext.storage.mongo.placements import PlacementStore
from readnext.storage.redis import keys, lists
from readnext.storage.redis.leases import Lease
from readnext.storage.redis.service_registry import BEAT_SECONDS, ServiceInstance
from readnext.storage.redis.state_parts import CARDS, PLAN
from readnext.storage.stores import Stores
from readnext.workers.jobs.archiver import ARCHIVE, Archiver
from readnext.workers.jobs.catalogue import CatalogueJob
from readnext.workers.jobs.erasure import ErasureJob
from readnext.workers.jobs.experiment_controller import ExperimentController
from readnext.workers.jobs.feed_poller import FeedPoller
from readnext.workers.jobs.maintenance import Maintenance
from readnext.workers.jobs.model import ModelJob, SharedModels
from readnext.workers.jobs.profile_matcher import MATCHER, ProfileMatcher
from readnext.workers.jobs.statistics import STATISTICS, StatisticsJob
from readnext.workers.runtime.assignment import PartitionAssignor
from readnext.workers.runtime.batch_boundaries import QUIET_SECONDS
from readnext.workers.runtime.consumer import StreamConsumer
from readnext.workers.runtime.job import Job, RecentIds
from readnext.workers.runtime.record_batches import RecordBatchCache

DUTIES = ("archive", "catalogue", "models", "statistics")
_FEEDS = "the feeds"
_PAUSE_SECONDS = 0.2
_REPAIR_SECONDS = 3
_SWEEP_SECONDS = 10
_RELEASE_SECONDS = 30
_ABANDONED = 30 * SECOND


def check_duties(duties: list[str]) -> None:
    for duty in duties:
        if duty not in DUTIES:
            raise unknown("duty", duty, DUTIES)


class Worker:
    def __init__(self, settings: Settings, duties: list[str], heartbeat_file: Path | None = None) -> None:
        self._heartbeat_file = heartbeat_file
        check_duties(duties)
        self._settings, self._duties = settings, duties or list(DUTIES)
        self._stopping = process.begin("worker")
        self._stores = Stores(settings.redis, settings.mongodb)
        self._assignor = PartitionAssignor(self._stores, ServiceInstance("worker", self._duties))
        self._controller = ExperimentController(self._stores, settings)
        # Only the models are several consumers; for one alone, keeping what it has read is a cost.
        self._batch_cache = RecordBatchCache(self._stores.streams) if "models" in self._duties else None
        self._consumers: dict[str, tuple[StreamConsumer, Event]] = {}
        self._publishers: list[set[str]] = [set() for _ in keys.OF]
        self._models = SharedModels()
        self._counted: dict[str, RecentIds] = {}
        self._threads: list[Thread] = []
        self._sweep_at = 0.0
        self._has_checked_format = False

    def run(self) -> None:
        if "models" in self._duties:
            self._settings.check_recommenders()
        with self._stores:
            with suppress(*OUTAGES):
                self._stores.check_formats()
            self._start_duties()
            process.repeat("the worker", _paced(self._assign, self._stopping), 0, self._stopping)
            for _, stopping in self._consumers.values():
                stopping.set()
            for thread in self._threads:
                thread.join(BEAT_SECONDS / 2)
                while thread.is_alive():  # the leases must last until the jobs are saved
                    with suppress(*OUTAGES):
                        self._assignor.beat()
                    thread.join(BEAT_SECONDS)
            with suppress(*OUTAGES):
                self._assignor.leave()

    def _start_duties(self) -> None:
        stores, settings = self._stores, self._settings
        if "archive" in self._duties:
            partitions = partial(self._assignor.partitions, ARCHIVE)
            archiver = Archiver(stores, partitions)
            self._start("the archiver", archiver.step, _PAUSE_SECONDS, archiver.drain)
            self._start("the erasures", ErasureJob(stores, settings, partitions).step, _REPAIR_SECONDS)
            self._start("the maintenance", Maintenance(stores, settings, partitions).step, 1)
            self._start("the disk forecast", partial(Disks(stores.mongo).sample, settings.retention), 60)
        if "catalogue" in self._duties:
            self._start("the keys", ApiKeys(stores).restore, _REPAIR_SECONDS)
            self._start("the editorial rules", RuleStore(stores).restore, _REPAIR_SECONDS)
            self._start("the placements", PlacementStore(stores).restore, _REPAIR_SECONDS)
            poller = FeedPoller(stores, settings)
            self._start(_FEEDS, lambda: poller.step() if self._assignor.partitions(_FEEDS) else None, 1)
        if "models" in self._duties:
            self._start("the experiments", self._control_experiments, 0.5)
            self._start("the memory", process.release_memory, _RELEASE_SECONDS)

    def _assign(self) -> float:
        """Tells each consumer which publishers want it, and its share of them. Only what is in use runs."""
        if self._heartbeat_file:
            with suppress(OSError):  # a full disk must not stop the work
                self._heartbeat_file.touch()
        if not self._has_checked_format:  # Redis may not have answered at the start
            formats.check_redis(self._stores.redis)
            self._has_checked_format = True
        for partition, state in (reachable := self._stores.streams.reachable()).items():
            # A Redis that has been wiped does not know them all yet.
            missed = self._publishers[partition] if state.rebuilt is None else ()
            self._publishers[partition] = {*state.clocks, *missed}
        wanted = defaultdict(set)
        for publisher in set().union(*self._publishers):
            for name in self._jobs_of(publisher):
                wanted[name].add(publisher)
        if "statistics" in self._duties:
            wanted[STATISTICS].add("")  # error notifications name no publisher
        offers = {name: sorted(set(map(keys.partition_of, ids))) for name, ids in wanted.items()}
        if "archive" in self._duties:
            offers[ARCHIVE] = list(range(keys.PARTITIONS))
        if "catalogue" in self._duties:
            offers[_FEEDS] = sorted(reachable)[:1]
        self._assignor.step(offers, reachable.keys())
        leases: dict[str, dict[int, Lease]] = defaultdict(dict)
        for (name, partition), lease in self._assignor.held.items():
            leases[name][partition] = lease
        for lease in (*leases.pop(ARCHIVE, {}).values(), *leases.pop(_FEEDS, {}).values()):
            lease.is_drained = True  # these have nothing to hand over
        for name in self._consumers.keys() - leases.keys():
            self._consumers.pop(name)[1].set()
        for name in leases:
            if name not in self._consumers:
                consumer, stopping = self._consumers[name] = (
                    StreamConsumer(self._stores, name, self._create, self._batch_cache),
                    Event(),
                )
                consumer.assignment = wanted[name], leases[name]
                self._start(name, _paced(consumer.step, stopping), 0, consumer.close, stopping)
            self._consumers[name][0].assignment = wanted[name], leases[name]
            self._consumers[name][0].wakes = [state.wakes for state in reachable.values()]
        is_settled = time.monotonic() - self._assignor.changed_at > QUIET_SECONDS
        return BEAT_SECONDS / 2 if is_settled else _PAUSE_SECONDS

    def _jobs_of(self, publisher: str) -> list[str]:
        names = [CARDS] if "catalogue" in self._duties else []
        if "models" in self._duties:
            names += self._controller.recommenders_of(publisher)
            if self._settings.of(publisher).filter_background:
                names.append(MATCHER)
        return [*names, STATISTICS] if "statistics" in self._duties else names

    def _create(self, publisher: str, lease: Lease) -> Job:
        if lease.unit.name == CARDS:
            return CatalogueJob(self._stores, publisher, lease)
        if lease.unit.name == MATCHER:
            return ProfileMatcher(self._stores, self._settings, publisher)
        if lease.unit.name == STATISTICS:
            return StatisticsJob(self._stores, self._settings, publisher, lease, self._counted)
        return ModelJob(self._stores, self._settings, publisher, lease, self._models)

    def _control_experiments(self) -> None:
        self._controller.step()
        if time.monotonic() >= self._sweep_at:  # only now is it known what the experiments need
            self._sweep_at = time.monotonic() + _SWEEP_SECONDS
            self._sweep()

    def _sweep(self) -> None:
        """Removes the lists that no worker keeps up, of recommenders and publishers that are out of use."""
        stores = self._stores
        now, partitions = stores.registry.now(), stores.streams.reachable()
        for publisher, owner, published_at, _ in lists.statuses(stores.redis, tables=[PLAN]):
            partition = partitions.get(keys.partition_of(publisher))
            if not (publisher and partition) or partition.rebuilt is None:
                continue
            if abs(now - published_at) < _ABANDONED:
                continue
            wanted = (CARDS, STATISTICS, *self._jobs_of(publisher)) if publisher in partition.clocks else ()
            if owner not in wanted:
                lists.ListWriter(stores.redis, publisher, owner).withdraw()
                stores.snapshots.discard(publisher, owner)

    def _start(
        self,
        name: str,
        step: Callable[[], bool | None],
        pause: float,
        end: Callable[[], None] = lambda: None,
        stopping: Event | None = None,
    ) -> None:
        def work() -> None:
            process.repeat(name, step, pause, stopping or self._stopping)
            with suppress(*OUTAGES):
                end()

        self._threads = [*filter(Thread.is_alive, self._threads), Thread(target=work, name=name)]
        self._threads[-1].start()


def _paced(step: Callable[[], float], stopping: Event) -> Callable[[], bool]:
    """For a step that returns its own pause."""
    return lambda: stopping.wait(step())
