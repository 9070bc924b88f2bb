"""An article is one article under all its addresses, and a mere page is none: end to end."""

import re
from datetime import UTC, datetime, timedelta
from secrets import token_hex
from urllib.parse import quote

import pytest

from tests.catalogue.newsroom import CASES, rss
from tests.support import eventually

HARBOUR, OTHERS = "Harbour reopens", ["Council budget", "Storm warning"]


def imported(newsroom, tmp_path, case):
    """The case's views are moved to yesterday."""
    yesterday = f"{datetime.now(UTC) - timedelta(days=1):%F}"
    (file := tmp_path / case).write_text(re.sub(r"2027-01-0\d", yesterday, (CASES / case).read_text()))
    done = newsroom.system.run("import", str(file), "--publisher", newsroom.publisher)
    assert done.returncode == 0, done.stderr
    newsroom.settle()


def test_the_pages_of_an_analytics_export_are_not_articles(newsroom, tmp_path):
    newsroom.poll("feed.xml")
    imported(newsroom, tmp_path, "all-pages.csv")
    eventually(lambda: newsroom.ask()[0] == "news.example/local/harbour-reopens")  # the views have counted
    assert newsroom.titles() == newsroom.titles(newsroom.public) == sorted([HARBOUR, *OTHERS])


def test_an_export_alone_fills_no_widget_and_a_later_feed_ends_its_pages(newsroom, tmp_path):
    imported(newsroom, tmp_path, "all-pages.csv")
    eventually(lambda: "news.example/local/harbour-reopens" in newsroom.ask(limit=50))  # once it is relearnt
    assert newsroom.ask(newsroom.public) == []
    newsroom.poll("feed.xml")
    assert newsroom.titles() == sorted([HARBOUR, *OTHERS])


def test_an_export_of_bare_paths_joins_the_feed(newsroom, tmp_path):
    newsroom.poll("feed.xml")
    imported(newsroom, tmp_path, "paths.csv")
    assert len(newsroom.titles()) == 3
    assert not {*OTHERS} & {*newsroom.titles(reader="r0")}


def test_articles_that_differ_only_in_a_parameter_stay_apart(newsroom):
    newsroom.poll(rss(*((f"No. {n}", f"https://news.example/story?ref={n}") for n in (101, 102))))
    newsroom.publish("https://news.example/story?ref=103", title="No. 103")
    assert newsroom.titles(article="https://news.example/story?ref=102") == ["No. 101", "No. 103"]


@pytest.mark.parametrize("feed", ["feed-proxied.xml", "tagged"])
def test_an_article_is_not_offered_on_its_own_page(newsroom, feed):
    pages = (HARBOUR, "harbour"), (OTHERS[0], "budget"), (OTHERS[1], "storm")
    tagged = rss(*((title, f"https://news.example/{path}?via=gazette") for title, path in pages))
    newsroom.poll(tagged if feed == "tagged" else feed)
    names = [f"https://news.example/harbour{tail}" for tail in ("", "?msclkid=1", "/?page=2", "?via=app")]
    for name in (*names, "/harbour/", *["https://feeds.news.example/~r/gazette/~3/x0/"] * (feed != "tagged")):
        assert newsroom.titles(newsroom.public, article=name) == OTHERS
        assert newsroom.titles(exclude=name) == OTHERS


def test_a_corrected_link_is_followed(newsroom):
    newsroom.poll("feed-before.xml")
    old, new = (f"https://news.example/{n}-hurt-in-ferry-crash-77" for n in ("twelve", "two"))
    newsroom.report({"type": "view", "reader": "r", "article": old})
    newsroom.poll("feed-after.xml")
    assert {item["url"] for item in newsroom.reply()["items"]} & {old, new} == {new}
    for query in ({"article": old}, {"article": new}, {"article": "post-77"}, {"reader": "r"}):
        assert newsroom.titles(**query) == OTHERS


def test_a_view_before_the_feeds_next_poll_counts_once_the_article_is_known(newsroom):
    old = [(title, f"https://news.example/{n}") for n, title in enumerate(OTHERS)]
    newsroom.poll(rss(*old))
    reader = token_hex(16)
    for page in ("breaking?msclkid=1", "no-article"):
        view = {"type": "view", "reader": reader, "article": f"https://news.example/{page}"}
        assert newsroom.report(view, key=newsroom.public)["accepted"] == 1
    newsroom.settle()
    assert newsroom.titles() == OTHERS
    an_hour_ago = f"<pubDate>{datetime.now(UTC) - timedelta(hours=1):%a, %d %b %Y %T} GMT</pubDate>"
    newsroom.poll(rss(*old, ("Breaking", "https://news.example/breaking", an_hour_ago)))
    eventually(lambda: newsroom.ask()[0] == "news.example/breaking")  # though it is the oldest
    assert newsroom.titles(newsroom.public, reader=reader) == OTHERS


def test_an_article_that_is_republished_under_a_new_id_takes_over_its_address(newsroom):
    newsroom.put("old", url=(url := "https://news.example/a"))
    newsroom.delete("old")
    newsroom.put("new", url=url)
    newsroom.settle()
    assert newsroom.ask(candidates=url) == ["new"]
    assert newsroom.ok("GET", f"articles/{quote(url, safe='')}")["id"] == "new"
    newsroom.report({"type": "view", "article": url, "reader": "r"})
    assert newsroom.ask(reader="r") == []
    newsroom.delete(url)
    newsroom.settle()
    assert newsroom.ask() == []
