"""What each reader has read, and the one rule for which page views count."""

from itertools import islice, takewhile
from operator import itemgetter

from msgspec import Struct

from readnext.durations import DAY, MINUTE
from readnext.feed.messages import PageMessage

VISIT = 30 * MINUTE
MEMORY = 30 * DAY
MAX_HISTORY = 500
MAX_READERS = 500_000

History = dict[str, int]
"""Articles with the time each was last read, oldest first. Never changed in place."""


def with_view(history: History, article: str, time: int) -> History:
    """The same in whatever order the views come. Ties go by id, as in the sorted set that Redis keeps."""
    last, history = next(reversed(history), None), history.copy()
    is_in_order = last is None or history[last] < time
    history[article] = max(time, history.pop(article, time))
    if not is_in_order:
        history = dict(sorted(history.items(), key=itemgetter(1, 0)))
    if len(history) > MAX_HISTORY:
        del history[next(iter(history))]
    return history


class Reading(Struct, gc=False):
    """A page view, with what was known of its reader at that moment."""

    time: int
    article: str
    reader: str | None
    message: PageMessage
    history: History
    """Ends with this view, even one that came late. Empty for an unknown reader."""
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
        earlier = self.histories.pop(reader, {})
        history = self.histories[reader] = with_view(earlier, article, time)
        last_read = earlier.get(article)
        if next(reversed(history.items())) != (article, time):
            earlier = {id: at for id, at in earlier.items() if at <= time}
            history = {id: at for id, at in earlier.items() if id != article} | {article: time}
        previous = next(reversed(earlier), None)
        if previous is not None and (previous == article or time - earlier[previous] > VISIT):
            previous = None
        if len(self.histories) > MAX_READERS:
            self._forget(list(islice(self.histories, MAX_READERS // 50)))
        return Reading(time, article, reader, message, history, previous, last_read)

    def forget_idle_since(self, time: int) -> None:
        histories = self.histories
        self._forget(list(takewhile(lambda reader: max(histories[reader].values()) < time, histories)))

    def _forget(self, readers: list[str]) -> None:
        for reader in readers:
            del self.histories[reader]
