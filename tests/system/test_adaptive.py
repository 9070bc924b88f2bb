import json
import re
from collections import Counter

import pytest

from readnext.durations import MINUTE
from readnext.feed.messages import Article, Reply, Request
from readnext.feed.orp import encoder
from readnext.lab.simulator import SimulatedSite
from readnext.lab.studies import serving
from readnext.workers.jobs.archiver import Archiver
from tests.support import LONG_DEADLINE, Running, now


@pytest.fixture(scope="module")
def system(tmp_path_factory):
    # The log has no clicks, so every article shown would soon be capped, which evaluation leaves out.
    toml = 'recommender = "adaptive"\npublish_every = "2m"\ngateways = 1\nmax_showings = 0'
    with Running(tmp_path_factory.mktemp("adaptive"), LONG_DEADLINE + toml) as running:
        yield running


def test_the_served_hit_rate_is_the_offline_one(system):
    log = SimulatedSite("7", seed=3, readers=400, article_every=MINUTE).log(now() - 60 * MINUTE, pages=3000)
    posts = [(message, encoder.to_form(message)) for message in log if isinstance(message, Article | Request)]
    (row,) = serving.compare(system, posts).rows
    assert row["Requests"] > 1500 and row["Offline HR@6"] > 0.1
    # Served batches end by the wall clock, so training differs by chance: the ratio varies by about 0.02.
    assert row["Ratio"] == pytest.approx(1, abs=0.1)
    filled_by = Counter(name for reply in system.replies("7") for name in reply["filled_by"])
    assert filled_by["adaptive"] > 0.9 * filled_by.total()


def test_breaking_news_is_served_unread_and_its_reply_records_the_chance(system):
    site = system.site()
    site.publish(*range(1, 13))
    for reader in range(1, 61):
        site.view(1 + reader % 12, reader)
    system.settle()
    site.publish(13)
    system.settle()
    lists = [site.ask(1 + reader % 12, reader) for reader in range(100, 140)]
    assert sum(13 in articles for articles in lists) >= 4
    system.settle()
    with system.stores() as stores:
        Archiver(stores).drain()
        messages = [each.message for each in stores.archive.deliveries(site.publisher)]
    explored = [
        (each.articles, *each.explored) for each in messages if isinstance(each, Reply) and each.explored
    ]
    assert any(
        articles[5] == "13" and slot == 5 and 0.1 < chance <= 0.5 for articles, (slot, chance) in explored
    )


def test_explain_shows_the_list_that_is_served_and_why(system):
    site = system.site()
    site.publish(1, 3, 4)
    site.publish(5, 2, title="Story 2", text="The same text")
    for reader, articles in enumerate([(1, 2), (1, 2), (1, 2), (1, 5), (1, 5), (1, 3), (4,), (4,)], 1):
        for article in articles:
            site.view(article, reader)
    system.settle()
    asked = "explain", "--publisher", site.publisher, "--reader", "8", "--article", "1"
    found = json.loads(system.run(*asked, "--json").stdout)
    assert [int(entry["article"]) for entry in found["listed"]] == site.ask(1, 8) == [2, 3]
    assert found["listed"][0]["gains"]["read-next"] > 0
    assert {entry["article"]: entry["reason"] for entry in found["filtered"]} == {
        "1": "already read",
        "4": "already read",
        "5": "same story as one read or listed",
    }
    text = system.run(*asked).stdout
    assert re.search(r"Story 2 .*% +[a-z-]+ \+\d", text) and "already read" in text, text


def test_explain_names_what_it_cannot_find(system):
    (site := system.site()).publish(1)
    system.settle()
    assert "publisher 'nobody'" in system.run("explain", "--publisher", "nobody").stderr
    done = system.run("explain", "--publisher", site.publisher, "--recommender", "ring")
    assert done.returncode and "ring is not running" in done.stderr
