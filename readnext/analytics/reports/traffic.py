"""Traffic, clicks and latency by each dimension: the tables of `readnext report --by`."""

import calendar
from collections.abc import Callable, Mapping, Sequence

import polars as pl

from readnext.analytics.address_quota import MAX_CLICKS, MAX_REQUESTS
from readnext.analytics.columnar import OTHERS
from readnext.analytics.reports.metrics_query import LIMIT_MS, MetricsQuery, with_rates
from readnext.analytics.reports.tables import CLICKS, RECOMMENDER, REQUESTS, SLOTS, Column, Table, columns_of
from readnext.analytics.rollups import SET_ASIDE

UNKNOWN = "(unknown)"
QUOTA_NOTE = (
    f"With a public key, one address counts for {MAX_REQUESTS} requests and {MAX_CLICKS} clicks a day."
)

_HEADLINES_AT_ONCE = 5000
_KEYS = "publisher", "placement", "recommender"
_PER_REQUEST = [REQUESTS, CLICKS, Column("ctr", "CTR", "bar")]
_PER_SLOT = [SLOTS, CLICKS, Column("slot_ctr", "CTR per slot", "bar")]
_BOTH = [*_PER_REQUEST, SLOTS, Column("slot_ctr", "CTR per slot", "rate")]
_PUBLISHER = Column("publisher", "Publisher")
_PLACEMENT = Column("placement", "Placement")
_SET_ASIDE = columns_of("count", set_aside_requests="Requests set aside", set_aside_clicks="Clicks set aside")
_REPLIES = columns_of("count", replies="Replies", with_fallback="With fallback", degraded="Degraded")
_LATENCY = columns_of("ms", p50_ms="Median", p99_ms="99th pct.")


def _with_set_aside(table: Table) -> Table:
    if not any(row[key] for row in table.rows for key in SET_ASIDE):
        return table
    return table._replace(columns=[*table.columns, *_SET_ASIDE], note=f"{table.note} {QUOTA_NOTE}".lstrip())


def _whose(query: MetricsQuery) -> list[Column]:
    """Recommenders compare only within a placement, since its place on the page decides much of its CTR."""
    return [_PUBLISHER, *([_PLACEMENT] if query.placements else []), RECOMMENDER]


def _recommenders(query: MetricsQuery) -> Table:
    rows = [row for row in query.sums(*_KEYS) if row["recommender"]]
    rows.sort(key=lambda row: (row["publisher"], row["placement"], -(row["ctr"] or 0)))
    columns = [*_whose(query), *_BOTH]
    note = "CTR is clicks ÷ requests. A request counts unless its page is known to have shown another list."
    return _with_set_aside(Table("recommender", "Recommenders", columns, rows, note=note))


def recommender_totals(query: MetricsQuery) -> Table:
    rows = sorted(
        (row for row in query.sums("recommender") if row["recommender"]), key=lambda r: -r["requests"]
    )
    note = "Publishers and placements differ in CTR, so compare recommenders within one."
    return Table("totals", "Recommenders, all publishers together", [RECOMMENDER, *_BOTH], rows, note=note)


def _placements(query: MetricsQuery) -> Table:
    rows = [row for row in query.sums("publisher", "placement") if row["placement"]]
    return _with_set_aside(Table("placement", "Placements", [_PUBLISHER, _PLACEMENT, *_BOTH], rows))


def _publishers(query: MetricsQuery) -> Table:
    rows = [
        row | {"not_shown": row["replies"] - row["requests"] - row["set_aside_requests"]}
        for row in query.sums("publisher")
    ]
    apart = [Column("not_shown", "Replies not shown", "count")]
    if not query.only:  # those clicks are no recommender's
        apart.append(Column("other_clicks", "Clicks not ours", "count"))
    return _with_set_aside(Table("publisher", "Publishers", [_PUBLISHER, *_BOTH, *apart], rows))


def _serving(query: MetricsQuery) -> Table:
    replies, with_fallback, degraded = _REPLIES
    columns = [*_whose(query), replies, with_fallback, Column("fallback_share", "Share", "share")]
    columns += [degraded, Column("degraded_share", "Share", "share"), *_LATENCY]
    columns.append(Column("late", f"Over {LIMIT_MS} ms", "count"))
    rows = [row for row in query.sums(*_KEYS) if row["replies"]]
    note = "A reply is with fallback if another recommender filled a slot, and degraded if Redis was late."
    return Table("serving", "Replies", columns, rows, "No replies in this range.", note)


def _times(query: MetricsQuery) -> Table:
    rows = [row for row in query.sums("time", *_KEYS) if row["recommender"]]
    columns = [Column("time", "Time", "time"), *_whose(query), *_BOTH]
    return _with_set_aside(Table("time", "Over time", [*columns, *_REPLIES, *_LATENCY], rows))


def _by(
    name: str,
    columns: Sequence[Column] = _PER_REQUEST,
    labels: Callable[[int], object] | None = None,
    title: str = "",
) -> Callable[[MetricsQuery], Table]:
    """Values with `labels` are numbers, and stand in their order; others stand by size."""

    def table(query: MetricsQuery) -> Table:
        frame = query.breakdown(name)
        order = [pl.col("value").cast(pl.Int64)] if labels else [-pl.col(columns[0].key), pl.col("value")]
        rows = [
            with_rates(row) | {name: labels(int(row["value"])) if labels else row["value"] or UNKNOWN}
            for row in frame.sort(order).iter_rows(named=True)
        ]
        label = Column(name, title or name.capitalize())
        return Table(name, f"By {label.label.lower()}", [label, *columns], rows, shown=24 if labels else 10)

    return table


def _transitions(query: MetricsQuery) -> Table:
    frame = query.breakdown("transition").sort(-pl.col("clicks"), "value")
    rows = []
    for value, clicks in frame.select("value", "clicks").iter_rows():
        source, _, target = value.partition("\0")
        rows.append({"from": source or UNKNOWN, "to": target or UNKNOWN, "clicks": clicks})
    columns = [Column("from", "From"), Column("to", "To"), CLICKS]
    note = "Clicks from a page's category (rows) to the clicked article's (columns)."
    return Table("transition", "From category to category", columns, rows, "No clicks in this range.", note)


def articles(query: MetricsQuery, most: int | None = None) -> Table:
    frame = query.breakdown("article", "publisher")
    is_rest = pl.col("value") == OTHERS
    top = frame.sort(is_rest, -pl.col("clicks"), -pl.col("slots"), "publisher", "value")[:most]
    chunks = top.select("publisher", "value").iter_slices(_HEADLINES_AT_ONCE)
    titles = [title for chunk in chunks for title in query.metrics.headlines(chunk.rows())]
    rows = [
        with_rates(row) | {"article": row["value"], "headline": title}
        for row, title in zip(top.iter_rows(named=True), titles, strict=True)
    ]
    columns = [Column("headline", "Headline"), _PUBLISHER, Column("article", "Article"), *_PER_SLOT]
    return Table("article", "Top articles", columns, rows, shown=10, left_out=len(frame) - len(top))


def _errors(query: MetricsQuery) -> Table:
    meanings = {"408": "The reply came too late", "440": "The reply was empty"}
    rows = [
        {"code": code, "meaning": meanings.get(code, ""), "errors": errors}
        for code, errors in query.breakdown("error").sort(-pl.col("errors"), "value").iter_rows()
    ]
    columns = columns_of("text", code="Code", meaning="Meaning") + columns_of("count", errors="Notifications")
    note = "They name no publisher, so these are for all."
    return Table("error", "Error notifications", columns, rows, "The platform has sent none.", note)


TABLES: Mapping[str, Callable[[MetricsQuery], Table]] = {
    "recommender": _recommenders,
    "publisher": _publishers,
    "placement": _placements,
    "time": _times,
    "hour": _by("hour", labels="{:02}:00".format),
    "weekday": _by("weekday", labels=lambda day: calendar.day_name[day - 1]),
    **{name: _by(name) for name in ("device", "region", "category", "widget")},
    "slot": _by("slot", _PER_SLOT, int),
    "filler": _by("filler", _PER_SLOT, title="Who filled the slot"),
    "transition": _transitions,
    "article": articles,
    "serving": _serving,
    "error": _errors,
}
