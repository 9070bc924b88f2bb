import gzip
import time

import pytest

from readnext.durations import DAY
from readnext.feed.messages import Article
from readnext.settings import Settings
from readnext.storage.mongo.feed_states import FeedStates
from readnext.workers.jobs.feed_poller import MAX_BYTES, FeedPoller, feeds_in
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
        (lambda _: (301, {"Location": "/elsewhere"}, b""), "moved: name '/elsewhere'"),
        (lambda _: (200, {}, b" " * (MAX_BYTES + 1)), "over 8 MiB"),
        (lambda _: (200, {"Content-Encoding": "gzip"}, gzip.compress(b" " * 2 * MAX_BYTES)), "over 8 MiB"),
        (lambda _: time.sleep(1.5) or (200, {}, rss("Late")), "Timeout"),
        (lambda _: (200, {}, b'{"items":[%b{}]}' % (b"{}," * 2_700_000)), "over 256 MiB"),
        (
            lambda _: (200, {}, b'<!DOCTYPE rss [\n<!ENTITY a "%b">\n]>\n' % LONG + rss("&a;" * 9999)),
            "over 256 MiB",
        ),
        ("<h1>A page</h1>", "not an RSS"),
    ],
    ids=["moved", "large", "bomb", "slow", "entries", "entities", "html"],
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
