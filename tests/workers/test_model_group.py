"""Several models of one publisher run here, on the shared system's streams, as they do in a worker."""

import logging
import time
from contextlib import ExitStack
from functools import partial
from itertools import count
from math import inf
from threading import Event, Thread
from zlib import crc32

import pytest

from readnext import packing
from readnext.durations import HOUR
from readnext.feed.messages import Reply, View
from readnext.recommenders import Model, Recommender, registry
from readnext.storage import health
from readnext.storage.redis import keys, lists
from readnext.storage.redis.leases import Lease, WorkUnit
from readnext.storage.redis.lists import ListWriter
from readnext.storage.redis.streams import position_at
from readnext.storage.redis.streams.end_offsets import end_offsets
from readnext.workers.jobs.model import ModelJob, SharedModels, skip_to_warm_up
from readnext.workers.runtime import model_group, sampler, subscription
from readnext.workers.runtime.batch_boundaries import TICK
from readnext.workers.runtime.consumer import StreamConsumer
from readnext.workers.runtime.job import Job
from tests.support import eventually, now

HOOKS = {}
"""By model and article, what to do before learning from its view."""
CATALOGUES = {}
"""By model, the last that it was given."""


class RecordingModel(Model):
    name: str
    views: list[str] = []
    articles: set[str] = set()

    def learn(self, batch):
        CATALOGUES[self.name] = batch.catalogue
        for view in batch.views:
            HOOKS.pop((self.name, view.article), bool)()
            self.views.append(view.article)
        self.articles = self.articles - {*batch.dropped} | {entry.id for entry in batch.changed}
        return {"views": list(self.views), "articles": sorted(self.articles)}


class Recording(Recommender, frozen=True):
    name: str

    def model(self):
        return RecordingModel(self.name)


class Worker(ExitStack):
    def __init__(self, system, publisher):
        super().__init__()
        self.stores, self.settings = self.enter_context(system.stores()), system.settings
        self.publisher, self.shared, self.published = publisher, SharedModels(), {}

    def start(self, *names):
        for name in names:
            thread = Thread(target=self._run, args=(name, stopping := Event()))
            thread.start()
            self.callback(thread.join)
            self.callback(stopping.set)
        eventually(lambda: self.is_shared(*names))

    def _run(self, name, stopping):
        published, partition = self.published.setdefault(name, {}), keys.partition_of(self.publisher)

        class Observed(ModelJob):
            def flush(self):
                super().flush()
                published.update({key: packing.unpack_list(v) for key, v in self._writer.packed.items()})

        [lease] = self.stores.leases.take([WorkUnit(name, partition)], "test", by_force=True)
        consumer = StreamConsumer(
            self.stores, name, lambda id, _: Observed(self.stores, self.settings, id, lease, self.shared)
        )
        consumer.assignment = [self.publisher], {partition: lease}
        while not stopping.wait(consumer.step()):
            self.stores.leases.renew([lease])
            consumer.wakes = [self.stores.streams.partitions()[partition].wakes]
        consumer.close()
        # Left behind, its lists would count towards the shared system's lag for good.
        ListWriter(self.stores.redis, self.publisher, name).withdraw()

    def is_shared(self, *names):
        return CATALOGUES.keys() >= {*names} and len({id(CATALOGUES[name]) for name in names}) == 1

    def has_learned(self, name, *articles):
        return self.published[name].get("views") == [*map(str, articles)]


@pytest.fixture
def worker(system, site, monkeypatch, caplog):
    real = registry.create
    monkeypatch.setattr(
        registry, "create", lambda spec, **_: Recording(spec) if spec[0] == "_" else real(spec)
    )
    caplog.set_level(logging.INFO, "readnext")
    HOOKS.clear()
    CATALOGUES.clear()
    site.view(1)
    with Worker(system, site.publisher) as worker:
        yield worker


def test_models_that_start_amid_traffic_share_one_state_and_learn_each_view_once(site, worker):
    traffic = Thread(
        target=lambda: [site.view(n, reader=n % 7 + 1) or time.sleep(0.01) for n in range(2, 200)]
    )
    traffic.start()
    for name in ("_a", "_b", "_c"):
        worker.start(name)
    traffic.join()
    eventually(lambda: all(worker.has_learned(name, *range(1, 200)) for name in ("_a", "_b", "_c")))
    eventually(lambda: worker.is_shared("_a", "_b", "_c"))


def test_a_model_that_warmed_up_on_less_is_told_of_the_other_articles(system, site, worker, monkeypatch):
    worker.start("_a")
    site.view(2, reader=5)
    site.view(3, reader=6)
    system.settle()
    monkeypatch.setattr("readnext.workers.jobs.model.WARM_UP", 1)
    worker.start("_b")
    eventually(lambda: worker.published["_b"].get("articles") == ["1", "2", "3"])
    assert worker.has_learned("_b", 3)


def test_a_failing_model_starts_again_alone_and_rejoins(site, worker, caplog):
    worker.start("_a", "_b")
    HOOKS["_a", "2"] = lambda: 1 / 0
    site.view(2)
    eventually(lambda: worker.has_learned("_a", 1, 2) and worker.has_learned("_b", 1, 2))
    eventually(lambda: worker.is_shared("_a", "_b"))
    assert "_a failed" in caplog.text and "_b failed" not in caplog.text


def test_a_model_that_hangs_holds_up_no_other(site, worker, monkeypatch):
    worker.start("_a", "_b")
    monkeypatch.setattr(model_group, "_TIMEOUT_SECONDS", 1)
    HOOKS["_a", "2"] = (released := Event()).wait
    worker.callback(released.set)
    site.view(2)
    eventually(lambda: worker.has_learned("_b", 1, 2))
    site.view(3)
    eventually(lambda: worker.has_learned("_b", 1, 2, 3))
    released.set()
    eventually(lambda: worker.has_learned("_a", 1, 2, 3))


def test_a_slow_model_goes_on_apart_without_starting_again_and_later_rejoins(site, worker, caplog):
    worker.start("_a", "_b")
    HOOKS["_a", "2"] = lambda: time.sleep(2 * model_group._MAX_OVERRUN_SECONDS)
    site.view(2)
    eventually(lambda: not worker.is_shared("_a", "_b"))
    HOOKS["_a", "3"] = (released := Event()).wait
    worker.callback(released.set)
    site.view(3)
    eventually(lambda: worker.has_learned("_b", 1, 2, 3))
    released.set()
    eventually(lambda: worker.has_learned("_a", 1, 2, 3))
    worker.shared.health[site.publisher, "_a"].slow_until = 0
    eventually(lambda: worker.is_shared("_a", "_b"))
    assert "starts again" not in caplog.text


def test_a_model_that_falls_behind_heavy_traffic_samples_it_and_health_says_so(worker, site, monkeypatch):
    monkeypatch.setattr(sampler, "_LIGHT_BURST", 0)
    monkeypatch.setattr(sampler, "_SHOWN_FOR", 10**6)
    site.publish(1)
    worker.start("_late")

    def fall_behind():
        for reader in range(1, 41):
            site.view(3, reader=reader)
        site.publish(4)
        time.sleep(2.5)

    # A reader whom every sample holds.
    HOOKS["_late", "2"], kept = fall_behind, next(n for n in range(100, 9999) if not crc32(b"%d" % n) % 64)
    site.view(2, reader=kept)
    eventually(lambda: "4" in worker.published["_late"].get("articles", ()))
    assert worker.published["_late"]["views"].count("3") < 5
    assert f"_late of {site.publisher} (1 in 64)" in health.check(worker.stores).sampling


def test_a_model_far_behind_the_stream_jumps_to_its_last_messages_and_misses_no_article(system, site):
    site.publish(1)
    site.view(1, times=5)
    site.publish(2)
    site.view(2, times=3)
    system.settle()
    job, added = Job(), []
    job.publisher, job.add = site.publisher, lambda _, message: added.append(message.id)
    with system.stores() as stores:
        for _ in range(2):
            skip_to_warm_up(job, stores, 2)
        assert (added, len([*stores.archive.between(site.publisher, job.position, None)])) == (["1", "2"], 2)


def test_an_idle_model_seldom_runs_yet_its_lists_keep_up_and_come_back(worker, site, system, monkeypatch):
    monkeypatch.setattr("readnext.workers.runtime.job.QUIET_SECONDS", 0)
    monkeypatch.setattr(subscription, "_IDLE_SECONDS", (3600, 3600))
    worker.start("_idle")
    eventually(lambda: worker.has_learned("_idle", 1))
    stores, partition = worker.stores, keys.partition_of(site.publisher)

    def position():
        return {each.owner: each.position for each in lists.statuses(stores.redis, site.publisher)}.get(
            "_idle"
        )

    neighbour = next(id for id in map(str, count(10**6)) if keys.partition_of(id) == partition)
    for _ in range(2):
        worker.published["_idle"].clear()
        system.site(neighbour).view(1)
        end = end_offsets(stores.redis, [partition])[partition].position
        eventually(lambda end=end: position() >= end)
    assert not worker.published["_idle"]
    stores.streams.wake(partition)
    eventually(lambda: worker.has_learned("_idle", 1))
    worker.published["_idle"].clear()
    stores.redis.delete(keys.OF[partition].lists(site.publisher, "_idle"))
    eventually(lambda: worker.has_learned("_idle", 1) and position())
    monkeypatch.setattr("readnext.workers.runtime.job.QUIET_SECONDS", 10)
    site.view(2)
    eventually(lambda: worker.has_learned("_idle", 1, 2))


def test_a_delivery_that_comes_again_is_learnt_once_even_after_its_group_has_split(system, site):
    with system.stores() as stores:
        lease = Lease(WorkUnit("ring", keys.partition_of(site.publisher)), "")
        job = ModelJob(stores, system.settings, site.publisher, lease, SharedModels())
        view, member = View(site.publisher, 1, article="1"), job._member
        job.add_all([("a", 1, view), ("a", 2, view)])
        member.group._split_off(member)
        job.add_all([("a", 3, view), ("b", 4, view)])
        assert [position for position, _ in member.group.batches.waiting] == [1, 4]


def test_another_jobs_earlier_watermark_splits_no_batch_but_a_clock_put_back_does(worker, site):
    shared, partition, began = SharedModels(), keys.partition_of(site.publisher), now() // TICK * TICK
    create = partial(ModelJob, worker.stores, worker.settings, site.publisher, shared=shared)
    first, second = jobs = [create(Lease(WorkUnit(name, partition), "", inf)) for name in ("_a", "_b")]
    for job in jobs:
        job.advance(began)
    assert (group := first._member.group) is second._member.group
    for job in jobs:  # each reads a view that came after it had asked for the time
        job.add_all([("a", position_at(began + TICK), View(site.publisher, 1, article="1"))])
        job.advance(began + TICK - 1)
    assert len(group.batches.waiting) == 1
    second.advance(began - HOUR)
    assert group.learner.models["_a"].views == ["1"]


def test_a_model_is_not_slow_for_waiting_on_other_threads():
    def compute():
        until = time.thread_time() + 0.3
        while time.thread_time() < until:
            pass

    class Waiting:
        def learn(self, _):
            (other := Thread(target=compute)).start()
            other.join()

    began = time.monotonic()
    _, seconds = model_group._learn_timed(Waiting(), None)
    assert seconds < time.monotonic() - began - 0.25


def test_an_idle_model_is_given_replies_and_every_batch_from_its_first_change(worker, site):
    lease = Lease(WorkUnit("_a", keys.partition_of(site.publisher)), "")
    member = ModelJob(worker.stores, worker.settings, site.publisher, lease, SharedModels())._member
    member.is_idle, member.learned_at = True, inf

    def is_given_a_batch():
        member.group._end_batch()
        return CATALOGUES.pop("_a", None) is not None

    assert not is_given_a_batch()
    member.group.learner.add(Reply(site.publisher, 1, articles=("1",)))
    assert is_given_a_batch() and is_given_a_batch()
