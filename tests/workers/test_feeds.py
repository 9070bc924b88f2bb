import gzip
import time
from base64 import b64decode
from urllib.parse import urlsplit

import pytest

from readnext.durations import DAY
from readnext.feed.messages import Article
from readnext.settings import Settings
from readnext.storage.mongo.feed_states import FeedStates
from readnext.workers.feed_fetcher import MAX_BYTES, is_same_site
from readnext.workers.jobs.feed_poller import FeedPoller, feeds_in
from tests.api_support import Api, Website

LONG = b"x" * 1_000_000


def rss(*titles):
    items = "".join(f"<item><title>{title}</title><link>/{n}</link></item>" for n, title in enumerate(titles))
    return f'<rss version="2.0"><channel>{items}</channel></rss>'.encode()


class Polled:
    def __init__(self, api, website, stores):
        self.api, self.website, self._stores = api, website, stores
        own = {"feeds": [f"{website.url}/feed?token=secret"], "poll_every": "1ms"}
        self.settings = Settings(publishers={api.publisher: own})

    def poll(self, page, patience=10):
        """With a new poller each time, as after a restart."""
        time.sleep(0.005)
        self.website.pages["/feed"] = page
        FeedPoller(self._stores, self.settings, patience).step()
        return FeedStates(self._stores.mongo).load(feeds_in(self.settings)[0])


@pytest.fixture
def feed(system):
    with Website() as website, system.stores() as stores:
        yield Polled(Api(system), website, stores)


def test_only_what_is_new_or_changed_is_passed_on_and_asking_is_conditional(feed):
    feed.poll(lambda _: (200, {"ETag": '"1"'}, rss("A", "B")))
    assert feed.poll(lambda _: (304, {}, b"")).problem == ""
    headers = feed.website.requests[-1][1]
    assert headers["If-None-Match"] == '"1"' and headers["User-Agent"].startswith("readnext/")
    feed.poll(lambda _: (200, {"Content-Encoding": "gzip"}, gzip.compress(rss("A", "B, corrected", "C"))))
    assert [each.title for each in feed.api.archived(Article)] == ["A", "B", "B, corrected", "C"]
    feed.api.settle()
    assert {item["title"] for item in feed.api.reply()["items"]} == {"A", "B, corrected", "C"}


def test_a_feed_is_left_alone_for_its_interval_and_as_long_as_it_asks(feed):
    assert feed.poll(lambda _: (429, {"Retry-After": "120"}, b"")).problem == "the server answered 429"
    feed.poll(lambda _: (200, {}, rss("A")))
    assert len(feed.website.requests) == 1

    feed.settings = Settings(publishers={feed.api.publisher: {"feeds": [f"{feed.website.url}/feed"]}})
    for _ in range(2):
        feed.poll(lambda _: (200, {}, rss("A")))
    assert len(feed.website.requests) == 2


@pytest.mark.parametrize(
    ("page", "problem"),
    [
        (lambda _: (200, {}, b" " * (MAX_BYTES + 1)), "over 8 MiB"),
        (lambda _: (200, {"Content-Encoding": "gzip"}, gzip.compress(b" " * 2 * MAX_BYTES)), "over 8 MiB"),
        (lambda _: time.sleep(1.5) or (200, {}, rss("Late")), "Timeout"),
        (lambda _: (200, {}, b'{"items":[{"tags":[%b0]}]}' % (b"[[[]]]," * 1_190_000)), "over 256 MiB"),
        (
            lambda _: (200, {}, b'<!DOCTYPE rss [\n<!ENTITY a "%b">\n]>\n' % LONG + rss("&a;" * 9999)),
            "over 256 MiB",
        ),
        ("<h1>A page</h1>", "not an RSS"),
    ],
    ids=["large", "bomb", "slow", "entries", "entities", "html"],
)
def test_a_fault_is_named_without_the_secret_and_the_next_poll_recovers(feed, caplog, page, problem):
    assert problem in feed.poll(page, 0.3 if problem == "Timeout" else 10).problem
    assert problem in caplog.text and "secret" not in caplog.text
    assert [path for path, _ in feed.website.requests] == ["/feed?token=secret"]
    assert feed.poll(lambda _: (200, {}, rss("A"))).failures == 0
    assert [each.title for each in feed.api.archived()] == ["A"]


def test_a_poll_made_while_the_clock_was_ahead_puts_off_no_other(feed, system):
    state = feed.poll(lambda _: (200, {}, rss("A")))
    state.polled += 40 * DAY
    with system.stores() as stores:
        FeedStates(stores.mongo).save(feeds_in(feed.settings)[0], state)
    feed.poll(lambda _: (200, {}, rss("A", "B")))
    assert [each.title for each in feed.api.archived(Article)] == ["A", "B"]


def test_retry_after_may_be_a_date(feed):
    def page(request):
        return 503, {"Retry-After": request.date_time_string(time.time() + 600)}, b""

    assert 590_000 < feed.poll(page).retry_after <= 600_000


def test_redirects_on_the_site_are_followed_with_the_login_and_links_count_from_their_end(feed):
    url = feed.website.url.replace("//", "//desk%40news:p%2Fw%3A%C3%A4@") + "/feed"
    feed.settings = Settings(publishers={feed.api.publisher: {"feeds": [url]}})
    feed.website.pages["/news/old"] = lambda _: (308, {"Location": "all.xml"}, b"")
    feed.website.pages["/news/all.xml"] = lambda _: (200, {}, rss("A").replace(b">/0", b">a"))
    assert feed.poll(lambda _: (301, {"Location": f"{feed.website.url}/news/old"}, b"")).problem == ""
    assert [each.url for each in feed.api.archived(Article)] == [f"{feed.website.url}/news/a"]
    logins = [b64decode(headers["Authorization"].split()[1]) for _, headers in feed.website.requests]
    assert logins == ["desk@news:p/w:ä".encode()] * 3


def test_a_feed_cannot_send_the_poller_elsewhere_or_in_circles(feed):
    with Website() as other:
        state = feed.poll(lambda _: (302, {"Location": f"{other.url}/feed?token=secret"}, b""))
    assert state.problem == f"it has moved to another site: name '{other.url}/feed' in the settings"
    assert not other.requests
    time.sleep(0.01)
    assert "more than 5 times" in feed.poll(lambda _: (302, {"Location": "/feed"}, b"")).problem


@pytest.mark.parametrize(
    ("old", "new", "is_followed"),
    [
        ("http://news.example/a", "https://www.news.example/b", True),
        ("https://feeds.gazette.co.uk", "https://GAZETTE.co.uk:443", True),
        ("https://gazette.co.uk", "https://other.co.uk", False),
        ("https://gazette.github.io", "https://other.github.io", False),
        ("https://news.example", "https://news.example.other.example", False),
        ("https://news.example", "http://news.example", False),
        ("https://news.example", "https://news.example:8443", False),
        ("http://news.example", "ftp://news.example:80", False),
        ("http://192.0.2.1", "http://198.51.2.1", False),
    ],
)
def test_what_the_same_site_is(old, new, is_followed):
    assert is_same_site(urlsplit(old), urlsplit(new)) == is_followed


def test_an_unreadable_date_stays_reported_while_the_feed_is_unchanged(feed, caplog):
    dated = rss("A", "B").replace(b"</item>", b"<pubDate>soon</pubDate></item>", 1)
    feed.poll(lambda _: (200, {"ETag": '"1"'}, dated))
    state = feed.poll(lambda _: (304, {}, b""))
    assert "'soon'" in state.left_out and "'soon'" in caplog.text and not state.failures
    assert [each.title for each in feed.api.archived(Article)] == ["B"]


def test_a_date_without_a_zone_is_in_the_publishers(feed):
    feed.settings.of(feed.api.publisher).timezone = "Asia/Tokyo"
    dated = rss("A").replace(b"</item>", b"<pubDate>2021-01-01 09:00:00</pubDate></item>")
    feed.poll(lambda _: (200, {}, dated))
    assert [each.created_at for each in feed.api.archived(Article)] == [1_609_459_200_000]
