"""What each reader has read, and the one rule for which page views count."""

from itertools import islice, takewhile
from operator import itemgetter

from msgspec import Struct

from readnext.durations import DAY, MINUTE
from readnext.feed.messages import Login, PageMessage

VISIT = 30 * MINUTE
MEMORY = 30 * DAY
MAX_HISTORY = 500
MAX_READERS = 500_000
_CLICK_TO_VIEW = MINUTE
_MAX_CLICKS = 32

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


def with_previous(history: History, previous: str | None, article: str | None, time: int) -> History:
    """With the article that the reader came from, which is all that is known of an unknown one."""
    if previous is None or previous == article or previous in history:
        return history
    earlier = {id: at for id, at in history.items() if id != article}
    return earlier | dict.fromkeys(filter(None, (previous, article)), time)


def is_new_view(last_read: int | None, time: int) -> bool:
    """A known reader's views of one article within a visit are one; an unknown reader's each count."""
    return last_read is None or abs(time - last_read) > VISIT


class Reading(Struct, gc=False):
    """A page view, with what was known of its reader at that moment."""

    time: int
    article: str
    reader: str | None
    message: PageMessage
    history: History
    """Ends with this view, even one that came late. An unknown reader's is empty without `previous`."""
    previous: str | None = None
    """The article read just before this one in the same visit."""
    last_read: int | None = None
    """When this reader last read this same article."""

    @property
    def counts(self) -> bool:
        return is_new_view(self.last_read, self.time)


class Merge(Struct, gc=False):
    """A login, with the account's history just after it."""

    anonymous: str
    reader: str
    history: History


class Readers(Struct):
    histories: dict[str, History] = {}
    """Least recently active first."""

    clicks: list[tuple[int, str, str]] = []
    """Unknown readers' clicks whose views are yet to come: the time, the page and the article clicked."""

    def note_click(self, time: int, page: str, clicked: str) -> None:
        self.clicks.append((time, page, clicked))
        del self.clicks[:-_MAX_CLICKS]

    def read(self, message: PageMessage, article: str, came_from: str | None = None) -> Reading:
        """`came_from` is the article that the message names as its `previous`."""
        reader, time = message.reader, message.time
        if came_from == article:
            came_from = None
        if reader is None:
            if self.clicks:
                came_from = self._take_click(time, came_from, article)
            return Reading(
                time, article, None, message, with_previous({}, came_from, article, time), came_from
            )
        earlier = self.histories.pop(reader, {})
        history = self.histories[reader] = with_view(earlier, article, time)
        last_read = earlier.get(article)
        if next(reversed(history.items())) != (article, time):
            earlier = {id: at for id, at in earlier.items() if at <= time}
            history = {id: at for id, at in earlier.items() if id != article} | {article: time}
        previous = next(reversed(earlier), None)
        if previous is not None and (previous == article or time - earlier[previous] > VISIT):
            previous = None
        if came_from and came_from not in history:  # such as the page before the reader gave consent
            history, previous = with_previous(history, came_from, article, time), came_from
        if len(self.histories) > MAX_READERS:
            self._forget(list(islice(self.histories, MAX_READERS // 50)))
        return Reading(time, article, reader, message, history, previous, last_read)

    def merge(self, login: Login) -> Merge | None:
        """Moves the anonymous reader's history into the account's, as the append script does in Redis."""
        if login.reader is None or not login.merges:
            return None
        history = self.histories.get(login.reader, {})
        if moved := self.histories.pop(login.anonymous, None):
            latest = history | {id: max(time, history.get(id, time)) for id, time in moved.items()}
            history = dict(sorted(latest.items(), key=itemgetter(1, 0))[-MAX_HISTORY:])
            self.histories.pop(login.reader, None)
            self.histories[login.reader] = history
        return Merge(login.anonymous, login.reader, history)

    def forget_idle_since(self, time: int) -> None:
        histories, self.clicks = self.histories, [click for click in self.clicks if click[0] >= time]
        self._forget(list(takewhile(lambda reader: max(histories[reader].values()) < time, histories)))

    def _take_click(self, time: int, came_from: str | None, article: str) -> str | None:
        """The page of the click that led to this view. Each click explains one view."""
        self.clicks = [click for click in self.clicks if time - click[0] <= _CLICK_TO_VIEW]
        for at, (_, page, clicked) in enumerate(self.clicks):
            if clicked == article != page and came_from in (None, page):
                del self.clicks[at]
                return page
        return came_from

    def _forget(self, readers: list[str]) -> None:
        for reader in readers:
            del self.histories[reader]
