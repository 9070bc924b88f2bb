import asyncio

import pytest
import uvloop

from readnext.feed import orp
from readnext.feed.messages import Request, View
from readnext.gateway.ingest.ingestor import Ingestor, now
from readnext.gateway.ingest.spool import Spool
from readnext.storage.connect import open_async_redis
from readnext.storage.redis.streams import Delivery


@pytest.fixture
def with_thrifty_intake(system, tmp_path):
    """Runs a scenario on an intake whose events wait for company, and so share a round."""

    async def run(scenario):
        async with open_async_redis(system.settings.redis) as redis:
            intake = Ingestor(redis, Spool(tmp_path), Spool(tmp_path / "articles"), 10_000)
            intake.is_thrifty = True
            await intake.connect()
            await scenario(intake)
            intake._lanes[0].close(ConnectionError())
            await asyncio.sleep(0)

    return lambda scenario: uvloop.run(run(scenario))


def submit(intake, kind, message, on_stored=None):
    stored = asyncio.get_running_loop().create_future()
    delivery = Delivery(f"{message.publisher}-{message.article}", now(), kind, message, "{}")
    intake.submit(delivery, on_stored or (lambda *outcome: stored.set_result(outcome)))
    return stored


def test_events_that_wait_are_stored_and_a_request_knows_of_them(with_thrifty_intake, site, tmp_path):
    async def scenario(intake):
        assert await submit(intake, orp.EVENT, View(site.publisher, reader="r", article="1")) == (True, None)
        waiting = submit(intake, orp.EVENT, View(site.publisher, reader="r", article="2"))
        _, known = await submit(intake, orp.REQUEST, Request(site.publisher, reader="r", article="3"))
        assert waiting.done() and list(known.history) == ["1", "2", "3"]

    with_thrifty_intake(scenario)
    assert not Spool(tmp_path).files()


def test_one_faulty_answer_leaves_the_rest_of_its_round_answered(with_thrifty_intake, site, caplog):
    async def scenario(intake):
        submit(intake, orp.EVENT, View(site.publisher, article="1"), lambda *_: 1 / 0)
        await asyncio.wait_for(submit(intake, orp.EVENT, View(site.publisher, article="2")), 30)

    with_thrifty_intake(scenario)
    assert "could not be answered" in caplog.text
