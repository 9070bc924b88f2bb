"""What happened at each request, in a few bytes."""

from array import array
from collections import Counter, defaultdict
from collections.abc import Sequence

from readnext.evaluation.variety import Exposure
from readnext.feed.messages import PageMessage

SLOTS = 6
DEPTH = 20
"""How far down a list NDCG looks."""


class Outcomes:
    """How one recommender did at each request that was put to it."""

    def __init__(self, is_served: bool) -> None:
        self.is_served = is_served
        """False for a file of predictions, which does not say who filled a slot."""
        self.rows = bytearray()
        """For each: the next read's rank or 0, NewsREEL hits, and the slots it filled itself."""
        self.exposure = defaultdict[str, Exposure](Exposure)
        """By publisher."""
        self.missing = 0


class RequestLog:
    def __init__(self) -> None:
        self.publishers: dict[str, int] = {}
        self.articles: defaultdict[str, Counter[str]] = defaultdict(Counter)
        """By publisher, the views of every article that the log has named."""
        self.outcomes: dict[str, Outcomes] = {}
        self.views = 0
        # A row for each request. Readers are numbered, and an unknown one is a new number every time.
        self.time, self.reader, self.publisher = array("q"), array("I"), array("H")
        self.is_scored, self.is_request, self.was_asked = bytearray(), bytearray(), bytearray()
        self.readers = 0
        self._numbers: dict[str, int] = {}

    def add_article(self, publisher: str, article: str | None, views: int) -> None:
        self.views += views
        counts = self.articles[publisher]
        if article:
            counts[article] += views

    def add_request(self, page: PageMessage, is_scored: bool, is_request: bool, was_asked: bool) -> None:
        reader = self._numbers.setdefault(page.reader, self.readers) if page.reader else self.readers
        self.readers = max(self.readers, reader + 1)
        self.time.append(page.time)
        self.reader.append(reader)
        self.publisher.append(self.publishers.setdefault(page.publisher, len(self.publishers)))
        self.is_scored.append(is_scored)
        self.is_request.append(is_request)
        self.was_asked.append(was_asked)

    def add_outcome(
        self, name: str, next_read: str | None, articles: Sequence[str], hits: int, own: int
    ) -> None:
        outcomes = self.outcomes[name]
        if next_read is None:
            outcomes.rows.extend((0, hits, 0))
            return
        rank = articles.index(next_read) + 1 if next_read in articles else 0
        outcomes.rows.extend((rank, hits, own))
