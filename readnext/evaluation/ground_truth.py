"""Reads ahead in a log to learn what each reader did next. Only the scoring sees this."""

from collections import deque
from collections.abc import Iterable, Iterator, Sequence

from msgspec import Struct

from readnext.catalogue.history import VISIT
from readnext.feed.messages import Message, PageMessage, Request


class Moment(Struct, gc=False):
    """A message about a page, and what followed it."""

    message: PageMessage
    next_read: str | None = None
    """The reader's next view, if it came within a visit and was of another article."""
    can_hit: bool = False
    """Whether the reader was on another article within the CTR window."""
    used_by: int = 0
    """A bit for each contender that has had its one hit on this view."""


class _Reader(Struct, gc=False):
    held: int = 0
    last_view: Moment | None = None
    staying: dict[str | None, list[Moment]] = {}
    """By article, the moments that no other article has followed yet."""
    ahead: dict[str | None, list[Moment]] = {}
    """By article, the moments that a recommendation can hit."""


def only_asks(message: Message) -> bool:
    """Whether this is a request that is no page view itself."""
    return isinstance(message, Request) and not message.opens_page


class GroundTruth:
    def __init__(self, window: int) -> None:
        self._window = window
        self._readers: dict[tuple[str, str | None], _Reader] = {}

    def follow(
        self, messages: Iterable[Message], start: int, end: int
    ) -> Iterator[tuple[Message, Moment | None]]:
        """The messages before `end`. From `start` on, those about a page come with their moment."""
        horizon = max(VISIT, self._window)
        held: deque[tuple[Message, Moment | None]] = deque()
        for message in messages:
            if message.time < start:
                yield message, None
                continue
            if message.time > end + horizon:
                break
            while held and held[0][0].time + horizon < message.time:
                yield self._release(*held.popleft())
            held.append((message, self._hold(message) if isinstance(message, PageMessage) else None))
        while held and held[0][0].time < end:
            yield self._release(*held.popleft())

    def claim_hits(self, request: PageMessage, articles: Sequence[str], contender: int) -> int:
        """NewsREEL's hits for the request just released, which `can_hit`. Each hit uses up a view."""
        ahead = self._readers[request.publisher, request.reader].ahead
        hits, bit = 0, 1 << contender
        for article in articles:
            if article in ahead and article != request.article:
                view = next((view for view in ahead[article] if not view.used_by & bit), None)
                if view and view.message.time - request.time <= self._window:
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
        if article is not None and not only_asks(message):
            if reader.staying:
                self._move(reader, message)
            if message.is_view:
                last, reader.last_view = reader.last_view, moment
                if last and last.message.article != article and message.time - last.message.time <= VISIT:
                    last.next_read = article
            reader.ahead.setdefault(article, []).append(moment)
        reader.staying.setdefault(article, []).append(moment)
        reader.held += 1
        return moment

    def _move(self, reader: _Reader, to: PageMessage) -> None:
        for article in [article for article in reader.staying if article != to.article]:
            for moment in reader.staying.pop(article):
                wait = to.time - moment.message.time
                moment.can_hit = wait <= self._window
                if article is not None and wait <= VISIT and only_asks(moment.message):
                    moment.next_read = to.article

    def _release(self, message: Message, moment: Moment | None) -> tuple[Message, Moment | None]:
        if moment and (page := moment.message).reader is not None:
            reader = self._readers[key := (page.publisher, page.reader)]
            reader.held -= 1
            if not reader.held:
                del self._readers[key]
                return message, moment
            for queues in (reader.staying, reader.ahead):
                if (queue := queues.get(page.article)) and queue[0] is moment:
                    del queue[0]
                    if not queue:
                        del queues[page.article]
        return message, moment
