"""The cache equals what Redis holds, and outlasts a Redis that has only lost its data."""

import asyncio
import subprocess
from contextlib import asynccontextmanager, suppress
from itertools import count
from pathlib import Path
from tempfile import TemporaryDirectory

import pytest

from readnext.catalogue.cards import Card
from readnext.experiments.phases import Phase, Plan
from readnext.gateway.cache import ModelCache
from readnext.local.programs import locate
from readnext.serving.editorial import Rule, Rules
from readnext.serving.state import EMPTY, KeyGrant
from readnext.storage.connect import open_async_redis, open_redis
from readnext.storage.redis import keys
from readnext.storage.redis.lists import ListWriter, TableWriter, read_state, statuses
from readnext.storage.redis.state_parts import API_KEYS, CARDS, PLAN, RULES
from tests.support import eventually

KEYS = keys.of_publisher("p")
NEIGHBOUR = next(id for id in map(str, count()) if keys.of_publisher(id) is KEYS)
TABLES = {
    API_KEYS: {"hash": KeyGrant("public", 600, ["https://news.example"])},
    RULES: Rules.of([Rule("block-article", "a"), Rule("max-age", "", 5)]),
    PLAN: Plan(Phase("p", 1, promoted="ring")),
}
TICKS = count()


@pytest.fixture(scope="module")
def url():
    """A Redis without workers, which would restore or remove what these tests write."""
    with TemporaryDirectory() as folder:
        socket = Path(folder, "redis.sock")
        command = [locate("redis-server"), "--port", "0", "--unixsocket", socket, "--save", ""]
        with subprocess.Popen(command, cwd=folder, stdout=subprocess.DEVNULL) as server:
            try:
                eventually(socket.exists)
                yield f"unix://{socket}"
            finally:
                server.terminate()


@pytest.fixture
def redis(url):
    with open_redis(url) as redis:
        redis.flushall()
        redis.hset(KEYS.marks, "rebuilt", 0)
        yield redis


def publish_everything(redis):
    ListWriter(redis, "p", "ring").write({"top": ["a"], "next": ["b"]}, 1)
    ListWriter(redis, "p", CARDS).write({"a": Card(1, 9), "b": Card(2, 9)}, 1)
    for table, value in TABLES.items():
        TableWriter(redis, "p", table).write(value)


@asynccontextmanager
async def running(url, redis, check_seconds=0):
    """Gives a cache, and a function that waits until it has read all changes and made `checks` checks."""
    cache = ModelCache(client := open_async_redis(url), check_seconds)

    async def catch_up(checks=3):
        for _ in range(checks + 1):
            ListWriter(redis, NEIGHBOUR, "ticks").write(tick := {"tick": next(TICKS)})
            while cache.state_of(NEIGHBOUR).models.get("ticks") != tick:
                await asyncio.sleep(0.002)

    task = asyncio.create_task(cache.run())
    try:
        async with asyncio.timeout(60):
            await cache.is_loaded.wait()
            yield cache, catch_up
    finally:
        while not task.done():  # the Redis client can swallow a cancellation
            task.cancel()
            await asyncio.wait([task], timeout=0.1)
        with suppress(asyncio.CancelledError):
            await task
        await client.aclose()


@pytest.mark.parametrize("is_loaded_whole", [True, False])
def test_every_part_arrives_with_its_type_and_as_tools_read_it(url, redis, is_loaded_whole):
    async def main():
        if is_loaded_whole:
            publish_everything(redis)
        async with running(url, redis) as (cache, catch_up):
            publish_everything(redis)
            await catch_up()
            state = cache.state_of("p")
            assert state.models == {"ring": {"top": ["a"], "next": ["b"]}}
            assert [*state.cards.newest(5)] == ["b", "a"]
            assert [state.api_keys, state.rules, state.plan] == [*TABLES.values()]
            assert state.api_keys["hash"].rate == 600
            assert cache.has_new_plan.is_set()
            assert state == read_state(redis, "p")

    asyncio.run(main())


def test_tables_are_not_reported_as_jobs(redis):
    publish_everything(redis)
    assert [status.owner for status in statuses(redis)] == [CARDS, "ring"]


def test_deletions_arrive_without_a_check(url, redis):
    async def main():
        publish_everything(redis)
        async with running(url, redis, check_seconds=3600) as (cache, catch_up):
            ListWriter(redis, "p", "ring").write({"top": ["b"]})
            for owner in (CARDS, *(table.owner for table in TABLES)):
                ListWriter(redis, "p", owner).withdraw()
            await catch_up(0)
            state = cache.state_of("p")
            assert state.models.pop("ring") == {"top": ["b"]}
            assert state == EMPTY

    asyncio.run(main())


def test_what_has_expired_is_dropped_part_by_part_and_then_the_publisher(url, redis):
    async def main():
        publish_everything(redis)
        async with running(url, redis) as (cache, catch_up):
            for owner in ("ring", RULES.owner, PLAN.owner, CARDS, API_KEYS.owner):
                assert "p" in cache.states
                cache.has_new_plan.clear()
                assert redis.delete(KEYS.lists("p", owner))
                await catch_up()
                assert cache.state_of("p") == read_state(redis, "p")
                assert cache.has_new_plan.is_set() == (owner == PLAN.owner)
            assert [*cache.states] == [NEIGHBOUR]

    asyncio.run(main())


def test_after_a_wipe_all_is_kept_until_workers_rebuild_and_then_only_what_they_publish(url, redis):
    async def main():
        publish_everything(redis)
        before = read_state(redis, "p")
        async with running(url, redis) as (cache, catch_up):
            redis.flushall()
            await catch_up()
            assert cache.state_of("p") == before
            ListWriter(redis, "p", CARDS).write({"b": Card(2, 9)})
            redis.hset(KEYS.marks, "rebuilt", 0)
            await catch_up(5)
            assert [*cache.state_of("p").cards] == ["b"]
            assert cache.state_of("p") == read_state(redis, "p")

    asyncio.run(main())


def test_missed_changes_are_made_good(url, redis):
    async def main():
        publish_everything(redis)
        async with running(url, redis, check_seconds=3600) as (cache, catch_up):
            await catch_up(0)
            with redis.pipeline() as pipeline:  # a change whose entry was trimmed before it was read
                pipeline.hdel(KEYS.lists("p", "ring"), "next").hset(KEYS.marks, "changed", "1-1").execute()
            await catch_up(1)
            assert cache.state_of("p").models == {"ring": {"top": ["a"]}}

    asyncio.run(main())
