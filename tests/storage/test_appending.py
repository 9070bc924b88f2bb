"""The append script, on a Redis of its own."""

from random import Random

import numpy as np
import pytest

from readnext import packing
from readnext.catalogue.history import MAX_HISTORY
from readnext.durations import DAY
from readnext.feed.messages import Request, View
from readnext.storage.redis import keys
from readnext.storage.redis.histories import Histories
from readnext.storage.redis.streams import Delivery, appending, encode, unpack_context
from readnext.storage.redis.streams.appending import Admission, Append
from tests.gateway.test_batcher import redis, url  # noqa: F401
from tests.support import now

NAMES = keys.of_publisher("1")


@pytest.fixture
def send(redis):  # noqa: F811
    def as_one_batch(deliveries):
        appends = [Append(each, encode(each)) for each in deliveries]
        words = appending.arguments(keys.partition_of("1"), appends, Admission())
        return [*map(unpack_context, redis.eval(appending.SCRIPT, *words))]

    return as_one_batch


def test_a_batch_of_any_size_appends_each_id_once(redis, send):  # noqa: F811
    deliveries = [Delivery(str(number % 8500), now(), "", View("1")) for number in range(9000)]
    send(deliveries[100:200])
    for _ in range(2):
        send(deliveries)
        assert redis.xlen(NAMES.stream) == 8500


@pytest.mark.parametrize("seed", range(6))
def test_the_clock_does_not_depend_on_the_batches(redis, send, seed):  # noqa: F811
    random, received, outcomes = Random(seed), now(), []
    weights = [200, random.choice([1, 30, 300]), seed % 2]
    times = random.choices([0, received - DAY, received], weights, k=400)
    requests = [Request("1", time and time - random.randrange(999), article="a") for time in times]
    deliveries = [Delivery(str(number), received, "", each) for number, each in enumerate(requests)]
    for size in 1, 7, 400:
        redis.flushall()
        stamps = [each.time for at in range(0, 400, size) for each in send(deliveries[at : at + size])]
        outcomes.append((stamps, redis.hgetall(NAMES.clocks), redis.hget(NAMES.marks, "balance:1")))
    assert outcomes[0] == outcomes[1] == outcomes[2]


def test_a_request_gets_its_readers_latest_articles_and_notes(redis, send):  # noqa: F811
    def ask(*articles):
        requests = [Request("1", 10**12 + number, reader="r", article=f"é{number}") for number in articles]
        return send([Delivery(each.article, now(), "", each) for each in requests])[-1]

    redis.hset(NAMES.notes("1", "r"), mapping={"a": packing.pack({"x": 1}), "b": packing.pack(np.ones(2))})
    time, history, notes = ask(*range(MAX_HISTORY + 2))
    assert [*history.items()] == [(f"é{number}", 10**12 + number) for number in range(2, MAX_HISTORY + 2)]
    assert (time, notes["a"], notes["b"].tolist()) == (10**12 + MAX_HISTORY + 1, {"x": 1}, [1, 1])
    assert redis.zcard(NAMES.history("1", "r")) == MAX_HISTORY
    Histories(redis).clear("1", ["r"])
    redis.hset(NAMES.notes("1", "r"), "a", packing.pack(1))
    assert ask(0) == (10**12, {"é0": 10**12}, {})
