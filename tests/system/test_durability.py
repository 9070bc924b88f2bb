"""An acknowledged message outlives Redis, the gateway that took it, and both at once."""

import json
import shutil
from contextlib import suppress

import psutil
import pytest

from readnext.feed import orp
from readnext.feed.messages import Article, Click, View
from readnext.feed.orp import encoder, form
from readnext.gateway.ingest.spool import ARTICLES, Spool
from readnext.storage.mongo.metrics import MetricsStore
from readnext.storage.redis import keys
from readnext.storage.redis.streams import Delivery, receipts
from tests.support import LONG_DEADLINE, Running, eventually, now, suspend
from tests.system.test_outages import paused

ARCHIVER = "worker archive catalogue"


@pytest.fixture(scope="module")
def own(tmp_path_factory):
    with Running(tmp_path_factory.mktemp("durability"), LONG_DEADLINE) as running:
        yield running


@pytest.fixture
def stores(own):
    with own.stores() as stores:
        yield stores


@pytest.fixture
def site(own):
    site = own.site()
    site.publish(1, 2)
    own.settle()
    return site


def spooled(system):
    return Spool(system.folder / ARTICLES).files()


def streamed(stores, publisher):
    entries = stores.streams.read(keys.partition_of(publisher), 0).entries
    messages = (entry.message() for entry in entries)
    return [each for each in messages if each.publisher == publisher and isinstance(each, Article)]


def withdrawals(stores, publisher):
    return [each for each in streamed(stores, publisher) if each.withdrawn]


def test_a_withdrawal_is_appended_again_each_time_redis_loses_it_and_only_then(own, site, stores):
    with paused(own, ARCHIVER):
        site.publish(2, withdrawn=True)
        [first] = withdrawals(stores, site.publisher)
        for _ in range(2):
            stores.redis.flushall()
            [again] = eventually(lambda: withdrawals(stores, site.publisher))
            assert (first.is_direct, again.is_direct, again.received) == (True, False, first.received)
        assert spooled(own)
    eventually(lambda: not spooled(own))
    assert len(withdrawals(stores, site.publisher)) == 1
    own.settle()
    assert site.ask() == [1]
    assert len(own.exported("--publisher", site.publisher)) == 3 + 1


def test_a_withdrawal_outlives_the_loss_of_every_process_and_of_redis(own, site):
    suspend(own.processes()[ARCHIVER][0])
    site.publish(2, withdrawn=True)
    processes = [each for group in own.processes().values() for each in group]
    for act in (psutil.Process.suspend, psutil.Process.kill):
        for each in processes:
            with suppress(psutil.NoSuchProcess):
                act(each)
    own.process.wait()
    shutil.rmtree(own.folder / "redis")
    own.start()
    assert site.ask() == [1]
    eventually(lambda: not spooled(own))


def test_a_running_gateway_takes_over_the_file_of_a_dead_one(own, site, tmp_path):
    withdrawal = Article(site.publisher, timed=False, id="2", withdrawn=True, received=now())
    dead = Spool(tmp_path)
    dead.add([Delivery("orphan", now(), orp.ITEM, withdrawal)])
    dead.seal()
    dead.files()[0].rename(own.folder / ARTICLES / "1-0.spool1")
    eventually(lambda: site.ask() == [1] and not spooled(own))


def test_an_article_that_cannot_be_written_to_disk_is_refused_and_requests_are_not(own, site):
    folder = own.folder / ARTICLES
    folder.rmdir()
    try:
        status, reason = own.post(encoder.to_form(Article(site.publisher, id="2", withdrawn=True)))
        assert (status, "cannot be written to disk" in reason) == (503, True)
        assert sorted(site.ask()) == [1, 2]
    finally:
        folder.mkdir()
    site.publish(2, withdrawn=True)
    eventually(lambda: site.ask() == [1])


def test_a_poller_learns_whether_the_archive_has_its_articles(own, site, stores, monkeypatch):
    partition = keys.partition_of(site.publisher)
    deliveries = [
        Delivery(f"polled{n}", now(), "rss", Article(site.publisher, id=f"{n}")) for n in range(3, 9)
    ]
    with monkeypatch.context() as patch, paused(own, ARCHIVER):
        patch.setattr(receipts, "_ARCHIVE_SECONDS", 0.2)
        for _ in range(2):
            with pytest.raises(TimeoutError):
                receipts.append_and_await_archive(stores.redis, partition, deliveries)
        assert sum(int(each.id) > 2 for each in streamed(stores, site.publisher)) == 6
    receipts.append_and_await_archive(stores.redis, partition, deliveries)
    assert stores.archive.messages.count_documents({"kind": "rss"}) == 6


def test_what_the_statistics_had_read_before_a_wipe_is_archived_and_counted_once(own, site, stores):
    with paused(own, ARCHIVER):
        [listed] = site.ask(article=1, reader=7)
        own.send(Click(site.publisher, reader="7", article="1", clicked=str(listed)))
        own.post(form.wrap("error_notification", '{"code": 418}'))
        eventually(lambda: MetricsStore(stores.mongo).error_counts())
        stores.redis.flushall()
    own.settle()
    assert stores.archive.messages.count_documents({"publisher": site.publisher}) == 2 + 3
    [row] = json.loads(own.run("report", "--json", "--publisher", site.publisher).stdout)
    assert (row["requests"], row["clicks"], MetricsStore(stores.mongo).error_counts()) == (1, 1, {"418": 1})


def test_nothing_is_acknowledged_that_the_spool_cannot_take(own, site):
    (folder := own.folder / "spool").rmdir()
    try:
        status, reason = own.post(encoder.to_form(View(site.publisher, article="1")))
        assert (status, "the spool cannot be written" in reason) == (503, True)
    finally:
        folder.mkdir()
    site.view(1)
