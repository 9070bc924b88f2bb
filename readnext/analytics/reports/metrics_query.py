"""Reads the figures for some publishers and a range of time. The pages and `readnext report` share it."""

import calendar
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import cached_property
from itertools import accumulate
from typing import Any, Protocol

import numpy as np
import polars as pl

from readnext.analytics.address_quota import MAX_CLICKS, MAX_REQUESTS
from readnext.analytics.columnar import OTHERS, ColumnarRollup
from readnext.analytics.reports.tables import Column, Table, ratio
from readnext.analytics.rollups import BUCKETS, COLUMNS, LATENCY_MS, SET_ASIDE, SPAN_OF_GRAIN
from readnext.durations import DAY, HOUR

LIMIT_MS = 100
TOP_ARTICLES = 1000
UNKNOWN = "(unknown)"
ALLOWANCE = (
    f"With a public key, one address counts for {MAX_REQUESTS} requests and {MAX_CLICKS} clicks a day."
)

Row = dict[str, Any]

_PER_REQUEST = [
    Column("requests", "Requests", "count"),
    Column("clicks", "Clicks", "count"),
    Column("ctr", "CTR", "bar"),
]
_PER_SLOT = [
    Column("slots", "Slots", "count"),
    Column("clicks", "Clicks", "count"),
    Column("slot_ctr", "CTR per slot", "bar"),
]
_BOTH = [*_PER_REQUEST, Column("slots", "Slots", "count"), Column("slot_ctr", "CTR per slot", "rate")]
_PUBLISHER = Column("publisher", "Publisher")
_SET_ASIDE = [
    Column("set_aside_requests", "Requests set aside", "count"),
    Column("set_aside_clicks", "Clicks set aside", "count"),
]


class RollupSource(Protocol):
    def read(
        self, table: str, publishers: Sequence[str], span: int, start: int, end: int
    ) -> Iterator[tuple[str, ColumnarRollup]]: ...
    def of_phase(self, publisher: str, number: int) -> ColumnarRollup: ...
    def headlines(self, articles: Sequence[tuple[str, str]]) -> list[str]: ...


class MetricsQuery:
    def __init__(
        self,
        figures: RollupSource,
        publishers: Sequence[str],
        start: int,
        end: int,
        recommender: str | None = None,
        step: int = HOUR,
    ) -> None:
        """The range grows to whole steps. Breakdowns are kept by the hour, and need a step of whole hours."""
        self.figures, self.publishers, self.step = figures, publishers, step
        self.start, self.end = start // step * step, -(-end // step) * step
        self.recommender = recommender

    @cached_property
    def everyone(self) -> pl.DataFrame:
        """Traffic by publisher, recommender and time, whichever recommender was asked for."""
        return self._traffic(self.publishers)

    @cached_property
    def traffic(self) -> pl.DataFrame:
        return self.everyone.filter(recommender=self.recommender) if self.recommender else self.everyone

    def errors_over_time(self) -> pl.DataFrame:
        """The platform's notifications name no publisher."""
        return self._traffic([""]).group_by("time").agg(pl.sum("errors"))

    def totals(self) -> Row:
        return _derive(self.traffic.select(COLUMNS["traffic"]).sum().row(0, named=True))

    def sums(self, *keys: str) -> list[Row]:
        summed = self.traffic.group_by(keys).agg(pl.sum(*COLUMNS["traffic"])).sort(keys)
        return list(map(_derive, summed.iter_rows(named=True)))

    def table(self, name: str) -> Table:
        return TABLES[name](self)

    def breakdown(self, table: str, *keys: str) -> pl.DataFrame:
        """Whole days come from daily sheets, and only the hours around them from hourly ones."""
        first = min(-(-self.start // DAY) * DAY, self.end)
        last = max(self.end // DAY * DAY, first)
        ranges = (HOUR, self.start, first), (DAY, first, last), (HOUR, last, self.end)
        publishers = [""] if table == "error" else self.publishers
        recommender = None if table == "error" else self.recommender
        places, values, counts = [], [], [np.empty((0, len(COLUMNS[table])))]
        for each in ranges:
            for publisher, grid in self.figures.read(table, publishers, *each):
                places.append((publishers.index(publisher), len(grid.all_values)))
                values += grid.all_values
                counts.append(grid.by_value(recommender))
        whose = pl.Series("publisher", publishers, pl.String).gather(
            np.repeat(*np.reshape(places, (-1, 2)).T.astype(int))
        )
        frame = pl.DataFrame(
            [whose, pl.Series("value", values, pl.String), *_numbers(table, np.concatenate(counts))]
        )
        summed = frame.group_by(*keys, "value").agg(pl.sum(*COLUMNS[table]))
        return summed.filter(pl.sum_horizontal(COLUMNS[table]) > 0)

    def _traffic(self, publishers: Sequence[str]) -> pl.DataFrame:
        span = SPAN_OF_GRAIN[max(grain for grain in SPAN_OF_GRAIN if self.step % grain == 0)]
        found = list(self.figures.read("traffic", publishers, span, self.start - span + 1, self.end))
        time = pl.col("value").cast(pl.Int64, strict=False) // self.step * self.step
        names = [(id, *row) for id, grid in found for row in zip(grid.owners, grid.values, strict=True)]
        counts = np.concatenate([np.empty((0, len(COLUMNS["traffic"]))), *(grid.counts for _, grid in found)])
        texts = dict.fromkeys(("publisher", "recommender", "value"), pl.String)
        frame = (
            pl.DataFrame(names, texts, orient="row")
            .hstack(_numbers("traffic", counts))
            .with_columns(time=time)
        )
        return frame.filter(pl.col("time").is_between(self.start, self.end, closed="left"))


def _numbers(table: str, counts: np.ndarray) -> list[pl.Series]:
    return list(map(pl.Series, COLUMNS[table], counts.T.astype(np.int64, order="C")))


def _derive(row: Row) -> Row:
    row |= {"ctr": ratio(row["clicks"], row["requests"]), "slot_ctr": ratio(row["clicks"], row["slots"])}
    if "replies" in row:
        buckets = [row[name] for name in BUCKETS]
        row |= {
            "p50_ms": _quantile(buckets, 0.5),
            "p99_ms": _quantile(buckets, 0.99),
            "late": sum(buckets[LATENCY_MS.index(LIMIT_MS) + 1 :]),
            "fallback_share": ratio(row["with_fallback"], row["replies"]),
            "degraded_share": ratio(row["degraded"], row["replies"]),
        }
    return row


def _quantile(buckets: Sequence[int], share: float) -> float | None:
    """Interpolated within its bucket."""
    due = share * sum(buckets)
    for low, high, inside, seen in zip(
        (0, *LATENCY_MS), LATENCY_MS, buckets, accumulate(buckets), strict=False
    ):
        if inside and seen >= due:
            return low if high == LATENCY_MS[-1] else high - (high - low) * (seen - due) / inside
    return None


def _with_set_aside(table: Table) -> Table:
    if not any(row[key] for row in table.rows for key in SET_ASIDE):
        return table
    return table._replace(columns=[*table.columns, *_SET_ASIDE], note=f"{table.note} {ALLOWANCE}".lstrip())


def _recommenders(reading: MetricsQuery) -> Table:
    rows = [row for row in reading.sums("publisher", "recommender") if row["recommender"]]
    rows.sort(key=lambda row: (row["publisher"], -(row["ctr"] or 0)))
    columns = [_PUBLISHER, Column("recommender", "Recommender"), *_BOTH]
    note = "CTR is clicks ÷ requests. A request counts unless its page is known to have shown another list."
    return _with_set_aside(Table("recommender", "Recommenders", columns, rows, note=note))


def _publishers(reading: MetricsQuery) -> Table:
    rows = [
        row | {"not_shown": row["replies"] - row["requests"] - row["set_aside_requests"]}
        for row in reading.sums("publisher")
    ]
    apart = [Column("not_shown", "Replies not shown", "count")]
    if not reading.recommender:  # those clicks are no recommender's
        apart.append(Column("other_clicks", "Clicks not ours", "count"))
    return _with_set_aside(Table("publisher", "Publishers", [_PUBLISHER, *_BOTH, *apart], rows))


def _serving(reading: MetricsQuery) -> Table:
    columns = [
        _PUBLISHER,
        Column("recommender", "Recommender"),
        Column("replies", "Replies", "count"),
        Column("with_fallback", "With fallback", "count"),
        Column("fallback_share", "Share", "share"),
        Column("degraded", "Degraded", "count"),
        Column("degraded_share", "Share", "share"),
        Column("p50_ms", "Median", "ms"),
        Column("p99_ms", "99th pct.", "ms"),
        Column("late", f"Over {LIMIT_MS} ms", "count"),
    ]
    rows = [row for row in reading.sums("publisher", "recommender") if row["replies"]]
    note = "A reply is with fallback if another recommender filled a slot, and degraded if Redis was late."
    return Table("serving", "Replies", columns, rows, "No replies in this range.", note)


def _times(reading: MetricsQuery) -> Table:
    rows = [row for row in reading.sums("time", "publisher", "recommender") if row["recommender"]]
    columns = [Column("time", "Time", "time"), _PUBLISHER, Column("recommender", "Recommender"), *_BOTH]
    more = [
        Column("replies", "Replies", "count"),
        Column("with_fallback", "With fallback", "count"),
        Column("degraded", "Degraded", "count"),
        Column("p50_ms", "Median", "ms"),
        Column("p99_ms", "99th pct.", "ms"),
    ]
    return _with_set_aside(Table("time", "Over time", [*columns, *more], rows))


def _by(
    name: str,
    columns: Sequence[Column] = _PER_REQUEST,
    labels: Callable[[int], object] | None = None,
    title: str = "",
) -> Callable[[MetricsQuery], Table]:
    """Values with `labels` are numbers, and stand in their order; others stand by size."""

    def table(reading: MetricsQuery) -> Table:
        frame = reading.breakdown(name)
        order = [pl.col("value").cast(pl.Int64)] if labels else [-pl.col(columns[0].key), pl.col("value")]
        rows = [
            _derive(row) | {name: labels(int(row["value"])) if labels else row["value"] or UNKNOWN}
            for row in frame.sort(order).iter_rows(named=True)
        ]
        label = Column(name, title or name.capitalize())
        return Table(name, f"By {label.label.lower()}", [label, *columns], rows, shown=24 if labels else 10)

    return table


def _transitions(reading: MetricsQuery) -> Table:
    frame = reading.breakdown("transition").sort(-pl.col("clicks"), "value")
    rows = []
    for value, clicks in frame.select("value", "clicks").iter_rows():
        source, _, target = value.partition("\0")
        rows.append({"from": source or UNKNOWN, "to": target or UNKNOWN, "clicks": clicks})
    columns = [Column("from", "From"), Column("to", "To"), Column("clicks", "Clicks", "count")]
    note = "Clicks from a page's category (rows) to the clicked article's (columns)."
    return Table("transition", "From category to category", columns, rows, "No clicks in this range.", note)


def _articles(reading: MetricsQuery) -> Table:
    frame = reading.breakdown("article", "publisher").filter(pl.col("value") != OTHERS)
    order = -pl.col("clicks"), -pl.col("slots"), pl.col("publisher"), pl.col("value")
    top = frame.lazy().sort(order).head(TOP_ARTICLES).collect()
    titles = reading.figures.headlines(top.select("publisher", "value").rows())
    rows = [
        _derive(row) | {"article": row["value"], "headline": title}
        for row, title in zip(top.iter_rows(named=True), titles, strict=True)
    ]
    columns = [Column("headline", "Headline"), _PUBLISHER, Column("article", "Article"), *_PER_SLOT]
    return Table("article", "Top articles", columns, rows, shown=10)


def _errors(reading: MetricsQuery) -> Table:
    meanings = {"408": "The reply came too late", "440": "The reply was empty"}
    rows = [
        {"code": code, "meaning": meanings.get(code, ""), "errors": errors}
        for code, errors in reading.breakdown("error").sort(-pl.col("errors"), "value").iter_rows()
    ]
    columns = [
        Column("code", "Code"),
        Column("meaning", "Meaning"),
        Column("errors", "Notifications", "count"),
    ]
    note = "They name no publisher, so these are for all."
    return Table("error", "Error notifications", columns, rows, "The platform has sent none.", note)


TABLES: Mapping[str, Callable[[MetricsQuery], Table]] = {
    "recommender": _recommenders,
    "publisher": _publishers,
    "time": _times,
    "hour": _by("hour", labels="{:02}:00".format),
    "weekday": _by("weekday", labels=lambda day: calendar.day_name[day - 1]),
    **{name: _by(name) for name in ("device", "region", "category", "widget")},
    "slot": _by("slot", _PER_SLOT, int),
    "filler": _by("filler", _PER_SLOT, title="Who filled the slot"),
    "transition": _transitions,
    "article": _articles,
    "serving": _serving,
    "error": _errors,
}
