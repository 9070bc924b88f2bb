"""What a reader does from their first request in a phase on, for the goals other than CTR.

A reader is enrolled by the request, and not by seeing the list, which a holdout never does.
A login makes one reader of two, who stays in the variant of the earlier enrolment.
"""

from collections import Counter, defaultdict
from collections.abc import Iterable
from operator import attrgetter, itemgetter
from zlib import crc32

from msgspec import Struct

from readnext.catalogue.history import VISIT, is_new_view
from readnext.durations import DAY, NEVER
from readnext.experiments.goals import CTR, GOALS
from readnext.feed.messages import Engagement, Login, Message, PageMessage, Reply

MAX_VIEWS = 100
MAX_SECONDS = 6000
"""A heavier reader weighs as this much, so that no crawler or outlier decides the result."""
RETURN_WITHIN = 7 * DAY

READER_GOALS = tuple(goal for goal in GOALS if goal != CTR)
OUTCOMES = ("enrolled", *(f"{goal}{power}" for goal in READER_GOALS for power in ("", "_squared")))
"""The columns of a phase that hold the sums over its readers."""
MERGED = "merged"
"""The column that counts the enrolments that a login has joined to an earlier one."""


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
    anonymous: str | None = None
    """Set for a login, whose account is `reader`."""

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
        if isinstance(message, Login) and message.merges:
            return cls(message.reader, arrived, message.time, anonymous=message.anonymous)
        return None


def readers_of(activities: Iterable[Activity]) -> set[str]:
    return {id for each in activities for id in (each.reader, each.anonymous) if id}


class Outcome(Struct, array_like=True, gc=False):
    """One reader's, in one phase. Stored by position."""

    variant: str = ""
    """Empty until the reader is enrolled."""
    enrolled: int = NEVER
    last_active: int = 0
    recent: list[tuple[int, int]] = []
    """The checksums of the latest articles, each with the time of its last view."""
    views: int = 0
    seconds: int = 0
    has_returned: bool = False
    converted: int = -1
    """The time of the latest conversion. One before the enrolment may yet count, after a login."""
    has_moved: bool = False
    """To an account. The id is not enrolled again, or one address could enrol any number of readers."""
    merged_from: str = ""
    """The variant that lost a reader by that login."""

    def enrol(self, reply: Activity) -> None:
        """Its page counts as viewed, whether that view arrives before the request or after."""
        self.variant, self.enrolled, self.last_active = reply.variant, reply.time, reply.time
        self._add_view(reply)

    def add(self, activity: Activity, conversion: str | None) -> None:
        if activity.conversion and conversion in (None, activity.conversion):
            self.converted = max(self.converted, activity.time)
        if activity.time < self.enrolled:
            return
        if activity.is_view:
            self._add_view(activity)
        is_new_visit = (activity.is_view or activity.phase > 0) and activity.time - self.last_active > VISIT
        self.has_returned |= is_new_visit and activity.time - self.enrolled <= RETURN_WITHIN
        if not activity.conversion and (activity.time - self.last_active <= VISIT or not activity.seconds):
            # A tab that was left open may report its time long after, and must not hide a return.
            self.last_active = max(self.last_active, activity.time)
        self.seconds += activity.seconds

    def absorb(self, later: "Outcome") -> None:
        """Adds what the same person did under another id."""
        if later.variant and later.enrolled - self.enrolled <= RETURN_WITHIN:
            before = self.last_active if self.last_active - self.enrolled <= RETURN_WITHIN else self.enrolled
            self.has_returned |= later.has_returned or later.enrolled - before > VISIT
        recent = dict(self.recent)
        for article, time in later.recent:
            self.views -= not is_new_view(recent.get(article), time)
            recent[article] = max(time, recent.get(article, 0))
        self.recent = sorted(recent.items(), key=itemgetter(1))[-MAX_VIEWS:]
        self.views += later.views
        self.seconds += later.seconds
        self.last_active = max(self.last_active, later.last_active)
        self.converted = max(self.converted, later.converted)

    def sums(self) -> list[int]:
        """As `OUTCOMES` names them."""
        values = (
            min(self.views, MAX_VIEWS),
            min(self.seconds, MAX_SECONDS),
            self.has_returned,
            self.converted >= self.enrolled,
        )
        return [1, *(int(value) ** power for value in values for power in (1, 2))]

    def _add_view(self, activity: Activity) -> None:
        if activity.article:
            recent, article = dict(self.recent), crc32(activity.article.encode())
            self.views += is_new_view(recent.pop(article, None), activity.time)
            self.recent = [*recent.items(), (article, activity.time)][-MAX_VIEWS:]


def apply(outcomes: dict[str, Outcome], activity: Activity, conversion: str | None, may_enrol: bool) -> None:
    """Changes the outcomes, which are by reader. Of those not enrolled, only conversions are kept."""
    reader = activity.reader
    if activity.anonymous:
        _log_in(outcomes, activity.anonymous, reader)
    elif may_enrol or activity.conversion or reader in outcomes:
        outcome = outcomes.setdefault(reader, Outcome())
        if may_enrol and not (outcome.variant or outcome.has_moved):
            outcome.enrol(activity)
        else:
            outcome.add(activity, conversion)


def sums_by_variant(outcomes: Iterable[Outcome]) -> dict[str, Counter[str]]:
    sums = defaultdict[str, Counter[str]](Counter)
    for outcome in outcomes:
        if outcome.variant:
            sums[outcome.variant].update(dict(zip(OUTCOMES, outcome.sums(), strict=True)))
        elif outcome.merged_from:
            sums[outcome.merged_from][MERGED] += 1
    return sums


def _log_in(outcomes: dict[str, Outcome], anonymous: str, account: str) -> None:
    if (moved := outcomes.get(anonymous)) and not moved.has_moved:
        first, later = sorted((outcomes.get(account, Outcome()), moved), key=attrgetter("enrolled"))
        first.absorb(later)
        outcomes[account] = first
        outcomes[anonymous] = Outcome(has_moved=bool(moved.variant), merged_from=later.variant)
