"""What a reader does from their first request in a phase on, for the goals other than CTR.

A reader is enrolled by the request, and not by seeing the list, which a holdout never does.
"""

from zlib import crc32

from msgspec import Struct

from readnext.catalogue.history import VISIT, is_new_view
from readnext.durations import DAY
from readnext.experiments.goals import CTR, GOALS
from readnext.feed.messages import Engagement, Message, PageMessage, Reply

MAX_VIEWS = 100
MAX_SECONDS = 6000
"""A heavier reader weighs as this much, so that no crawler or outlier decides the result."""
RETURN_WITHIN = 7 * DAY

READER_GOALS = tuple(goal for goal in GOALS if goal != CTR)
OUTCOMES = ("enrolled", *(f"{goal}{power}" for goal in READER_GOALS for power in ("", "_squared")))
"""The columns of a phase that hold the sums over its readers."""


class Activity(Struct, array_like=True, gc=False):
    """What matters for the goals in one message about a known reader."""

    reader: str
    arrived: int
    time: int
    article: str | None = None
    phase: int = 0
    variant: str = ""
    is_view: bool = False
    seconds: int = 0
    conversion: str | None = None

    @classmethod
    def of(cls, message: Message, arrived: int) -> "Activity | None":
        if not isinstance(message, PageMessage) or not message.reader:
            return None
        if message.is_view:
            return cls(message.reader, arrived, message.time, message.article, is_view=True)
        if isinstance(message, Reply) and message.phase and not message.teams:
            return cls(message.reader, arrived, message.time, message.article, message.phase, message.variant)
        if isinstance(message, Engagement):
            return cls(
                message.reader, arrived, message.time, seconds=message.seconds, conversion=message.conversion
            )
        return None


class Outcome(Struct, array_like=True, gc=False):
    """One reader's, in one phase. Stored by position."""

    variant: str
    enrolled: int
    last_active: int
    recent: list[tuple[int, int]] = []
    """The checksums of the latest articles, each with the time of its last view."""
    views: int = 0
    seconds: int = 0
    has_returned: bool = False
    has_converted: bool = False

    @classmethod
    def starting_with(cls, reply: Activity) -> "Outcome":
        """Its page counts as viewed, whether that view arrives before the request or after."""
        outcome = cls(reply.variant, reply.time, reply.time)
        outcome._add_view(reply)
        return outcome

    def add(self, activity: Activity, conversion: str | None) -> None:
        if activity.time < self.enrolled:
            return
        if activity.is_view:
            self._add_view(activity)
        is_new_visit = (activity.is_view or activity.phase > 0) and activity.time - self.last_active > VISIT
        self.has_returned |= is_new_visit and activity.time - self.enrolled <= RETURN_WITHIN
        if activity.conversion:
            self.has_converted |= conversion in (None, activity.conversion)
        elif activity.time - self.last_active <= VISIT or not activity.seconds:
            # A tab that was left open may report its time long after, and must not hide a return.
            self.last_active = max(self.last_active, activity.time)
        self.seconds += activity.seconds

    def sums(self) -> list[int]:
        """As `OUTCOMES` names them."""
        values = (
            min(self.views, MAX_VIEWS),
            min(self.seconds, MAX_SECONDS),
            self.has_returned,
            self.has_converted,
        )
        return [1, *(int(value) ** power for value in values for power in (1, 2))]

    def _add_view(self, activity: Activity) -> None:
        if activity.article:
            recent, article = dict(self.recent), crc32(activity.article.encode())
            self.views += is_new_view(recent.pop(article, None), activity.time)
            self.recent = [*recent.items(), (article, activity.time)][-MAX_VIEWS:]
