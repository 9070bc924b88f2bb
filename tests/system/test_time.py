"""Wrong times, in a message or on a wall clock, erase nothing and leave nothing stuck."""

import time

import pytest

from readnext.durations import DAY, HOUR
from readnext.storage import health
from readnext.storage.redis import keys
from readnext.storage.redis.clock import read as read_clock
from readnext.storage.redis.streams import END
from tests.support import LONG_DEADLINE, Running, eventually, now, suspend
from tests.wall_clock import WallClock

LONG_AGO = now() - 400 * DAY


@pytest.fixture(scope="module")
def clock(tmp_path_factory):
    return WallClock(tmp_path_factory.mktemp("clock"))


@pytest.fixture(scope="module")
def own(tmp_path_factory, clock):
    with Running(tmp_path_factory.mktemp("time"), LONG_DEADLINE, env=clock.env) as running:
        yield running


def taught(system):
    """A site whose readers like its articles in the order 1, 2, 3, unlike their order of age."""
    site = system.site()
    site.publish(1, 2, 3)
    site.view(1, times=6)
    site.view(2, times=4)
    site.view(3, reader=7)
    system.settle()
    assert site.ask() == [1, 2, 3]
    return site


def learns_on(site):
    """New articles get in, views outweigh those before them, and withdrawals hold."""
    site.publish(8, 9)
    site.view(8, times=12)
    eventually(lambda: site.ask()[:3] == [8, 1, 2] and 9 in site.ask())
    site.publish(2, withdrawn=True)
    eventually(lambda: 2 not in site.ask())


def clock_findings(system):
    return [line for line in system.run("doctor").stdout.splitlines() if "Clocks" in line]


def test_one_old_timestamp_on_an_untimed_feed_erases_nothing(system):
    site = taught(system)
    site.view(3, time=LONG_AGO)
    system.settle()
    assert site.ask() == [1, 2, 3]
    learns_on(site)


@pytest.mark.parametrize("time", [1, LONG_AGO, now() - 20 * HOUR], ids=["1970", "last year", "yesterday"])
def test_a_first_message_with_an_old_timestamp_leaves_the_clock_at_today(system, site, time):
    site.view(1, time=time)
    site.publish(2, created_at=now() - HOUR)
    site.publish(3, expires_at=now() - HOUR)
    system.settle()
    assert {2, 3} & set(site.ask()) == {2}


def test_a_feed_that_is_untimed_after_a_few_old_timestamps_comes_back_to_today(system, site):
    site.view(1, time=LONG_AGO, times=3)
    site.view(2, times=110)
    site.publish(3, expires_at=now() - HOUR)
    site.publish(4, created_at=now() - HOUR)
    system.settle()
    assert {2, 3, 4} & set(site.ask()) == {2, 4}


def test_an_old_log_is_learnt_after_untimed_updates_and_requests(system, site):
    site.publish(1, 2, 3, 4)
    site.ask(article=3)
    site.ask(article=3)
    system.settle()
    for second, article in enumerate([1] * 6 + [2] * 4):
        site.view(article, time=LONG_AGO + 1000 * second)
    system.settle()
    assert site.ask() == [1, 2, 3, 4]


def test_todays_articles_outlast_the_first_live_view_after_an_old_log(system, site):
    site.view(1, time=LONG_AGO, times=5)
    site.publish(2, 3)
    site.view(2, time=now())
    system.settle()
    assert site.ask()[:2] == [2, 3]


def test_one_gateway_whose_clock_is_ahead_changes_nothing(own, clock):
    site = taught(own)
    for gateway in own.processes()["gateway"]:
        with clock.shifted(40 * DAY, only_pid=gateway.pid):
            site.view(3)
            site.publish(3)
            assert site.ask() == [1, 2, 3]
            eventually(lambda: "40 days ahead of Redis's" in clock_findings(own)[0])
    learns_on(site)


@pytest.mark.parametrize("shift", [40 * DAY, -40 * DAY], ids=["ahead", "behind"])
def test_all_comes_back_after_the_machines_clock_was_wrong(own, clock, shift):
    site = taught(own)
    with clock.shifted(shift):
        site.publish(4, 5)
        site.view(4, reader=6)
        eventually(lambda: f"40 days {'ahead' if shift > 0 else 'back'}, " in clock_findings(own)[0][-60:])
        site.ask(reader=7)
    site.publish(5, withdrawn=True)
    if shift < 0:  # it seems to have been idle for 40 days
        site.view(4)
    eventually(lambda: site.ask()[:2] == [1, 2] and sorted(site.ask()) == [1, 2, 3, 4])
    eventually(lambda: 3 not in site.ask(reader=7))
    learns_on(site)


def test_the_dashboard_stays_at_the_present_after_a_jump(own, clock):
    site = taught(own)
    with clock.shifted(40 * DAY):
        site.ask()
        own.settle()
    site.ask()
    page = f"/?publisher={site.publisher}"
    eventually(lambda: "0 ÷ 2 requests" in own.http("GET", page)[1])


def test_a_stream_that_is_ahead_of_the_clock_is_trimmed_and_shows_its_lag(own, clock):
    site = taught(own)
    with clock.shifted(50 * DAY):
        site.view(3)
        own.settle()
    [models], names = own.processes()["worker models"], keys.of_publisher(site.publisher)
    with own.stores() as stores:
        site.view(3)
        [(entry, _)] = stores.redis.xrevrange(names.stream, count=1)
        own.settle()
        suspend(models)
        try:
            site.view(3)
            eventually(lambda: 0.5 < health.check(stores).lag < 30)
        finally:
            models.resume()
        eventually(lambda: not stores.redis.xrange(names.stream, entry, entry))


def test_a_jump_outlives_neither_a_restart_nor_a_rebuild_nor_a_wiped_redis(own, clock):
    site = taught(own)
    with clock.shifted(60 * DAY):
        site.view(3)
        site.publish(4)
        time.sleep(1.5)
        with own.stores() as stores:
            eventually(lambda: read_clock(stores.redis).seen > now() + 59 * DAY)
        own.processes()["worker models"][0].kill()  # its leases seem good for 60 days
        own.stop()
    own.start()
    eventually(lambda: site.ask() == [1, 2, 3, 4])
    assert "60 days back" in clock_findings(own)[0]
    with own.stores() as stores:
        own.settle()
        stores.redis.flushall()
        learns_on(site)
        own.settle()
        expected = site.ask()
        suspend(own.processes()["worker models"][0])
        for job, _ in own.settings.chain():
            stores.snapshots.discard(site.publisher, job)
        own.processes()["worker models"][0].kill()
    site.view(9, times=20)
    eventually(lambda: site.ask() == [9, *(id for id in expected if id != 9)])


def test_retention_neither_follows_a_jump_nor_is_put_off_by_one(tmp_path):
    clock = WallClock(tmp_path)
    with Running(tmp_path / "system", 'retention = "30d"', env=clock.env) as own, own.stores() as stores:
        site = own.site()
        site.view(1)
        own.settle()
        with clock.shifted(40 * DAY):
            site.view(2)
            time.sleep(5)  # maintenance runs every three seconds
        site.view(3)
        own.settle()
        assert [view.message.article for view in stores.archive.deliveries()] == ["1", "2", "3"]
        stores.archive.expire(0, END, before=now())  # as it will in 30 days
        assert [view.message.article for view in stores.archive.deliveries()] == ["2"]
