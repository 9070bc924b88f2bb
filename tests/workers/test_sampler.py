"""A model that is late stays current on a sample, and a gateway does without one that has stopped."""

import time
from collections import Counter
from random import Random

import pytest

from readnext.durations import HOUR, MINUTE, SECOND
from readnext.feed.messages import Article, Login, Request, View
from readnext.gateway import local_model
from readnext.gateway.local_model import LOCAL, LocalModels
from readnext.recommenders import Model, Query, Recommender, registry
from readnext.recommenders.base import Publisher
from readnext.recommenders.learner import Learner
from readnext.serving.state import Progress, PublisherState
from readnext.storage.redis.streams import position_at
from readnext.workers.runtime.batch_boundaries import TICK, BatchBoundaries
from tests.support import now


class Counting(Recommender, frozen=True):
    def model(self):
        return Model()


class Worker:
    """Given a view of each of two articles from every reader, and an update each second."""

    def __init__(self, rate, seconds, lag, is_anonymous=False):
        self.batches, learner = [], Learner(Publisher("1"), {})
        boundaries = BatchBoundaries(learner, lambda: self.batches.append(learner.end_batch()) or 0)
        began, random = now() // SECOND * SECOND, Random(0)
        for number in range(0, rate * seconds, 2):
            at, reader = began + number * SECOND // rate, str(random.getrandbits(40))
            boundaries.sampler.now = lag(at - began) and at + lag(at - began)
            stamp = began - 10**10 + number * 500  # a replay
            if number % rate == 0:
                boundaries.add(position_at(at), Article("1", stamp, id=f"new{number}"))
            for article in "ab":
                view = View("1", stamp, reader=None if is_anonymous else reader, article=article)
                boundaries.add(position_at(at), view)
        boundaries.advance(at + TICK)
        self.boundaries, self.sampler = boundaries, boundaries.sampler
        self.views = [view for batch in self.batches for view in batch.views]
        self.counted = sum(batch.weight * len(batch.views) for batch in self.batches)


@pytest.mark.parametrize("is_anonymous", [False, True])
def test_a_late_model_learns_whole_visits_of_few_readers_and_counts_them_all(is_anonymous):
    worker = Worker(10_000, 8, lambda _: 1400, is_anonymous)
    assert len(worker.views) < 35_000 and worker.counted == pytest.approx(80_000, rel=0.05)
    assert is_anonymous or set(Counter(view.reader for view in worker.views).values()) == {2}
    assert len({update.id for batch in worker.batches for update in batch.updates}) == 8
    assert worker.sampler.recent_weight == 8


def test_stale_traffic_is_passed_over_and_the_present_is_learned_whole():
    worker = Worker(10_000, 8, lambda since: max(6 * SECOND - since, 1))
    weights = [batch.weight for batch in worker.batches if batch.views]
    assert weights[weights.index(64) :] == sorted(weights[weights.index(64) :], reverse=True)
    assert weights[-1] == 1 and worker.sampler.recent_weight == 64
    worker.sampler.now += MINUTE
    assert worker.sampler.recent_weight == 1


def test_a_fast_replay_is_published_less_often_before_the_model_is_late():
    warming_up, prompt = (Worker(10_000, 2, lambda _, lag=lag: lag) for lag in (0, 1))
    assert len(prompt.views) == len(warming_up.views) == 20_000
    assert len(prompt.batches) < len(warming_up.batches) / 2
    assert not any(batch.is_late for batch in prompt.batches + warming_up.batches)


@pytest.mark.parametrize(("seconds", "lag"), [(6, 400), (1, 2000)])
def test_a_model_is_told_that_it_is_late_before_readers_are_sampled(seconds, lag):
    worker = Worker(10_000, seconds, lambda _: lag)
    assert len(worker.views) == 10_000 * seconds
    assert sum(len(batch.views) for batch in worker.batches if batch.is_late) > len(worker.views) / 2


def test_a_batch_is_late_if_any_of_it_was_and_silence_is_never_late():
    worker = Worker(10_000, 1, lambda since: 2000 if since < 900 else 1)
    assert [batch.is_late for batch in worker.batches if batch.views][-1]
    worker.sampler.now += HOUR
    worker.boundaries.advance(worker.sampler.now)
    assert not worker.sampler.is_late and not worker.batches[-1].is_late


@pytest.mark.parametrize(("rate", "seconds", "lag"), [(300, 100, HOUR), (10_000, 1, HOUR), (10_000, 3, 0)])
def test_a_light_backlog_a_burst_and_a_warm_up_are_learned_whole(rate, seconds, lag):
    assert len(Worker(rate, seconds, lambda since: lag and lag - since // 2).views) == rate * seconds


def test_light_traffic_is_sampled_once_the_model_keeps_losing_ground():
    worker = Worker(200, 30, lambda since: 300 + since // 5)
    assert len(worker.views) < 3000 and worker.sampler.recent_weight == 64


def test_a_late_model_learns_of_every_login():
    learner, began = Learner(Publisher("1"), {}), now() // SECOND * SECOND
    batches = []
    boundaries = BatchBoundaries(learner, lambda: batches.append(learner.end_batch()) or 0)
    boundaries.sampler.now = began + HOUR
    for number in range(25_000):
        boundaries.add(position_at(began), View("1", began, reader=str(number), article="a"))
    for number in range(100):
        boundaries.add(position_at(began), Login("1", began, reader=f"ann{number}", anonymous=str(number)))
    boundaries.advance(began + SECOND)
    assert boundaries.sampler.recent_weight == 64
    assert sum(len(batch.merges) for batch in batches) == 100


START = 1_700_000_000 * SECOND
CHAIN = registry.chain_for("content", ("trending",))


@pytest.mark.parametrize(
    ("minutes", "views", "seconds", "is_discounted", "is_used"),
    [
        (25, 300, 3, False, True),
        (15, 300, 3, False, False),
        (25, 150, 3, False, False),
        (25, 300, 1, False, False),
        (25, 300, 3, True, False),
    ],
)
def test_a_gateway_prefers_its_own_views_to_stale_lists(
    monkeypatch, minutes, views, seconds, is_discounted, is_used
):
    state = PublisherState(progress=dict.fromkeys(("content", "trending"), Progress(START, 1)))
    models, clock = LocalModels({"1": state}), time.monotonic()

    def view_all():
        for number in range(views):
            monkeypatch.setattr(local_model.time, "monotonic", lambda n=number: clock + seconds * n / views)
            article = ("page", "next", "hot", "hot")[number % 4]
            view = View("1", reader=str(number // 2 + number % 4 // 3 * 10**6), article=article)
            view.discounted = is_discounted
            models.add(view, START + minutes * MINUTE * number // views)
        return models.ahead_of_stale("1", CHAIN)

    chain = view_all()
    assert [name for name, _ in chain] == ["content", *[LOCAL] * is_used, "trending", "newest"]
    if is_used:
        query = Query(Request("1", START + minutes * MINUTE, article="page"), {}, {})
        assert list(chain[1][1].recommend(query, {}))[:2] == ["next", "hot"]
    state.progress = dict.fromkeys(state.progress, Progress(START + HOUR, 1))
    assert view_all() == CHAIN
