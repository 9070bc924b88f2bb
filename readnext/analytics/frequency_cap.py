"""Counts impressions, to cap the articles that a reader has been shown often and has not clicked."""

from msgspec import Struct

from readnext.analytics.attribution_state import AttributedClick, ServedList, expired
from readnext.durations import DAY

STATISTICS = "statistics"
"""The name of the job that counts, and of the note in which it lists a reader's capped articles."""

CAP_DURATION = DAY
MAX_READERS = 100_000
MAX_ARTICLES = 48

CappedUntil = dict[str, int]
"""When each capped article may come back."""


class Exposure(Struct, array_like=True, gc=False):
    last: int = 0
    impressions: dict[str, int] = {}
    """Least recently shown first."""
    capped: CappedUntil = {}


class FrequencyCap(Struct):
    """An `AttributionListener`."""

    limit: int
    readers: dict[str, Exposure] = {}
    """Least recently active first."""
    changed: set[str] = set()

    def count_request(self, served: ServedList, sign: int) -> None:
        if served.reader is None or not self.limit:
            return
        known = self.readers.pop(served.reader, None)
        exposure = self.readers[served.reader] = known or Exposure()
        exposure.last = max(exposure.last, served.time)
        impressions, capped, limit = exposure.impressions, exposure.capped, self.limit
        for article in served.articles:
            times = impressions.pop(article, 0) + sign
            if article in capped and (times < limit or capped[article] <= served.time):
                del capped[article]
                self.changed.add(served.reader)
                times = times if sign < 0 else 1
            if times > 0:
                impressions[article] = times
            if times >= limit and article not in capped:
                capped[article] = served.time + CAP_DURATION
                self.changed.add(served.reader)
        for articles in (impressions, capped):
            while len(articles) > MAX_ARTICLES:
                del articles[next(iter(articles))]

    def count_click(self, click: AttributedClick, served: ServedList | None, sign: int) -> None:
        if sign > 0 and served and served.reader and (exposure := self.readers.get(served.reader)):
            exposure.impressions.pop(click.article, None)
            if exposure.capped.pop(click.article, None):
                self.changed.add(served.reader)

    def notes(self) -> dict[str, CappedUntil | None]:
        """Those that have changed since `changed` was last cleared."""
        return {reader: self.readers.get(reader, Exposure()).capped or None for reader in self.changed}

    def sweep(self, now: int) -> None:
        for reader in expired(self.readers, lambda exposure: exposure.last < now - CAP_DURATION, MAX_READERS):
            del self.readers[reader]
