import asyncio

import uvloop

from readnext.feed import orp
from readnext.feed.messages import Request, View
from readnext.gateway.intake import Intake, now
from readnext.gateway.spool import Spool
from readnext.storage.connect import open_async_redis
from readnext.storage.streams import Delivery


def test_events_that_wait_for_company_are_stored_and_a_request_knows_of_them(system, site, tmp_path):
    async def run():
        def submit(kind, message):
            stored = asyncio.get_running_loop().create_future()
            delivery = Delivery(f"{site.publisher}-{message.article}", now(), kind, message, "{}")
            intake.submit(delivery, lambda *outcome: stored.set_result(outcome))
            return stored

        async with open_async_redis(system.settings.redis) as redis:
            intake = Intake(redis, Spool(tmp_path), 10_000)
            intake.is_thrifty = True
            await intake.connect()
            assert await submit(orp.EVENT, View(site.publisher, reader="r", article="1")) == (True, None)
            waiting = submit(orp.EVENT, View(site.publisher, reader="r", article="2"))
            _, known = await submit(orp.REQUEST, Request(site.publisher, reader="r", article="3"))
            assert waiting.done() and list(known.history) == ["1", "2", "3"]
            intake._lanes[0].close(ConnectionError())
            await asyncio.sleep(0)

    uvloop.run(run())
    assert not Spool(tmp_path).files()


def test_one_faulty_answer_leaves_the_rest_of_its_round_answered(system, site, tmp_path, caplog):
    async def run():
        async with open_async_redis(system.settings.redis) as redis:
            intake, answered = Intake(redis, Spool(tmp_path), 10_000), asyncio.Event()
            intake.is_thrifty = True  # so that they share a round
            await intake.connect()
            for id, on_stored in enumerate((lambda *_: 1 / 0, lambda *_: answered.set())):
                view = View(site.publisher, article="1")
                intake.submit(Delivery(f"{site.publisher}-{id}", now(), orp.EVENT, view, "{}"), on_stored)
            await asyncio.wait_for(answered.wait(), 30)
            intake._lanes[0].close(ConnectionError())
            await asyncio.sleep(0)

    uvloop.run(run())
    assert "could not be answered" in caplog.text
