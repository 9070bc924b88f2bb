"""A controller runs here on the shared system's servers, with a MongoDB database of its own."""

import pytest

from readnext.durations import MINUTE
from readnext.experiments.phases import Phase, Variant
from readnext.feed.messages import Click, Reply
from readnext.recommenders import registry
from readnext.storage.mongo.experiments import ExperimentStore, read_plan
from readnext.storage.mongo.metrics import MetricsStore
from readnext.storage.redis.lists import ListWriter
from readnext.storage.redis.streams import position_at
from readnext.storage.stores import Stores
from readnext.workers.jobs.experiment_controller import ExperimentController
from readnext.workers.jobs.statistics import MetricsCounter
from tests.support import now

VARIANTS = [Variant("a", "most-recent"), Variant("b", "ring")]


class Bench:
    def __init__(self, stores, settings, publisher):
        self.stores, self.settings, self.publisher = stores, settings, publisher
        self.experiments, self.controller = (
            ExperimentStore(stores.mongo),
            ExperimentController(stores, settings),
        )

    def start(self, variants=VARIANTS, **options):
        self.change(lambda phase: phase.start("trial", variants, **options))

    def change(self, step):
        self.experiments.change(self.publisher, "test", step)

    def warm(self, but=None):
        """Publishes for each model that the controller asks for."""
        self.controller.step()
        for name in set(self.controller.recommenders_of(self.publisher)) - {but}:
            ListWriter(self.stores.redis, self.publisher, name).write({"top": ["1"]}, 1)

    def plan(self, controller=None):
        (controller or self.controller).step()
        return read_plan(self.stores.redis, self.publisher)

    def wait(self, duration):
        clock = self.stores.registry.now
        self.stores.registry.now = lambda: clock() + duration


@pytest.fixture
def bench(system, site):
    with Stores(system.settings.redis, f"{system.settings.mongodb}/controller{site.publisher}") as stores:
        yield Bench(stores, system.settings, site.publisher)
    system.remove_lists(lambda each: each.publisher == site.publisher)


def test_a_phase_opens_only_once_all_its_models_have_published(bench):
    bench.start()
    bench.warm(but="ring")
    plan = bench.plan()
    assert (plan.phase.number, plan.coming) == (0, ["most-recent", "ring"])
    assert bench.experiments.latest(bench.publisher).opened is None
    bench.warm()
    plan = bench.plan()
    assert (plan.phase.number, plan.coming) == (1, [])
    assert bench.experiments.latest(bench.publisher).opened


def test_lists_that_nobody_keeps_up_open_no_phase(bench):
    bench.start()
    bench.warm()
    bench.wait(MINUTE)
    assert bench.plan().phase.number == 0


def test_an_ended_phases_models_run_a_little_longer(bench):
    usual = bench.controller.recommenders_of(bench.publisher)
    bench.start()
    bench.warm()
    bench.plan()
    bench.change(Phase.stop)
    assert bench.plan().phase.number == 2
    bench.plan()
    assert "ring" in bench.controller.recommenders_of(bench.publisher)
    bench.wait(MINUTE)
    bench.plan()
    assert bench.controller.recommenders_of(bench.publisher) == usual


def test_a_second_controller_agrees_and_opens_nothing_again(bench):
    bench.start()
    bench.warm()
    bench.plan()
    plan, log = bench.plan(), bench.experiments.log()
    assert bench.plan(ExperimentController(bench.stores, bench.settings)) == plan
    assert bench.experiments.log() == log


def test_a_phase_that_cannot_run_leaves_the_last_one_serving_and_warns_once(bench, monkeypatch, caplog):
    bench.start()
    bench.warm()
    bench.plan()
    bench.change(Phase.stop)
    with monkeypatch.context() as patch:  # as on a machine that has the plug-in
        patch.setattr(registry, "create", bool)
        bench.start([VARIANTS[0], Variant("b", "not-installed")])
    assert [bench.plan().phase.number for _ in range(2)] == [1, 1]
    assert caplog.text.count("cannot run") == 1


def test_a_bandit_moves_traffic_to_the_variant_with_the_clicks_down_to_its_floor(bench):
    bench.start(floor=0.1)
    bench.warm()
    assert bench.plan().phase.shares == pytest.approx([0.5, 0.5])
    counter, began = MetricsCounter(MetricsStore(bench.stores.mongo), bench.settings, bench.publisher), now()
    for number in range(1000):
        time, variant = began + 2 * number, VARIANTS[number % 2]
        page, name = {"reader": str(number), "article": "page"}, variant.recommender
        about = {"phase": 1, "variant": variant.name, "recommender": name, "share": 0.5, "filled_by": (name,)}
        reply = Reply(bench.publisher, time, request=str(number), articles=("1",), **page, **about)
        counter.add(position_at(time), reply)
        if number % 4 == 1:
            counter.add(position_at(time + 1), Click(bench.publisher, time + 1, clicked="1", **page))
    counter.seal()
    counter.write()
    shares = bench.plan(ExperimentController(bench.stores, bench.settings)).phase.shares
    assert shares == pytest.approx([0.1, 0.9], abs=0.02)
