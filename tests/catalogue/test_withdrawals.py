"""What is withdrawn, expired or under embargo stays out of every list: end to end."""

import json
import re
from datetime import UTC, datetime, timedelta
from urllib.parse import urlencode
from zoneinfo import ZoneInfo

import pytest

from readnext.durations import DAY, HOUR
from readnext.storage.mongo.catalogue import CatalogueRecords
from readnext.storage.redis import keys
from readnext.storage.redis.leases import Lease, WorkUnit
from readnext.workers.jobs import catalogue
from tests.catalogue.newsroom import CASES, rss
from tests.support import eventually, now

FERRY, OTHERS = "https://news.example/twelve-hurt-in-ferry-crash-77", ["Council budget", "Storm warning"]


def item_update(system, publisher, **fields):
    body = json.dumps({"domainid": publisher, "id": 1, "title": "Story 1"} | fields)
    assert system.post(urlencode({"type": "item_update", "body": body}))[0] == 200


def test_a_delete_beats_an_update_that_was_dated_east_of_berlin(system, newsroom):
    item_update(system, newsroom.publisher, updated_at=f"{datetime.now(ZoneInfo('Asia/Tokyo')):%F %T}")
    newsroom.settle()
    assert newsroom.ask() == ["1"]
    assert newsroom.delete("1").status == 200
    newsroom.settle()
    assert newsroom.ask() == []
    newsroom.publish("1")
    assert newsroom.ask() == ["1"]


@pytest.mark.parametrize("is_dated", [False, True])
def test_a_withdrawal_may_carry_the_time_of_the_last_edit(system, site, is_dated):
    site.publish(1, 2, updated_at=now() - HOUR if is_dated else None)
    site.publish(1, withdrawn=True, updated_at=now() - 2 * HOUR)
    system.settle()
    assert site.ask() == [2]


def test_the_hour_that_repeats_when_summer_time_ends(system, site):
    def send(id, flag, hour, minute):
        moment = datetime(2026, 10, 25, hour, minute, tzinfo=UTC)
        local = f"{moment.astimezone(ZoneInfo('Europe/Berlin')):%F %T}"
        item_update(system, site.publisher, id=id, flag=flag, updated_at=local, timestamp=moment.timestamp())

    send(1, 0, 0, 50)
    send(2, 8, 0, 50)
    send(1, 8, 1, 10)
    send(2, 0, 1, 10)
    system.settle()
    assert site.ask() == [2]


def test_a_view_after_thirty_idle_days_revives_nothing_that_had_ended(system, site, newsroom):
    site, start = system.site(newsroom.publisher), now() - 100 * DAY
    site.publish(1, 2, time=start)
    site.publish(1, withdrawn=True, time=start + 1)
    site.publish(3, time=start, expires_at=start + DAY)
    site.view(4, time=start)
    site.view(5, time=start + 40 * DAY)
    system.settle()
    assert site.ask() == [5]
    for article in (1, 2, 3, 4):
        site.view(article, time=start + 41 * DAY)
    system.settle()
    assert sorted(site.ask()) == [2, 4, 5]
    newsroom.rule("set_max_age", 10 * DAY)
    eventually(lambda: site.ask() == [5])


def test_a_rebuild_that_skips_old_views_keeps_a_withdrawal(system, site, monkeypatch):
    start = now() - 100 * DAY
    site.publish(1, 2, time=start)
    site.publish(1, withdrawn=True, time=start + 1)
    for day in (20, 40, 60):
        site.view(1, time=start + day * DAY)
        site.view(2, time=start + day * DAY)
    system.settle()
    monkeypatch.setattr("readnext.workers.jobs.model.WARM_UP", 2)
    with system.stores() as stores:
        job = catalogue.CatalogueJob(
            stores, site.publisher, Lease(WorkUnit("", keys.partition_of(site.publisher)), "")
        )
        job._records = CatalogueRecords(stores.mongo, f"none of {site.publisher}")
        job.restore()
        rest = list(stores.archive.between(site.publisher, job.position, None))
    for entry in rest:
        job.add(*entry)
    job.catalogue.settle()
    assert (len(rest), job.catalogue.recommendable) == (2, {"2"})


@pytest.mark.parametrize("has_guids", [True, False])
@pytest.mark.parametrize("how", ["delete", "block"])
def test_the_feed_cannot_bring_an_article_back(newsroom, how, has_guids):
    before, after = ((CASES / f"feed-{name}.xml").read_bytes() for name in ("before", "after"))
    if not has_guids:
        before = re.sub(rb"<guid.*?</guid>", b"", before)
        after = before.replace(b"-77", b"-78")
    newsroom.poll(before)
    if how == "delete":
        assert newsroom.delete(FERRY).status == 200
    else:
        newsroom.rule("block_article", f"{FERRY}?from=the-editors-mail")
    for feed in (after, after.replace(b"hurt in ferry crash", b"retracted")):
        newsroom.poll(feed)
        assert newsroom.titles() == OTHERS


def test_only_the_publisher_undoes_a_withdrawal(system, newsroom, tmp_path):
    newsroom.poll("feed-before.xml")
    assert newsroom.delete("post-77").status == 200
    (views := tmp_path / "views.csv").write_text(f"reader,url,time\nr,{FERRY},{now()}\n")
    (articles := tmp_path / "articles.csv").write_text(f"url,title\n{FERRY},Imported\n")
    done = system.run("import", str(views), "--articles", str(articles), "--publisher", newsroom.publisher)
    assert "1 views and 1 articles" in done.stdout
    newsroom.report({"type": "view", "article": FERRY})
    newsroom.settle()
    assert newsroom.titles() == OTHERS
    newsroom.put("cms-77", title="Corrected", url=FERRY)
    newsroom.poll("feed-after.xml")
    assert newsroom.titles() == [*OTHERS, "Two hurt in ferry crash"]
    newsroom.delete("cms-77")
    newsroom.poll("feed-before.xml")
    assert newsroom.titles() == OTHERS


def test_a_delete_says_whether_there_was_an_article_and_holds_either_way(newsroom):
    newsroom.settle()  # a delete waits only so long for a new publisher's jobs to start
    newsroom.put("just now")
    assert newsroom.delete("just now").status == 200
    for _ in range(2):
        answer = newsroom.delete("https://news.example/early")
        assert (answer.status, answer.body["field"]) == (404, "id")
    newsroom.poll(
        rss(("Early", "https://news.example/early?from=rss"), ("Late", "https://news.example/late"))
    )
    assert newsroom.titles() == ["Late"]


def test_a_feeds_article_is_held_until_its_date(newsroom):
    newsroom.poll("feed-scheduled.xml")
    newsroom.report({"type": "view", "article": "https://news.example/prize"})
    newsroom.rule("pin", "https://news.example/prize", HOUR)
    newsroom.settle()
    assert newsroom.titles() == OTHERS


def test_a_date_in_a_named_zone_is_no_embargo(newsroom):
    date = f"<pubDate>{datetime.now(UTC) + timedelta(minutes=59):%a, %d %b %Y %T} CET</pubDate>"
    newsroom.poll(rss(("Just out", "https://news.example/a", date)))
    assert newsroom.titles() == ["Just out"]


def test_an_embargo_ends_by_itself_and_no_feed_ends_it_sooner(newsroom):
    end, url = datetime.now(UTC) + timedelta(seconds=4), "https://news.example/prize"
    newsroom.put("prize", url=url, published_at=end.isoformat())
    newsroom.poll(rss(("Prize", url)))
    eventually(newsroom.ask)
    assert datetime.now(UTC) >= end
