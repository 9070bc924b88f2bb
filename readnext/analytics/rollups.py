"""Turns attributed requests and clicks into changes to rollups: tables of counts for a span of time."""

from bisect import bisect_left
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from datetime import datetime
from functools import lru_cache
from itertools import repeat
from operator import add
from typing import NamedTuple, TypeVar
from zoneinfo import ZoneInfo

from msgspec import Struct

from readnext.analytics.attribution_state import AttributedClick, Dimensions, ServedList, owner_of
from readnext.analytics.outcomes import MERGED, OUTCOMES, Activity
from readnext.durations import DAY, HOUR, MINUTE, SECOND
from readnext.experiments import bandit
from readnext.experiments.verdict import Moments
from readnext.feed.messages import Article, ErrorNotice, Message, Reply

TICK = 5 * SECOND
SPAN_OF_GRAIN = {TICK: 10 * MINUTE, MINUTE: HOUR, HOUR: DAY}
"""Traffic is kept in three grains, each in rollups that cover a span of time."""
SPANS = (HOUR, DAY)
"""Every breakdown is kept in rollups of both."""

LATENCY_MS = (0.25, 0.5, 1, 2, 3, 5, 7.5, 10, 15, 25, 50, 75, 100, 250, 1000, float("inf"))

COUNTS = ("requests", "slots", "clicks")
_SERVING = ("other_clicks", "errors", "replies", "degraded", "with_fallback", "latency_us")
BUCKETS = tuple(f"up_to_{limit}" for limit in LATENCY_MS)
UNKNOWN = tuple(f"unknown_{name}" for name in COUNTS)
EVIDENCE = ("weights", "squares", "hits")
SET_ASIDE = ("set_aside_requests", "set_aside_clicks")
"""What was over an address's daily quota, and is in no other count."""
SURPLUS = tuple(f"surplus_{name}" for name in COUNTS)
"""The part of a phase's counts that comes from an address's readers beyond those that a verdict takes."""

BY_PAGE = ("hour", "weekday", "device", "region", "category", "widget")
BY_SLOT = ("slot", "article", "filler")
COLUMNS = {
    **dict.fromkeys((*BY_PAGE, *BY_SLOT, "transition"), COUNTS),
    "error": ("errors",),
    "traffic": (*COUNTS, *_SERVING, *BUCKETS, *SET_ASIDE),
    "phase": (
        *COUNTS,
        *UNKNOWN,
        *EVIDENCE,
        *Moments._fields,
        "mixed",
        *SET_ASIDE,
        *SURPLUS,
        "votes",
        *OUTCOMES,
        MERGED,
    ),
}
"""A row is named by an `owner_of` and a value. Traffic has times for values; a phase, variants and times.

Columns are stored by position: add one only at the end.
"""

_OTHER_CLICKS, _ERRORS, _REPLIES, _BUCKETS, _SET_ASIDE = map(
    COLUMNS["traffic"].index, ("other_clicks", "errors", "replies", BUCKETS[0], SET_ASIDE[0])
)
_MAX_CATEGORY = 100
_QUARTER = 15 * MINUTE  # every time zone's hours begin on one
_ROWS_A_TICK = 5  # it has three, and they are wide

K = TypeVar("K")
RollupRows = dict[tuple[str, str], list[float]]


class Rollup(NamedTuple):
    """Names one table's rows for one span of time, or for one phase, whose number is then the start."""

    table: str
    span: int
    start: int


class RollupChanges(Struct):
    rollups: dict[Rollup, RollupRows] = {}
    readers: dict[tuple[int, str, str], list[int]] = {}
    """Requests, slots and clicks, by phase, reader and variant."""
    senders: dict[tuple[int, str], str | None] = {}
    """By phase and reader, in order of arrival: who sent the first of those requests."""
    headlines: dict[str, str] = {}
    credits: dict[tuple[int, str, str], int] = {}
    """Clicks on interleaved lists, by phase, voter and team."""
    activities: list[Activity] = []


class RollupBuilder:
    """An `AttributionListener`. Alike replies are counted first and broken down later, which is cheaper."""

    def __init__(self, timezone: str, chosen: Sequence[str] = ()) -> None:
        """`chosen` are those who may fill a slot without being a fallback."""
        self._zone, self._chosen = ZoneInfo(timezone), chosen
        self._reset()

    def add(self, message: Message) -> None:
        """For what needs no attribution."""
        if isinstance(message, Reply):
            row = self._ticks[message.time // TICK, owner_of(message.recommender, message.placement)]
            row[_REPLIES] += 1
            row[_REPLIES + 1] += message.degraded
            own = message.recommender.split(" + ") if message.teams else [message.recommender]
            row[_REPLIES + 2] += not {*own, *self._chosen}.issuperset(message.filled_by)
            row[_REPLIES + 3] += message.latency_us
            row[_BUCKETS + bisect_left(LATENCY_MS, message.latency_us / 1000)] += 1
        elif isinstance(message, ErrorNotice):
            self._ticks[message.time // TICK, ""][_ERRORS] += 1
            self._hours[message.time // HOUR, ""].setdefault(("error", message.code), [0])[0] += 1
        elif isinstance(message, Article) and message.title:
            self._changes.headlines[message.id] = message.title[:300]

    def add_activity(self, message: Message, arrived: int) -> None:
        if activity := Activity.of(message, arrived):
            self._changes.activities.append(activity)
            if isinstance(message, Reply):
                self._changes.senders.setdefault((message.phase, activity.reader), message.phase_sender)

    def count_request(self, served: ServedList, sign: int) -> None:
        if served.is_set_aside:
            self._set_aside(served, served.teams, sign, 0)
            return
        context, articles, owner = served.context, served.articles, served.context.owner
        row = self._ticks[served.time // TICK, owner]
        row[0] += sign
        row[1] += sign * len(articles)
        self._pages[served.time // _QUARTER, context, len(articles)] += sign
        fillers, slots = self._slots[served.time // HOUR, owner]
        fillers[served.filled_by] += sign
        (slots.update if sign > 0 else slots.subtract)(articles)
        if not context.phase:
            return
        if served.context.is_interleaved:
            for team, count in Counter(filter(None, served.teams)).items():
                self._add_to_variant(served.context, phase_row("requests", (sign, sign * count)), team)
        else:
            self._add_to_phase(served, (sign, sign * len(served.articles), 0))

    def count_click(self, click: AttributedClick, served: ServedList | None, sign: int) -> None:
        if served is None:
            self._ticks[click.time // TICK, ""][_OTHER_CLICKS] += sign
            return
        slot = served.articles.index(click.article)
        if click.is_set_aside:
            self._set_aside(served, served.teams[slot : slot + 1], 0, sign)
            return
        # A click counts at the time of its reply, so that every CTR is of one set of replies.
        context, counts = served.context, (0, 0, sign)
        transition = f"{context.category[:_MAX_CATEGORY]}\0{click.category[:_MAX_CATEGORY]}"
        values = zip(BY_SLOT, (str(slot + 1), click.article, served.filled_by[slot]), strict=True)
        self._ticks[served.time // TICK, context.owner][2] += sign
        self._add_page(served.time // _QUARTER, context, counts)
        self._break_down(served.time // HOUR, context.owner, [*values, ("transition", transition)], counts)
        if context.is_interleaved:
            self._credit(click, served, served.teams[slot], sign)
        elif context.phase:
            self._add_to_phase(served, counts)

    def count_rows(self, experiments: int) -> int:
        """About how many `take` would change now, with so many experiments running. Never 0."""
        self._break_down_requests()
        changes = self._changes
        rows = sum(map(len, self._hours.values())) + _ROWS_A_TICK * len(self._ticks)
        rows += len(changes.readers) + len(changes.senders) + len(changes.headlines) + len(changes.credits)
        return 1 + rows + len(changes.activities) * (1 + experiments)

    def take(self) -> RollupChanges:
        """All that has changed since the last call."""
        self._break_down_requests()
        changes = self._changes
        for (hour, owner), rows in self._hours.items():
            for span in SPANS:
                rollups = {table: Rollup(table, span, hour * HOUR // span * span) for table in COLUMNS}
                for (table, value), counts in rows.items():
                    add_row(changes.rollups.setdefault(rollups[table], {}), (owner, value), counts)
        for (tick, owner), counts in self._ticks.items():
            for grain, span in SPAN_OF_GRAIN.items():
                rollup = Rollup("traffic", span, tick * TICK // span * span)
                time = tick * TICK // grain * grain
                add_row(changes.rollups.setdefault(rollup, {}), (owner, str(time)), counts)
        self._reset()
        return changes

    def _reset(self) -> None:
        self._changes = RollupChanges()
        self._pages: Counter[tuple[int, Dimensions, int]] = Counter()
        """Requests by quarter of an hour, context and length."""
        self._slots: dict[tuple[int, str], tuple[Counter[tuple[str, ...]], Counter[str]]] = defaultdict(
            lambda: (Counter(), Counter())
        )
        """By hour and owner: the lists by who filled them, and the slots by article."""
        self._hours: dict[tuple[int, str], RollupRows] = defaultdict(lambda: defaultdict(lambda: [0, 0, 0]))
        self._ticks: dict[tuple[int, str], list[float]] = defaultdict(lambda: [0] * len(COLUMNS["traffic"]))

    def _break_down_requests(self) -> None:
        for (quarter, context, length), times in self._pages.items():
            if times:
                self._add_page(quarter, context, (times, times * length, 0))
        for (hour, owner), (fillers, articles) in self._slots.items():
            for filled_by, times in fillers.items():
                if times:
                    slots = [("slot", str(slot)) for slot in range(1, len(filled_by) + 1)]
                    self._break_down(hour, owner, [*slots, *zip(repeat("filler"), filled_by)], (0, times, 0))
            for article, times in articles.items():
                if times:
                    self._hours[hour, owner]["article", article][1] += times
        self._pages.clear()
        self._slots.clear()

    def _add_page(self, quarter: int, context: Dimensions, counts: tuple[int, int, int]) -> None:
        about = context.device, context.region, context.category, context.widget
        values = zip(BY_PAGE, (*_local_time(quarter, self._zone), *about), strict=True)
        self._break_down(quarter * _QUARTER // HOUR, context.owner, values, counts)

    def _break_down(
        self, hour: int, owner: str, values: Iterable[tuple[str, str]], counts: tuple[int, int, int]
    ) -> None:
        """Each value comes after the name of its table."""
        rows, (requests, slots, clicks) = self._hours[hour, owner], counts
        for value in values:
            row = rows[value]
            row[0] += requests
            row[1] += slots
            row[2] += clicks

    def _add_to_phase(self, served: ServedList, counts: tuple[int, int, int]) -> None:
        context, (requests, _, clicks) = served.context, counts
        row: list[float] = [*counts, 0, 0, 0] if served.reader else [0, 0, 0, *counts]
        # Without ids, nothing says which unknown reader's list was clicked, so it teaches a bandit nothing.
        is_exact = served.reader or served.reports_shown
        row += bandit.evidence(context.share, requests, clicks) if is_exact else (0, 0, 0)
        self._add_to_variant(context, phase_row("requests", row))
        if served.reader:
            self._changes.senders.setdefault((context.phase, served.reader), served.phase_sender)
            key = context.phase, served.reader, context.variant
            self._changes.readers[key] = list(map(add, self._changes.readers.get(key, (0, 0, 0)), counts))

    def _credit(self, click: AttributedClick, served: ServedList, team: str, sign: int) -> None:
        """Each reader has one vote. An unknown one is told by the address of a public key, or by the list."""
        if team:
            voter = served.reader or f"\0{served.phase_sender or click.sender or served.id}"
            self._add_to_variant(served.context, phase_row("clicks", [sign]), team)
            self._changes.senders.setdefault((served.context.phase, voter), served.phase_sender)
            key = served.context.phase, voter, team
            self._changes.credits[key] = self._changes.credits.get(key, 0) + sign

    def _set_aside(self, served: ServedList, teams: Sequence[str], requests: int, clicks: int) -> None:
        context = served.context
        row = self._ticks[served.time // TICK, context.owner]
        row[_SET_ASIDE] += requests
        row[_SET_ASIDE + 1] += clicks
        for variant in filter(None, set(teams) if context.is_interleaved else [context.variant]):
            self._add_to_variant(context, phase_row(SET_ASIDE[0], (requests, clicks)), variant)

    def _add_to_variant(self, context: Dimensions, row: list[float], variant: str = "") -> None:
        rows = self._changes.rollups.setdefault(Rollup("phase", 0, context.phase), {})
        add_row(rows, (variant or context.variant, ""), row)


def phase_row(first: str, counts: Sequence[float]) -> list[float]:
    """A row of a phase that has `counts` from the column `first` on, and is 0 elsewhere."""
    row, at = [0.0] * len(COLUMNS["phase"]), COLUMNS["phase"].index(first)
    row[at : at + len(counts)] = counts
    return row


def add_row(rows: dict[K, list[float]], name: K, counts: Sequence[float]) -> None:
    row = rows.get(name)
    rows[name] = list(counts) if row is None else list(map(add, row, counts))


@lru_cache(maxsize=1024)
def _local_time(quarter: int, zone: ZoneInfo) -> tuple[str, str]:
    moment = datetime.fromtimestamp(quarter * _QUARTER // SECOND, zone)
    return str(moment.hour), str(moment.isoweekday())
