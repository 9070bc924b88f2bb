"""Notices that a feed whose first messages were stamped today is an old log, by the rule for stamps."""

from msgspec import Struct, field

from readnext.durations import DAY
from readnext.feed.messages import Click, Message, PageMessage, Reply, Request, View
from readnext.feed.stamps import LIVE_BALANCE, REPLAY_BALANCE

_MAX_KEPT = 1000


class ReplayDetector(Struct):
    is_decided: bool = False
    balance: int = 0
    newest: int = field(default=0, name="told")
    """The newest timestamp."""
    kept: list[View | Request | Click] = []
    """What readers have done so far, to be learnt again at the log's time."""

    def add(self, message: Message, now: int) -> list[PageMessage] | None:
        """If this message shows the feed to be an old log, returns what was kept before it."""
        is_view = isinstance(message, PageMessage) and message.is_view and message.article is not None
        if not message.timed:
            self.balance -= is_view
        elif not isinstance(message, Reply):
            self.balance, self.newest = self.balance + 1, max(self.newest, message.time)
        is_old = self.newest < now - DAY
        if LIVE_BALANCE < self.balance < REPLAY_BALANCE and len(self.kept) < _MAX_KEPT:
            if isinstance(message, View | Request | Click) and (is_view or isinstance(message, Click)):
                self.kept.append(message)
            return None
        kept, self.kept, self.is_decided = self.kept, [], True
        return [*kept] if is_old and self.balance >= REPLAY_BALANCE else None
