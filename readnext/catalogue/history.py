"""What each reader has read, and the one rule for which page views count."""

from itertools import islice, takewhile

from msgspec import Struct

from readnext.durations import DAY, MINUTE
from readnext.feed.messages import PageMessage

VISIT = 30 * MINUTE
MEMORY = 30 * DAY
MAX_HISTORY = 500
MAX_READERS = 500_000

History = dict[str, int]
"""Articles with the time each was last read, oldest first. Never changed in place."""


class Reading(Struct, gc=False):
    """A page view, with what was known of its reader at that moment."""

    time: int
    article: str
    reader: str | None
    message: PageMessage
    history: History
    """Up to and including this view. Empty for an unknown reader."""
    previous: str | None = None
    """The article read just before this one in the same visit."""
    last_read: int | None = None
    """When this reader last read this same article."""

    @property
    def counts(self) -> bool:
        """A known reader's views of one article within a visit are one; an unknown reader's each count."""
        return self.last_read is None or abs(self.time - self.last_read) > VISIT


class Readers(Struct):
    histories: dict[str, History] = {}
    """Least recently active first."""

    def read(self, message: PageMessage, article: str) -> Reading:
        reader, time = message.reader, message.time
        if reader is None:
            return Reading(time, article, None, message, {})
        history = self.histories.pop(reader, {}).copy()
        previous = next(reversed(history), None)
        if previous is not None and (previous == article or abs(time - history[previous]) > VISIT):
            previous = None
        last_read = history.pop(article, None)
        history[article] = time if last_read is None or time > last_read else last_read
        if len(history) > MAX_HISTORY:
            del history[next(iter(history))]
        self.histories[reader] = history
        if len(self.histories) > MAX_READERS:
            self._forget(list(islice(self.histories, MAX_READERS // 50)))
        return Reading(time, article, reader, message, history, previous, last_read)

    def forget_idle_since(self, time: int) -> None:
        histories = self.histories
        self._forget(list(takewhile(lambda reader: max(histories[reader].values()) < time, histories)))

    def _forget(self, readers: list[str]) -> None:
        for reader in readers:
            del self.histories[reader]
