"""Known traffic through NGINX gives exact figures."""

import csv
import json
from itertools import count

from readnext.durations import DAY, MINUTE
from readnext.feed.messages import Click
from readnext.recommenders import registry
from readnext.storage.redis.keys import partition_of
from tests.support import eventually, now


def report(site, *options):
    done = site.system.run("report", "--publisher", site.publisher, *options)
    assert (done.returncode, done.stderr) == (0, "")
    return json.loads(done.stdout) if "--json" in options else done.stdout


def click(site, clicked, article, reader, **fields):
    page = {"article": str(article), "reader": reader and str(reader)}
    site.system.send(Click(site.publisher, clicked=str(clicked), **page, **fields))


def test_counts_are_exact_with_resent_early_and_third_party_clicks_and_a_killed_worker(system, site):
    time = now() - 400 * DAY  # an old log, which counts by the same route
    site.publish(*range(1, 5), time=time)
    system.settle()
    for reader in range(1, 41):
        time += MINUTE // 10
        kind = reader % 5
        if kind == 0:
            click(site, 2, 1, reader, time=time + 2000)  # before its request
        shown = tuple(map(str, site.ask(1, reader, time=time)))
        assert sorted(shown) == ["2", "3", "4"]
        site.view(1, reader, shown=("9", "2") if kind == 1 else shown, time=time + 100)
        for _ in range({1: 1, 2: 3}.get(kind, 0)):
            click(site, 2, 1, reader, time=time + 2000)
        if kind == 3:
            click(site, 2, 4, reader, time=time + 2000)  # from a page that we did not serve
        if reader == 20:
            eventually(lambda: report(site, "--json")[0]["requests"] == 16)
        if reader == 23:
            system.processes()["worker statistics"][0].kill()
    system.settle()
    click(site, 2, 1, 2, time=time)  # resent after the restart
    click(site, 3, 1, 4, time=time)  # on a list from before it
    [row] = report(site, "--json", "--by", "publisher")
    counts = {"requests": 32, "clicks": 17, "slots": 96, "not_shown": 8, "other_clicks": 16}
    assert row == {"publisher": site.publisher, "ctr": 17 / 32, "slot_ctr": 17 / 96} | counts
    assert report(site, "--json", "--by", "publisher", "--recompute") == [row]
    assert report(site).splitlines()[2].split()[1:5] == [registry.DEFAULT, "32", "17", "53.12%"]
    [spread] = csv.DictReader(report(site, "--csv").splitlines())
    assert (spread["recommender"], spread["clicks"]) == (registry.DEFAULT, "17")
    with system.stores() as stores:
        assert not [name for name in stores.mongo.list_collection_names() if name.startswith("recount")]


def test_a_report_on_a_publisher_that_has_sent_nothing_is_empty_and_not_behind(system, site):
    site.publish(1)
    names = (f"{site.publisher}-{number}" for number in count())
    neighbour = next(name for name in names if partition_of(name) == partition_of(site.publisher))
    assert report(system.site(neighbour), "--json") == []


def test_an_article_over_the_frequency_cap_is_demoted_but_leaves_no_gap(system, site):
    site.publish(1, 2, 3, created_at=now() - 2 * DAY)  # too old to be tried out by chance
    for article in (1, 2, 3):
        site.view(article, times=12 - 3 * article)
    system.settle()
    assert [site.ask(reader=7, limit=1) for _ in range(5)] == [[1]] * 5
    system.settle()
    assert site.ask(reader=7, limit=1) == [2]
    assert site.ask(reader=7) == [2, 3, 1]
    assert site.ask(reader=8) == [1, 2, 3]
