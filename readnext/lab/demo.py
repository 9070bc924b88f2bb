"""Lets a simulated newsroom and its readers loose on a running feed."""

import time
from contextlib import closing
from threading import Event

from readnext.durations import SECOND
from readnext.feed import orp
from readnext.lab.client import Connection
from readnext.lab.newsroom import Newsroom
from readnext.lab.wire import to_form

PUBLISHER = "1"


def simulate(url: str, pages_per_second: float, stopping: Event) -> None:
    # Ids come from the clock, so that a second run in one folder does not rewrite the first's articles.
    newsroom = Newsroom(PUBLISHER, seed=_now(), article_every=5 * SECOND, first_id=_now() // SECOND)
    due = time.monotonic()
    with closing(Connection(url)) as feed:
        while not stopping.wait(due - time.monotonic()):
            due = max(due, time.monotonic() - 1) + 1 / pages_per_second
            for article in newsroom.edit(_now()):
                feed.post(to_form(article))
            request = newsroom.open_page(_now())
            answer = feed.post(to_form(request))
            if answer.status == 200:
                for event in newsroom.react(request, orp.decode_reply(answer.body), _now()):
                    feed.post(to_form(event))


def _now() -> int:
    return time.time_ns() // 1_000_000
