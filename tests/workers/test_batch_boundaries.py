"""Workers that look at the stream at different moments, or take over from each other, publish alike."""

import logging
import random
from itertools import accumulate

import pytest

from readnext import packing
from readnext.durations import HOUR, MINUTE, SECOND
from readnext.feed.messages import View
from readnext.lab.simulator import SimulatedSite
from readnext.recommenders import registry
from readnext.recommenders.base import Publisher
from readnext.recommenders.learner import Learner
from readnext.storage.redis.streams import position_at, time_at
from readnext.workers.runtime.batch_boundaries import SHORT_OF_CPU, TICK, BatchBoundaries
from tests.support import now

START = 1_700_000_000 * SECOND
LOG = list(SimulatedSite(seed=1, readers=40).log(START, pages=300))
GAPS = random.Random(0).choices([0, 5, 40, 2500], [50, 30, 19, 1], k=len(LOG))
# The entity recommenders differ from `content` only in how they read a text, which is slow.
NAMES = [name for name in registry.names() if "entities" not in name]


class Worker:
    def __init__(self, name="most-recent", seconds=0):
        self.name, self.seconds, self.lists, self.ends = name, seconds, {}, 0
        self.learner = Learner(Publisher("1"), {name: registry.create(name)})
        self.batches = BatchBoundaries(self.learner, self.learn)

    def learn(self):
        self.ends += 1
        self.lists |= {key: packing.pack(value) for key, value in self.learner.publish()[self.name].items()}
        return self.seconds

    def successor(self):
        other = Worker(self.name)
        other.learner.load(self.learner.dump())
        other.lists, other.batches.tick = dict(self.lists), self.batches.tick
        for entry in self.batches.waiting:
            other.batches.add(*entry)
        return other


@pytest.mark.parametrize("name", NAMES)
def test_the_lists_depend_on_the_stream_alone(name):
    stream = list(zip(map(position_at, accumulate(GAPS, initial=now())), LOG, strict=False))
    steady, restless = Worker(name), Worker(name)
    for number, (position, message) in enumerate(stream):
        steady.batches.add(position, message)
        if number % 7 == 0:
            restless.batches.advance(time_at(position))
            if number % 140 == 0:
                restless = restless.successor()
        restless.batches.add(position, message)
    for worker in (steady, restless):
        worker.batches.advance(time_at(position) + TICK)
    assert restless.lists == steady.lists
    assert steady.lists or name.startswith("itemcf")  # whose first batch is longer than this log


def feed(worker, began, count):
    """A view in each tick, all of one message time. Returns the moment after."""
    for number in range(count):
        worker.batches.add(position_at(began + number * TICK), View("1", 1, article=str(number)))
    return began + count * TICK


def test_a_view_is_learned_when_its_tick_is_over_and_silence_once_a_second():
    worker = Worker()
    worker.batches.advance(end := feed(worker, now(), 3))
    assert (worker.ends, len(worker.learner.catalogue.entries)) == (3, 3)
    worker.batches.advance(end + 10 * SECOND)
    assert worker.ends == 13


def test_old_messages_are_learned_in_few_batches():
    worker = Worker()
    worker.batches.advance(feed(worker, now() - HOUR, 100))
    assert (worker.ends, len(worker.learner.catalogue.entries)) == (1, 100)


def test_a_model_too_slow_for_the_ticks_passes_over_them_and_says_so_once(caplog):
    caplog.set_level(logging.INFO, "readnext")
    worker = Worker(seconds=1)
    worker.batches.advance(feed(worker, now(), 100))
    assert (worker.ends, len(worker.learner.catalogue.entries)) == (5, 100)
    assert caplog.messages == [SHORT_OF_CPU % "1"]


def test_a_clock_that_is_put_back_holds_up_no_view():
    worker = Worker()
    worker.batches.advance(feed(worker, now(), 1))
    worker.batches.advance(feed(worker, now() - HOUR, 2))
    assert len(worker.learner.catalogue.entries) == 2


def test_a_successor_forgets_idle_readers_no_sooner():
    def view(worker, minute, reader):
        worker.learner.add(View("1", minute * MINUTE, reader=reader, article="1"))
        worker.learn()
        return list(worker.learner.readers.histories)

    worker = Worker()
    for minute, reader in ((5, "idle"), (40, "busy"), (46, "busy")):
        view(worker, minute, reader)
    assert view(worker.successor(), 47, "busy") == view(worker, 47, "busy") == ["idle", "busy"]
