"""What the browser needs to draw a chart."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from heapq import nlargest
from statistics import median
from typing import Any

import msgspec
from msgspec import Struct

from readnext.analytics.reports.metrics_query import MetricsQuery, Row
from readnext.analytics.reports.tables import Column, Table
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
    note: str = ""

    def table(self) -> Table:
        """What is drawn, for its download."""
        series = {
            f"{line.label}{suffix}": values
            for line in self.lines
            for suffix, values in (("", line.values), (" (from)", line.low), (" (to)", line.high))
            if values is not None
        }
        when = "time " if "time" in series else "time"  # a variant may have any name
        rows = [
            {when: time * SECOND} | {label: values[at] for label, values in series.items()}
            for at, time in enumerate(self.times)
        ]
        columns = [Column(when, "Time", "time"), *(Column(label, label, self.kind) for label in series)]
        return Table(f"chart-{self.id}", self.title, columns, rows)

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
    note: str = "",
) -> Chart:
    times = query.steps
    drawn = [
        Line(label, [values.get(time) for time in times], colour)
        for colour, (label, values) in zip(colours, lines.items(), strict=False)
    ]
    return Chart(id, title, kind, [time / SECOND for time in times], drawn, rule, note)


def ctr_chart(query: MetricsQuery, id: str, key: str, prefix: str = "") -> Chart:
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
        lines[prefix + name] = {row["time"]: row["ctr"] for row in rows[name] if row["requests"] >= least}
    note = f"The {MAX_LINES} busiest of {len(rows):,} {key}s." if len(rows) > MAX_LINES else ""
    return time_chart(query, id, f"CTR by {key}", "rate", lines, note=note)


def lines_of(rows: Sequence[Row], **labels: str) -> dict[str, dict[int, Any]]:
    return {label: {row["time"]: row[key] for row in rows} for key, label in labels.items()}
