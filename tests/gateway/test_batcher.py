"""The batcher, on a Redis of its own that the tests pause and disconnect."""

import asyncio
import itertools
import random
import subprocess

import pytest
import uvloop

from readnext.feed import orp
from readnext.feed.messages import Request, View
from readnext.gateway.ingest import batcher
from readnext.gateway.ingest.batcher import AppendBatcher, now
from readnext.local.programs import locate
from readnext.storage.connect import connectors, open_async_redis, open_redis
from readnext.storage.redis import keys
from readnext.storage.redis.streams import Delivery, encode
from readnext.storage.redis.streams.append_connection import AppendConnection
from readnext.storage.redis.streams.appending import Admission, Append
from readnext.storage.redis.streams.store import Streams
from tests.support import eventually


@pytest.fixture(scope="module")
def url(tmp_path_factory):
    """With a user, a password and a database, which the batcher's connection must pass on."""
    path = tmp_path_factory.mktemp("redis") / "s"
    users = ["--requirepass", "other", "--user", "writer", "on", ">secret", "~*", "+@all"]
    command = [locate("redis-server"), "--port", "0", "--unixsocket", path, "--save", "", *users]
    with subprocess.Popen(command, cwd=path.parent, stdout=subprocess.DEVNULL) as server:
        try:
            eventually(path.exists)
            yield f"unix://writer:secret@{path}?db=3"
        finally:
            server.kill()


@pytest.fixture
def redis(url):
    with open_redis(url) as client:
        client.flushall()
        client.config_resetstat()
        yield client


class Sender:
    def __init__(self, connection, deadline):
        self.batcher, self._ids = AppendBatcher(connection, deadline, self._fall_back), itertools.count()

    def _fall_back(self, batch, cause):
        for _, on_stored in batch:
            on_stored(False, str(cause))

    def send(self, kind=View, partition=0, linger=False, on_stored=None):
        """Sends the next article's view. The future gets `on_stored`'s arguments, or False and the cause."""
        id, answered = str(next(self._ids)), asyncio.get_running_loop().create_future()
        delivery = Delivery(id, now(), orp.EVENT, kind("p", reader="r", article=id))
        on_stored = on_stored or (lambda *outcome: answered.set_result(outcome))
        self.batcher.submit({partition: [(Append(delivery, encode(delivery)), on_stored)]}, linger)
        return answered


@pytest.fixture
def run(url, redis, caplog):
    async def with_sender(scenario, deadline):
        async with open_async_redis(url) as client, asyncio.timeout(60):
            [(_, connector)] = (await connectors(client)).values()
            sender = Sender(await AppendConnection.open(connector(), Admission()), deadline)
            try:
                await scenario(sender)
            finally:
                sender.batcher.close(ConnectionError())
                await asyncio.sleep(0)

    yield lambda scenario, deadline=60_000: uvloop.run(with_sender(scenario, deadline))
    assert not [record for record in caplog.get_records("call") if record.name == "asyncio"]


def appended(redis, partition=0):
    return [int(entry.delivery().id) for entry in Streams(redis).read(partition, 0).entries]


def script_calls(redis):
    return redis.info("commandstats")["cmdstat_evalsha"]["calls"]


async def until(check):
    while not check():
        await asyncio.sleep(0.01)


def test_what_comes_during_a_round_trip_shares_the_next(run, redis):
    async def scenario(sender):
        assert await asyncio.gather(*(sender.send() for _ in range(50))) == [(True, None)] * 50

    run(scenario)
    assert (appended(redis), script_calls(redis)) == ([*range(50)], 2)


def test_lingering_events_go_together_after_the_wait(run, redis):
    run(lambda sender: asyncio.gather(*(sender.send(linger=True) for _ in range(5))))
    assert (appended(redis), script_calls(redis)) == ([*range(5)], 1)


def test_a_request_ends_the_wait_and_knows_of_the_views_before_it(run, redis, monkeypatch):
    monkeypatch.setattr(batcher, "_LINGER_SECONDS", 3600)

    async def scenario(sender):
        view = sender.send(linger=True)
        _, context = await sender.send(Request)
        assert view.done() and list(context.history) == ["0", "1"]

    run(scenario)
    assert script_calls(redis) == 1


@pytest.mark.parametrize("seed", range(5))
def test_each_partition_keeps_its_order_and_each_request_gets_its_own_context(run, redis, seed):
    rng, sent = random.Random(seed), [[], [], []]

    async def scenario(sender):
        answers = []
        for id in range(200):
            kind, partition = rng.choice([View, Request]), rng.randrange(3)
            sent[partition].append(id)
            history = {*map(str, sent[partition])} if kind is Request else None
            answers.append((history, sender.send(kind, partition, linger=rng.random() < 0.5)))
            if rng.random() < 0.2:
                await asyncio.sleep(0)
        for history, answer in answers:
            is_stored, context = await answer
            assert is_stored and (context and {*context.history}) == history

    run(scenario)
    assert [appended(redis, partition) for partition in range(3)] == sent


def test_past_the_deadline_all_fall_back_once_until_redis_answers(run, redis, monkeypatch):
    monkeypatch.setattr(batcher, "_GIVE_UP_SECONDS", 3600)
    late = (False, "Redis did not answer by the deadline")

    async def scenario(sender):
        redis.client_pause(60_000, all=False)
        try:
            assert await asyncio.gather(sender.send(), sender.send()) == [late, late]
            assert sender.send().result() == late
        finally:
            redis.client_unpause()
        while await sender.send() != (True, None):
            await asyncio.sleep(0.01)

    run(scenario, deadline=20)
    assert {0, 1, 2} & {*appended(redis)} == {0}


def test_a_connection_that_stays_silent_is_closed(run, redis, monkeypatch):
    monkeypatch.setattr(batcher, "_GIVE_UP_SECONDS", 0.01)

    async def scenario(sender):
        redis.client_pause(60_000, all=False)
        try:
            sender.send()
            await until(lambda: not sender.batcher.is_open)
        finally:
            redis.client_unpause()
        assert await sender.send() == (False, "there is no connection")

    run(scenario, deadline=20)


def test_a_lost_connection_fails_what_is_in_flight_and_what_waits(run, redis):
    async def scenario(sender):
        redis.client_kill_filter(_type="normal")
        answers = await asyncio.gather(sender.send(), sender.send())
        assert [is_stored for is_stored, _ in answers] == [False, False] and not sender.batcher.is_open

    run(scenario)
    assert not appended(redis)


def test_an_error_fails_only_its_partition_and_closes_the_connection(run, redis):
    redis.set(keys.OF[1].stream, "not a stream")

    async def scenario(sender):
        good, bad = await asyncio.gather(*(sender.send(partition=at, linger=True) for at in (0, 1)))
        assert good == (True, None) and "WRONGTYPE" in bad[1] and not sender.batcher.is_open

    run(scenario)


def test_one_faulty_answer_leaves_the_rest_of_its_batch_answered(run, caplog):
    async def scenario(sender):
        sender.send(linger=True, on_stored=lambda *_: 1 / 0)
        assert await sender.send() == (True, None)

    run(scenario)
    assert "could not be answered" in caplog.text
