"""The spool and its receipts, on a Redis of its own that loses its latest writes."""

import os
from random import Random

import pytest

from readnext.feed import orp
from readnext.feed.messages import Article, View
from readnext.gateway.ingest.batcher import now
from readnext.gateway.ingest.reconciler import Reconciler
from readnext.gateway.ingest.spool import Spool
from readnext.storage.mongo import erased_readers
from readnext.storage.redis import keys
from readnext.storage.redis.streams import Delivery, appending, position_at, time_at
from readnext.storage.redis.streams.appending import Admission
from readnext.storage.redis.streams.end_offsets import begin_at
from readnext.storage.redis.streams.store import Streams
from readnext.workers.runtime.job import RecentIds
from tests.gateway.test_batcher import redis, url  # noqa: F401

PUBLISHERS = "1", "2"
FIRST = keys.partition_of("1")


class Rig:
    def __init__(self, client, folder):
        self.redis, self.spool, self.streams = client, Spool(folder), Streams(client)
        self._folder, self.archive = folder, []

    def reconciler(self, spool=None):
        def since(time):
            return erased_readers.since(self.redis, time)

        return Reconciler(self.redis, spool or Spool(self._folder), Admission(), since)

    def send(self, id, message, reaches_redis=True, age=0):
        appends = self.spool.add([Delivery(id, now() - age, orp.EVENT, message)])
        if reaches_redis:
            appending.append(self.redis, keys.partition_of(message.publisher), appends)

    def rebuild(self):
        self.redis.hset(keys.OF[0].marks, "rebuilt", 0)

    def archive_some(self, count=None):
        for partition in map(keys.partition_of, PUBLISHERS):
            [mark] = self.streams.archived([partition])
            if entries := self.streams.read(partition, mark).entries[:count]:
                self.archive += [entry.delivery().id for entry in entries]
                self.streams.mark_archived(partition, mark, entries)


@pytest.fixture
def rig(redis, tmp_path):  # noqa: F811
    return Rig(redis, tmp_path)


@pytest.mark.parametrize("seed", range(8))
def test_no_file_goes_before_the_archive_has_it_whatever_redis_loses(rig, seed):
    random, sent, replica = Random(seed), [], {}
    reconcilers = rig.reconciler(rig.spool), rig.reconciler()
    for number in range(150):
        step = random.choices(["send", "seal", "check", "archive", "copy", "lose"], [10, 3, 3, 3, 2, 1])[0]
        if step == "send":
            sent.append(str(number))
            rig.send(sent[-1], View(random.choice(PUBLISHERS)), random.random() < 0.8)
        elif step == "seal":
            rig.spool.seal()
        elif step == "check":
            random.choice(reconcilers).check_all()
        elif step == "archive":
            rig.archive_some(random.randrange(1, 6))
        elif step == "copy":
            replica = {key: rig.redis.dump(key) for key in rig.redis.keys()}  # noqa: SIM118
        else:
            rig.redis.flushall()
            replica = replica if random.random() < 0.7 else {}
            for key, value in replica.items():
                rig.redis.restore(key, 0, value)
            rig.redis.execute_command("BLPOP", "nothing", 0.002)  # a failover outlasts a millisecond
        rig.rebuild()
    rig.spool.seal()
    for _ in range(2):
        reconcilers[1].check_all()
        rig.archive_some()
    assert (set(rig.archive), rig.spool.files()) == (set(sent), [])


def test_what_redis_still_has_is_not_appended_again_however_long_ago_it_came(rig):
    rig.send("streamed", View("1"))
    rig.send("spooled", View("1"), reaches_redis=False)
    rig.spool.seal()
    for _ in range(2):
        rig.redis.delete(keys.OF[FIRST].recent)
        rig.rebuild()
        rig.reconciler().check_all()
    assert rig.spool.files()
    rig.archive_some()
    rig.reconciler().check_all()
    assert (rig.archive, rig.spool.files(), rig.redis.keys("*receipt*")) == (["streamed", "spooled"], [], [])


def test_another_gateway_takes_a_file_over_only_once_its_writer_stops_checking_it(rig, monkeypatch):
    monkeypatch.setattr("readnext.gateway.ingest.reconciler._TAKE_OVER_SECONDS", 3600)
    rig.send("a", View("1"))
    rig.spool.seal()
    [file], other = rig.spool.files(), rig.reconciler()
    os.utime(file, (0, 0))
    rig.reconciler(rig.spool).step()
    rig.archive_some()
    monkeypatch.setattr("readnext.gateway.ingest.reconciler.is_own_file", lambda _: False)
    other.step()
    assert file.exists()
    os.utime(file, (0, 0))
    other.step()
    assert not file.exists()


@pytest.mark.parametrize("is_same_id", [False, True])
def test_what_a_replaced_primary_gave_moves_no_mark_on_its_successor(rig, is_same_id):
    stream = keys.OF[FIRST].stream
    rig.send("on the successor", View("1"))
    rig.send("on the former primary", View("1"))
    rig.spool.seal()
    entries = rig.streams.read(FIRST, 0).entries
    first, last = rig.redis.xrange(stream)
    rig.redis.delete(stream)
    rig.redis.xadd(stream, first[1], last[0] if is_same_id else first[0])
    rig.streams.mark_archived(FIRST, 0, entries[1:])
    rig.archive_some()
    assert rig.archive == ["on the successor"]


def test_a_renumbered_stream_must_be_archived_whole(rig):
    for id in "ab":
        rig.send(id, View("1"))
    rig.spool.seal()
    begin_at(rig.redis, FIRST, now() + 10**6)
    for is_kept in True, False:
        rig.archive_some(1)
        rig.reconciler().check_all()
        assert bool(rig.spool.files()) == is_kept


def test_after_a_wipe_readers_wait_until_it_is_known_who_was_erased_and_articles_do_not(rig):
    for id, message in (
        ("erased", View("1", reader="7")),
        ("other", View("1", reader="8")),
        ("a", Article("1")),
    ):
        rig.send(id, message, age=5000)
    rig.spool.seal()
    rig.redis.flushall()
    reconciler = rig.reconciler()
    reconciler.check_all()
    rig.archive_some()
    reconciler.check_all()
    assert rig.archive == ["a"] and rig.spool.files()
    rig.redis.zadd(keys.OF[0].forgotten, {erased_readers.digest("7", None): now()})
    rig.rebuild()
    for _ in range(2):
        reconciler.check_all()
        rig.archive_some()
    assert (rig.archive, rig.spool.files()) == (["a", "other"], [])


def test_a_job_knows_a_delivery_from_before_an_outage_of_any_length():
    recent, before = RecentIds(), position_at(now())
    later = position_at(time_at(before) + 10**7)
    assert recent.add("lost", before) and recent.add("new", later)
    assert not recent.add("lost", later + 1)
    assert recent.add("much later", 2 * later) and recent.add("lost", 2 * later + 1)
