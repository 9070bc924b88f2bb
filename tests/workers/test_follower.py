"""Followers run here, on the shared system's streams, under leases of their own."""

import logging
from contextlib import closing, suppress

import pytest

from readnext.recommenders import Model, Recommender, registry
from readnext.storage import keys, lists
from readnext.storage.leases import Unit
from readnext.workers.follower import Follower
from readnext.workers.job import ModelJob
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
def follow(system, monkeypatch, caplog):
    """Steps a follower of some sites until the check holds of what each has published."""
    monkeypatch.setitem(registry.ALWAYS, "_fickle", Fickle())
    caplog.set_level(logging.ERROR)

    def run(sites, check, create=ModelJob):
        publishers, failed = [site.publisher for site in sites], set()
        units = {Unit("_fickle", keys.partition_of(id)) for id in publishers}
        leases = stores.leases.take(units, "test", by_force=True)

        def step():
            stores.leases.renew(leases)
            with suppress(OSError):
                follower.step()
            shelves = (lists.read_shelf(stores.redis, id).get("_fickle", {}) for id in publishers)
            return check(*(shelf.get("seen") for shelf in shelves))

        follower = Follower(
            stores, "_fickle", lambda id, lease: create(stores, system.settings, id, lease, failed)
        )
        follower.orders = publishers, {lease.unit.partition: lease for lease in leases}
        with closing(follower):
            eventually(step)

    with system.stores() as stores:
        yield run


def test_a_model_that_fails_once_loses_nothing_and_learns_nothing_twice(site, follow, caplog):
    FAILURES["2"] = 1
    for article in (1, 2, 3):
        site.view(article)
    follow([site], lambda seen: seen == ["1", "2", "3"])
    assert "starts again" in caplog.text


def test_a_batch_that_always_fails_is_skipped(site, follow, caplog):
    FAILURES["4"] = 100
    site.view(4, time=1_600_000_000_000)
    site.view(5, time=1_600_000_060_000)
    follow([site], lambda seen: seen and seen[-1] == "5")
    assert FAILURES["4"] == 98
    assert "goes on without the batch" in caplog.text


def test_a_new_model_learns_from_a_bounded_window_of_the_archive(system, site, follow, monkeypatch):
    monkeypatch.setattr("readnext.workers.job.WARM_UP", 2)
    for article in (11, 12, 13):
        site.view(article)
    system.settle()
    follow([site], lambda seen: seen == ["12", "13"])


@pytest.mark.parametrize("fault", [ConnectionError, ZeroDivisionError])
def test_one_failing_job_holds_up_no_other(system, follow, fault):
    sites = [system.site() for _ in range(3)]

    class Failing(ModelJob):
        def flush(self):
            if self.publisher == sites[1].publisher:
                raise fault
            super().flush()

    for site in sites:
        site.view(1)
    follow(sites, lambda *seen: seen == (["1"], None, ["1"]), Failing)
