"""An article that a reader has been shown again and again without a click gives way to others."""

from itertools import islice

from msgspec import Struct

from readnext.analytics.attribution import AttributedClick, ServedList, expired
from readnext.durations import DAY

STATISTICS = "statistics"
"""The name of the job that counts, and of the note in which it lists a reader's tired articles."""

REST = DAY
MAX_READERS = 100_000
MAX_ARTICLES = 48

Note = dict[str, int]
"""When each tired article may come back."""


class Exposure(Struct, array_like=True, gc=False):
    last: int = 0
    showings: dict[str, int] = {}
    """Least recently shown first."""
    tired: Note = {}


class FrequencyCap(Struct):
    """Listens to a ledger."""

    limit: int
    readers: dict[str, Exposure] = {}
    """Least recently active first."""
    changed: set[str] = set()

    def count_request(self, offer: ServedList, sign: int) -> None:
        if offer.reader is None or not self.limit:
            return
        seen = self.readers[offer.reader] = self.readers.pop(offer.reader, Exposure())
        seen.last = max(seen.last, offer.time)
        for article in offer.articles:
            times = seen.showings.pop(article, 0) + sign
            if article in seen.tired and (times < self.limit or seen.tired[article] <= offer.time):
                del seen.tired[article]
                self.changed.add(offer.reader)
                times = times if sign < 0 else 1
            if times > 0:
                seen.showings[article] = times
            if times >= self.limit and article not in seen.tired:
                seen.tired[article] = offer.time + REST
                self.changed.add(offer.reader)
        for articles in (seen.showings, seen.tired):
            if len(articles) > MAX_ARTICLES:
                for article in list(islice(articles, len(articles) - MAX_ARTICLES)):
                    del articles[article]

    def count_click(self, claim: AttributedClick, offer: ServedList | None, sign: int) -> None:
        if sign > 0 and offer and offer.reader and (seen := self.readers.get(offer.reader)):
            seen.showings.pop(claim.article, None)
            if seen.tired.pop(claim.article, None):
                self.changed.add(offer.reader)

    def notes(self) -> dict[str, Note | None]:
        """Those that have changed since `changed` was last cleared."""
        return {reader: self.readers.get(reader, Exposure()).tired or None for reader in self.changed}

    def sweep(self, now: int) -> None:
        for reader in expired(self.readers, lambda seen: seen.last < now - REST, MAX_READERS):
            del self.readers[reader]
