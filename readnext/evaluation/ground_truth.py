"""Reads ahead in a log to learn what each reader did next. Only the scoring sees this."""

from collections import defaultdict, deque
from collections.abc import Iterable, Iterator, Sequence

from msgspec import Struct

from readnext.catalogue.history import VISIT
from readnext.feed.messages import Login, Message, PageMessage, Request


class LabelledEvent(Struct, gc=False):
    """A message about a page, and what followed it."""

    message: PageMessage
    next_read: str | None = None
    """The reader's next view, if it came within a visit and was of another article."""
    can_hit: bool = False
    """Whether the reader was on another article within the CTR window."""
    used_by: int = 0
    """A bit for each recommender that has had its one hit on this view."""


class _ReaderEvents(Struct, gc=False):
    buffered: int = 0
    last_view: LabelledEvent | None = None
    unlabelled: dict[str | None, list[LabelledEvent]] = {}
    """By article, the events that no other article has followed yet."""
    upcoming: dict[str | None, list[LabelledEvent]] = {}
    """By article, the events that a recommendation can hit."""


def is_request_only(message: Message) -> bool:
    """Whether this is a request that is no page view itself."""
    return isinstance(message, Request) and not message.opens_page


class GroundTruth:
    def __init__(self, window: int) -> None:
        self._window = window
        self._readers = defaultdict[tuple[str, str | None], _ReaderEvents](_ReaderEvents)

    def label(
        self, messages: Iterable[Message], start: int, end: int
    ) -> Iterator[tuple[Message, LabelledEvent | None]]:
        """The messages before `end`. From `start` on, those about a page come with their labels."""
        horizon = max(VISIT, self._window)
        buffer: deque[tuple[Message, LabelledEvent | None]] = deque()
        for message in messages:
            if message.time < start:
                yield message, None
                continue
            if message.time > end + horizon:
                break
            while buffer and buffer[0][0].time + horizon < message.time:
                yield self._release(*buffer.popleft())
            buffer.append((message, self._add(message) if isinstance(message, PageMessage) else None))
        while buffer and buffer[0][0].time < end:
            yield self._release(*buffer.popleft())

    def claim_hits(self, request: PageMessage, articles: Sequence[str], recommender: int) -> int:
        """NewsREEL's hits for the request just released, which `can_hit`. Each hit uses up a view."""
        upcoming = self._readers[request.publisher, request.reader].upcoming
        hits, bit = 0, 1 << recommender
        for article in articles:
            if article in upcoming and article != request.article:
                view = next((view for view in upcoming[article] if not view.used_by & bit), None)
                if view and view.message.time - request.time <= self._window:
                    view.used_by |= bit
                    hits += 1
        return hits

    def _add(self, message: PageMessage) -> LabelledEvent:
        event, article = LabelledEvent(message), message.article
        if message.reader is None:
            return event
        reader = self._readers[message.publisher, message.reader]
        if isinstance(message, Login) and message.merges:
            self._merge(self._readers.get((message.publisher, message.anonymous)), reader)
        elif article is not None and not is_request_only(message):
            self._label_earlier(reader, message)
            if message.is_view:
                last, reader.last_view = reader.last_view, event
                if last and last.message.article != article and message.time - last.message.time <= VISIT:
                    last.next_read = article
            reader.upcoming.setdefault(article, []).append(event)
        reader.unlabelled.setdefault(article, []).append(event)
        reader.buffered += 1
        return event

    def _merge(self, anonymous: _ReaderEvents | None, account: _ReaderEvents) -> None:
        """The visit goes on, so the account's next view is the anonymous reader's next read."""
        if anonymous:
            views = filter(None, (account.last_view, anonymous.last_view))
            account.last_view = max(views, key=lambda view: view.message.time, default=None)
            for article, events in anonymous.unlabelled.items():
                account.unlabelled.setdefault(article, []).extend(events)
            anonymous.last_view, anonymous.unlabelled = None, {}

    def _label_earlier(self, reader: _ReaderEvents, to: PageMessage) -> None:
        for article in [article for article in reader.unlabelled if article != to.article]:
            for event in reader.unlabelled.pop(article):
                wait = to.time - event.message.time
                event.can_hit = wait <= self._window
                if article is not None and wait <= VISIT and is_request_only(event.message):
                    event.next_read = to.article

    def _release(self, message: Message, event: LabelledEvent | None) -> tuple[Message, LabelledEvent | None]:
        if event and (page := event.message).reader is not None:
            reader = self._readers[key := (page.publisher, page.reader)]
            reader.buffered -= 1
            if not reader.buffered:
                del self._readers[key]
            for queues in (reader.unlabelled, reader.upcoming):
                if (queue := queues.get(page.article)) and queue[0] is event:
                    del queue[0]
                    if not queue:
                        del queues[page.article]
        return message, event
