"""Reads ahead in a log to learn what each reader did next. Only the scoring sees this."""

from collections import deque
from collections.abc import Iterable, Iterator, Sequence

from msgspec import Struct

from readnext.feed.messages import Message, PageMessage
from readnext.recommenders.readers import VISIT


class Moment(Struct, gc=False):
    """A message about a page, and what followed it."""

    message: PageMessage
    next_read: str | None = None
    """The reader's next view, if it came within a visit and was of another article."""
    can_hit: bool = False
    """Whether the reader saw another article within the CTR window."""
    used_by: int = 0
    """A bit for each contender that has had its one hit on this view."""


class _Reader(Struct, gc=False):
    last_view: Moment | None = None
    staying: list[Moment] = []
    """The latest moments, all on one page."""
    ahead: dict[str | None, list[Moment]] = {}


class Future:
    def __init__(self, window: int) -> None:
        self._window = window
        self._readers: dict[tuple[str, str | None], _Reader] = {}

    def follow(
        self, messages: Iterable[Message], start: int, end: int
    ) -> Iterator[tuple[Message, Moment | None]]:
        """The messages before `end`. Those about a page come with their moment, from `start` on."""
        horizon = max(VISIT, self._window)
        held: deque[tuple[Message, Moment | None]] = deque()
        for message in messages:
            if message.time < start:
                yield message, None
                continue
            if message.time > end + horizon:
                break
            while held and held[0][0].time + horizon < message.time:
                yield self._release(held.popleft())
            held.append((message, self._hold(message) if isinstance(message, PageMessage) else None))
        while held and held[0][0].time < end:
            yield self._release(held.popleft())

    def claim_hits(self, request: PageMessage, articles: Sequence[str], contender: int) -> int:
        """NewsREEL's hits for the request just released. Each one uses up a view."""
        ahead = self._readers[request.publisher, request.reader].ahead
        hits, bit, deadline = 0, 1 << contender, request.time + self._window
        for article in articles:
            if article in ahead and article != request.article:
                view = next((view for view in ahead[article] if not view.used_by & bit), None)
                if view and view.message.time <= deadline:
                    view.used_by |= bit
                    hits += 1
        return hits

    def _hold(self, message: PageMessage) -> Moment:
        moment, article = Moment(message), message.article
        if message.reader is None:
            return moment
        reader = self._readers.get(key := (message.publisher, message.reader))
        if reader is None:
            reader = self._readers[key] = _Reader()
        if article is not None:
            if reader.staying:
                self._move(reader, message)
            if message.is_view:
                last, reader.last_view = reader.last_view, moment
                if last and last.message.article != article and message.time - last.message.time <= VISIT:
                    last.next_read = article
        reader.staying.append(moment)
        reader.ahead.setdefault(article, []).append(moment)
        return moment

    def _move(self, reader: _Reader, to: PageMessage) -> None:
        staying = []
        for moment in reader.staying:
            wait = to.time - moment.message.time
            if moment.message.article != to.article:
                moment.can_hit = wait <= self._window
            elif wait <= self._window:
                staying.append(moment)
        reader.staying = staying

    def _release(self, pair: tuple[Message, Moment | None]) -> tuple[Message, Moment | None]:
        if pair[1] and (message := pair[1].message).reader is not None:
            ahead = self._readers[key := (message.publisher, message.reader)].ahead
            del ahead[message.article][0]
            if not ahead[message.article]:
                del ahead[message.article]
                if not ahead:
                    del self._readers[key]
        return pair
