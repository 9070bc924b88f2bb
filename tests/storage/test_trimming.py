"""Trimming and erasing, on a Redis of its own with the default nodes of many entries."""

from hypothesis import HealthCheck, example, given, settings
from hypothesis import strategies as st

from readnext.storage.redis import keys
from readnext.storage.redis.streams import position_at
from readnext.storage.redis.streams.store import Streams
from tests.gateway.test_batcher import redis, url  # noqa: F401

NAMES, TIMES = keys.OF[0], range(1, 9)
times = st.sampled_from(TIMES)


@settings(suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(st.sets(times), times)
@example({3}, 3)
@example({8}, 8)
def test_redis_can_load_a_stream_that_was_erased_from_and_trimmed(redis, erased, before):  # noqa: F811
    redis.flushall()
    redis.hset(NAMES.marks, "floor", "0-0")
    for time in TIMES:
        redis.xadd(NAMES.stream, {"d": "x" * 1000}, f"{time}-0")  # three to a node
    streams = Streams(redis)
    streams.erase(0, list(map(position_at, erased)))
    streams.trim(0, before)
    redis.restore(NAMES.stream, 0, redis.dump(NAMES.stream), replace=True)
    left = [position_at(time) for time in TIMES if time >= before and time not in erased]
    assert [entry.position for entry in streams.read(0, 0).entries] == left
