"""Consumers run here, on the shared system's streams, under leases of their own."""

import logging
import time
from contextlib import closing, suppress

import pytest

from readnext.lab.drills.reference_worker import ReferenceWorker
from readnext.recommenders import Model, Recommender, registry
from readnext.storage.redis import keys, lists
from readnext.storage.redis.leases import Lease, WorkUnit
from readnext.storage.redis.streams import time_at
from readnext.workers.jobs.archiver import Archiver
from readnext.workers.jobs.model import ModelJob, SharedModels
from readnext.workers.runtime.consumer import StreamConsumer
from tests.support import eventually

FAILURES = {}
"""How often learning from an article's view is still to fail."""


class FickleModel(Model):
    seen: list[str] = []

    def learn(self, batch):
        for view in batch.views:
            self.seen.append(view.article)
            if FAILURES.get(view.article):
                FAILURES[view.article] -= 1
                raise OSError("a model's own trouble")
        return {"seen": list(self.seen)}


class Fickle(Recommender, frozen=True):
    def model(self):
        return FickleModel()


@pytest.fixture
def consume(system, monkeypatch, caplog):
    """Steps a consumer of some sites until the check holds of what each has published."""
    real = registry.create
    monkeypatch.setattr(registry, "create", lambda spec, **_: Fickle() if spec == "_fickle" else real(spec))
    caplog.set_level(logging.ERROR)

    def run(sites, check, create=ModelJob):
        publishers, shared = [site.publisher for site in sites], SharedModels()
        units = {WorkUnit("_fickle", keys.partition_of(id)) for id in publishers}
        leases = stores.leases.take(units, "test", by_force=True)

        def step():
            stores.leases.renew(leases)
            with suppress(OSError):
                consumer.step()
            published = (lists.read_state(stores.redis, id).models.get("_fickle", {}) for id in publishers)
            return check(*(own.get("seen") for own in published))

        consumer = StreamConsumer(
            stores, "_fickle", lambda id, lease: create(stores, system.settings, id, lease, shared)
        )
        consumer.assignment = publishers, {lease.unit.partition: lease for lease in leases}
        with closing(consumer):
            eventually(step)

    with system.stores() as stores:
        yield run
    system.remove_lists(lambda each: each.owner == "_fickle")


def test_a_model_that_fails_once_loses_nothing_and_learns_nothing_twice(site, consume, caplog):
    FAILURES["2"] = 1
    for article in (1, 2, 3):
        site.view(article)
    consume([site], lambda seen: seen == ["1", "2", "3"])
    assert "starts again" in caplog.text


def test_a_model_with_work_left_is_not_idle(system, site, consume, monkeypatch):
    monkeypatch.setattr("readnext.workers.runtime.job.QUIET_SECONDS", -1)
    with system.stores() as stores:
        job = ModelJob(
            stores, system.settings, site.publisher, Lease(WorkUnit("_fickle", 0), ""), SharedModels()
        )
    assert job.idle_writer()
    monkeypatch.setattr(FickleModel, "is_behind", True)
    assert not job.idle_writer()


def test_a_batch_that_always_fails_is_skipped(site, consume, caplog):
    FAILURES["4"] = 100
    site.view(4, time=1_600_000_000_000)
    site.view(5, time=1_600_000_060_000)
    consume([site], lambda seen: seen and seen[-1] == "5")
    assert FAILURES["4"] == 98
    assert "goes on without the batch" in caplog.text


def test_a_new_model_learns_from_a_bounded_window_of_the_archive(system, site, consume, monkeypatch):
    monkeypatch.setattr("readnext.workers.jobs.model.WARM_UP", 2)
    for article in (11, 12, 13):
        site.view(article)
    system.settle()
    consume([site], lambda seen: seen == ["12", "13"])


@pytest.mark.parametrize("fault", [ConnectionError, ZeroDivisionError])
def test_one_failing_job_holds_up_no_other(system, consume, fault):
    sites = [system.site() for _ in range(3)]

    class Failing(ModelJob):
        def flush(self):
            if self.publisher == sites[1].publisher:
                raise fault
            super().flush()

    for site in sites:
        site.view(1)
    consume(sites, lambda *seen: seen == (["1"], None, ["1"]), Failing)


def test_a_job_that_can_never_catch_up_still_publishes_as_it_goes(system, site, consume, monkeypatch):
    monkeypatch.setattr("readnext.workers.runtime.subscription._TURN_SECONDS", 0.01)
    partition, lengths = keys.partition_of(site.publisher), set()

    class Overrun(ModelJob):
        def add_all(self, records):
            """Meanwhile two more come, and the stream drops all but the last."""
            super().add_all(records)
            for _ in range(2):
                time.sleep(0.003)
                site.view(1)
            Archiver(self._stores).drain()
            self._stores.streams.trim(partition, time_at(self._stores.streams.archived()[partition]))

    site.view(1)
    consume([site], lambda seen: lengths.add(len(seen or ())) or len(lengths - {0}) >= 3, Overrun)


def test_a_dead_workers_successor_publishes_what_an_undisturbed_one_does(system, site):
    def take_over():
        [lease] = stores.leases.take(
            [WorkUnit(name, keys.partition_of(site.publisher))], "test", by_force=True
        )
        consumer = StreamConsumer(
            stores, name, lambda id, _: ModelJob(stores, system.settings, id, lease, SharedModels())
        )
        consumer.assignment = [site.publisher], {lease.unit.partition: lease}

        def step():
            stores.leases.renew([lease])
            consumer.step()
            return True

        return closing(consumer), step

    def read(steps, step):
        for number in steps:
            site.view(number * number % 41 + 1, reader=number % 5 + 1)
            step()
            time.sleep(0.005)

    name = "adaptive:without=age"  # which the system's own workers leave alone
    with system.stores() as stores:
        undisturbed = [
            ReferenceWorker(stores, system.settings, site.publisher, n) for n in (name, "adaptive")
        ]
        first, step = take_over()
        with first:
            read(range(40), step)
            eventually(lambda: step() and stores.mongo.snapshots.files.find_one({"filename": name}))
            read(range(40, 80), step)
            read(range(80, 140), lambda: None)
            second, step = take_over()
            with second:
                read(range(140, 180), step)
                Archiver(stores).drain()
                eventually(lambda: step() and all(each.agrees() for each in undisturbed))
    system.remove_lists(lambda each: each.owner == name)


def test_a_snapshot_saved_after_the_lease_was_taken_away_is_discarded(system, site, consume):
    saved = []

    class LosesLease(ModelJob):
        def save(self, snapshot):
            self._stores.leases.take(
                [WorkUnit(self.name, keys.partition_of(self.publisher))], "x", by_force=True
            )
            super().save(snapshot)
            saved.append(self._version)

    site.view(1)
    consume([site], lambda _: saved, LosesLease)
    with system.stores() as stores:
        assert stores.snapshots.load(site.publisher, "_fickle", saved[0]) is None
