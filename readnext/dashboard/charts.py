"""What the browser needs to draw a chart."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from heapq import nlargest
from statistics import median
from typing import Any

import msgspec
from msgspec import Struct

from readnext.analytics.reports.metrics_query import MetricsQuery, Row
from readnext.durations import SECOND

MAX_LINES = 8
TEAL, BLUE, RED = 1, 2, 5
"""Places in the style sheet's series of colours."""
_ENOUGH_REQUESTS = 100


class Line(Struct):
    label: str
    values: list[float | None]
    colour: int
    low: list[float | None] | None = None
    high: list[float | None] | None = None


class Chart(Struct):
    id: str
    title: str
    kind: str
    """How values are written: rate, lift, count or ms."""
    times: list[float]
    lines: list[Line]
    rule: float | None = None
    """A value to mark with a dashed line."""
    csv: str = ""
    """The id of the table that holds its values."""

    def json(self) -> str:
        return msgspec.json.encode(self).decode()


def time_chart(
    query: MetricsQuery,
    id: str,
    title: str,
    kind: str,
    lines: Mapping[str, Mapping[int, Any]],
    colours: Sequence[int] = range(MAX_LINES),
    rule: float | None = None,
) -> Chart:
    times = range(query.start, query.end, query.step)
    drawn = [
        Line(label, [values.get(time) for time in times], colour)
        for colour, (label, values) in zip(colours, lines.items(), strict=False)
    ]
    return Chart(id, title, kind, [time / SECOND for time in times], drawn, rule, csv="time")


def ctr_lines(query: MetricsQuery, key: str) -> dict[str, dict[int, Any]]:
    """A line for each of the busiest recommenders or publishers, in the order of their names."""
    rows = defaultdict(list)
    for row in query.sums("time", key):
        if row["requests"]:
            rows[row[key]].append(row)
    busiest = nlargest(MAX_LINES, rows, key=lambda name: sum(row["requests"] for row in rows[name]))
    lines = {}
    for name in sorted(busiest):
        # A step with a mere handful of the usual requests would set the scale with its noise.
        least = min(median(row["requests"] for row in rows[name]) / 5, _ENOUGH_REQUESTS)
        lines[name] = {row["time"]: row["ctr"] for row in rows[name] if row["requests"] >= least}
    return lines


def lines_of(rows: Sequence[Row], **labels: str) -> dict[str, dict[int, Any]]:
    return {label: {row["time"]: row[key] for row in rows} for key, label in labels.items()}
