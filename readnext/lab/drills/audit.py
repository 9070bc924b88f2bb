"""Traffic in which every message can be told apart, and the accounting for it afterwards."""

import time
from collections import Counter, deque
from collections.abc import Callable, Iterator
from random import Random

from msgspec import Struct

from readnext.analytics.reports.metrics_query import MetricsQuery
from readnext.durations import NEVER, SECOND
from readnext.feed import orp
from readnext.feed.messages import Article, Click, PageMessage, Request, View
from readnext.feed.orp import encoder
from readnext.lab.drills.reference_worker import ReferenceWorker
from readnext.lab.load.connection import Answer
from readnext.lab.load.sender import Outgoing
from readnext.recommenders import registry
from readnext.settings import Settings
from readnext.storage.mongo.metrics import MetricsStore
from readnext.storage.redis.streams import REPLY
from readnext.storage.stores import Stores
from readnext.workers.runtime.batch_boundaries import SHORT_OF_CPU

PUBLISHERS = ("1", "2", "3", "4")
TIMELY_SECONDS = 0.1
_ARTICLES = 200
_SLOTS = 6
_MAX_SECONDS = 300
_CATCH_UP_SECONDS = 20
"""For models to finish what they put off under load."""

Marks = set[tuple[int, bool]]
"""Of each message its stamp, and whether it is a reply."""


class Account(Struct):
    acknowledged: int = 0
    unacknowledged: int = 0
    lost: int = 0
    """Acknowledged, and not in the archive. Our replies count too."""
    doubled: int = 0
    requests: int = 0
    timely: int = 0
    """Requests that got a full list within 100 ms of being due."""
    clicks: int = 0
    clicks_counted: int = 0
    replies: int = 0
    """In the archive."""
    replies_counted: int = 0


class Audit:
    """Each message has a timestamp of its own. A tenth of the replies are clicked."""

    def __init__(self, stores: Stores, settings: Settings) -> None:
        self._stores = stores
        self._random, self._stamp = Random(0), 0
        self._clicks: deque[Click] = deque()
        self._account, self._counted = Account(), (0, 0)
        self._expected: Marks = set()
        self._since = 0
        jobs = registry.with_models(settings.chain())
        self._references = [ReferenceWorker(stores, settings, id, job) for id in PUBLISHERS for job in jobs]

    def articles(self) -> Iterator[Outgoing]:
        for publisher in PUBLISHERS:
            for id in range(1, _ARTICLES + 1):
                yield self._outgoing(Article(publisher, id=str(id), title=f"Story {id}"), None)

    def traffic(self, rate: int, is_over: Callable[[], bool], with_updates: bool) -> Iterator[Outgoing]:
        random = self._random
        for number in range(rate * _MAX_SECONDS):
            if is_over():
                return
            publisher, article = random.choice(PUBLISHERS), str(int((_ARTICLES + 1) ** random.random()))
            message: Article | PageMessage
            message = View(publisher, reader=str(random.randrange(1, 3000)), article=article)
            if self._clicks:
                message = self._clicks.popleft()
            elif with_updates and random.random() < 0.1:
                message = Article(publisher, id=article, title=f"Story {article}")
            elif random.random() < 0.3:  # from a reader of its own, so that a click can mean only one reply
                message = Request(publisher, reader=str(self._stamp), article=article, limit=_SLOTS)
            yield self._outgoing(message, number / rate)

    def on_answer(self, sent: Outgoing, answer: Answer, seconds: float) -> None:
        message, account = sent.tag, self._account
        account.requests += isinstance(message, Request)
        if answer.status != 200:
            account.unacknowledged += 1
            return
        account.acknowledged += 1
        account.clicks += isinstance(message, Click)
        self._expected.add((message.time, False))
        if isinstance(message, Request):
            self._expected.add((message.time, True))
            articles = orp.decode_reply(answer.body)
            account.timely += len(articles) == _SLOTS and seconds <= TIMELY_SECONDS
            if articles and self._random.random() < 0.1:
                click = Click(message.publisher, reader=message.reader, article=message.article)
                click.clicked = self._random.choice(articles)
                self._clicks.append(click)

    def close(self) -> Account:
        """Accounts for all that was sent since the last time. The system must have caught up."""
        account, self._account = self._account, Account()
        since = {"publisher": {"$in": PUBLISHERS}, "stamp": {"$gt": self._since}}
        found = self._stores.archive.messages.find(since, ["stamp", "kind"])
        archived = Counter((document["stamp"], document["kind"] == REPLY) for document in found)
        account.lost = len(self._expected - archived.keys())
        account.doubled = archived.total() - len(archived)
        account.replies = sum(is_reply for _, is_reply in archived)
        rows = MetricsQuery(MetricsStore(self._stores.mongo), list(PUBLISHERS), 0, NEVER).sums("publisher")
        counted = sum(row["clicks"] for row in rows), sum(row["replies"] for row in rows)
        account.clicks_counted, account.replies_counted = (
            a - b for a, b in zip(counted, self._counted, strict=True)
        )
        self._counted, self._expected, self._since = counted, set(), self._stamp
        self._clicks.clear()
        return account

    def lists_are_right(self, log: Callable[[], str]) -> bool | None:
        """Whether they equal those of a learner that has read the whole archive undisturbed.

        None if only those differ that, by the workers' `log`, were learned in larger batches.
        """
        give_up = time.monotonic() + _CATCH_UP_SECONDS
        while differing := {each.publisher for each in self._references if not each.agrees()}:
            if time.monotonic() > give_up:
                return None if all(SHORT_OF_CPU % publisher in log() for publisher in differing) else False
            time.sleep(0.3)
        return True

    def _outgoing(self, message: Article | PageMessage, due: float | None) -> Outgoing:
        self._stamp = message.time = max(self._stamp + 1, round(time.time() * SECOND))
        return Outgoing(encoder.to_form(message), due, tag=message)
