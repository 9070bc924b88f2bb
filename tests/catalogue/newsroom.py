"""A publisher with an RSS feed and API keys, on a running system."""

import time
from pathlib import Path
from urllib.parse import quote

from readnext.settings import Settings
from readnext.workers.jobs.feed_poller import FeedPoller
from tests.api_support import Api

CASES = Path(__file__).with_name("cases")


def rss(*entries):
    """Each entry is a title, a link and perhaps more XML."""
    items = (
        f"<item><title>{title}</title><link>{link}</link>{''.join(more)}</item>"
        for title, link, *more in entries
    )
    return f'<rss version="2.0"><channel>{"".join(items)}</channel></rss>'.encode()


class Newsroom(Api):
    def __init__(self, system, website, publisher=None):
        super().__init__(system, publisher)
        self._website = website

    def poll(self, feed):
        """Takes the feed, or the name of a case. Returns once the gateways know what it said."""
        content = feed if isinstance(feed, bytes) else (CASES / feed).read_bytes()
        self._website.pages[f"/{self.publisher}"] = lambda _: (200, {}, content)
        own = {"feeds": [f"{self._website.url}/{self.publisher}"], "poll_every": "1ms"}
        time.sleep(0.005)
        with self.system.stores() as stores:
            FeedPoller(stores, Settings(publishers={self.publisher: own})).step()
        self.settle()

    def delete(self, name):
        return self.call("DELETE", f"articles/{quote(name, safe='')}")

    def titles(self, key=..., **query):
        return sorted(item["title"] for item in self.reply(key, **{"limit": 50} | query)["items"])
