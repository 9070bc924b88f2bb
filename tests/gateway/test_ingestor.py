import asyncio

import pytest
import uvloop

from readnext.feed import orp
from readnext.feed.messages import Reply, Request, View
from readnext.gateway.ingest.batcher import now
from readnext.gateway.ingest.clocks import PublisherClocks
from readnext.gateway.ingest.ingestor import Ingestor
from readnext.settings import Settings
from readnext.storage.redis import keys
from readnext.storage.redis.streams import REPLY, Delivery
from readnext.storage.redis.streams.store import Partition


@pytest.mark.parametrize(
    ("backlog", "spool", "lost", "stored"),
    [
        (0.9, 0.7, "", [True, True]),
        (1, 0, "", [False, True]),
        (0, 0.75, "", [False, True]),
        (0, 1, "", [False, False]),
        (0, 0.4, "p", [True, True]),
        (0, 0.5, "p", [False, True]),
        (0, 0.7, "p", [False, False]),
        (0, 0.7, "q", [True, True]),
    ],
)
def test_events_are_refused_before_requests_and_a_lost_shards_before_others(
    tmp_path, backlog, spool, lost, stored
):
    settings, outcomes = Settings(dir=tmp_path), []

    async def submit_while_disconnected():
        ingestor = Ingestor(None, settings)
        ingestor.set_backpressure(
            backlog * settings.max_backlog_mb * 1e6,
            spool * settings.max_spool_mb * 1e6,
            {*map(keys.partition_of, lost)},
        )
        for kind in (View, Request):
            delivery = Delivery(kind.__name__, now(), orp.EVENT, kind("p"))
            ingestor.submit(delivery, lambda is_stored, _: outcomes.append(is_stored))
            await asyncio.sleep(0.02)
        ingestor.spool.seal()
        return sum(len(ingestor.spool.read(path)) for path in ingestor.spool.files())

    assert uvloop.run(submit_while_disconnected()) == sum(stored)
    assert outcomes == stored


@pytest.mark.parametrize("is_full", [False, True])
def test_one_turn_of_the_loop_shares_a_write_and_nothing_is_answered_before_it(tmp_path, is_full):
    writes, answers = [], []

    async def submit():
        ingestor = Ingestor(None, Settings(dir=tmp_path))

        def write(appends):
            writes.append(([each.delivery.id for each in appends], answers.copy()))
            if is_full:
                raise OSError("the disk is full")

        ingestor.spool.write = write
        with pytest.raises(UnicodeError):
            ingestor.submit(Delivery("\ud800", now(), orp.EVENT, View("p")), print)
        for publisher in "12":
            view = Delivery(publisher, now(), orp.EVENT, View(publisher))
            ingestor.submit(view, lambda is_stored, _: answers.append(is_stored))
        ingestor.record(Delivery("reply", now(), REPLY, Reply("1")))
        ingestor.when_spooled(lambda: answers.append("sent"))
        while len(answers) < 3:
            await asyncio.sleep(0.001)

    uvloop.run(submit())
    assert writes == [(["1", "2", "reply"], [])]
    assert sorted(answers, key=str) == [not is_full, not is_full, "sent"]


def test_a_clock_is_kept_until_a_wiped_redis_is_rebuilt():
    clocks = PublisherClocks(Settings(publishers={"named": {}}))
    every = range(keys.PARTITIONS)
    clocks.update(dict.fromkeys(every, Partition({"seen": -5, "untimed": None}, 0, 0)))
    clocks.update({})  # their shards are lost
    clocks.update(dict.fromkeys(every, Partition({}, 0, None)))
    assert [clocks.offset(id) for id in ("seen", "untimed", "other")] == [-5, 0, 0] and "untimed" in clocks
    clocks.update(dict.fromkeys(every, Partition({}, 0, 0)))
    assert "named" in clocks and "seen" not in clocks
