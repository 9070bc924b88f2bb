"""What the browser needs to draw a chart."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import msgspec
from msgspec import Struct

from readnext.dashboard.readings import Reading, Row
from readnext.durations import SECOND

MAX_LINES = 8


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
    """The id of the table that holds its figures."""

    def json(self) -> str:
        return msgspec.json.encode(self).decode()


def over_time(
    reading: Reading, id: str, title: str, kind: str, lines: Mapping[str, Mapping[int, Any]], **more: Any
) -> Chart:
    times = range(reading.start, reading.end, reading.step)
    drawn = [
        Line(label, [values.get(time) for time in times], colour)
        for colour, (label, values) in enumerate(lines.items())
    ]
    return Chart(id, title, kind, [time / SECOND for time in times], drawn, **more)


def lines_by(rows: Iterable[Row], key: str, value: str) -> dict[str, dict[int, Any]]:
    """A line for each of the busiest values of `key`, in the order of their names."""
    lines: dict[str, dict[int, Any]] = defaultdict(dict)
    sizes: dict[str, int] = defaultdict(int)
    for row in rows:
        if row["replies"]:
            lines[row[key]][row["time"]] = row[value]
            sizes[row[key]] += row["replies"]
    return {name: lines[name] for name in sorted(sorted(sizes, key=lambda name: -sizes[name])[:MAX_LINES])}


def lines_of(rows: Sequence[Row], labels: Mapping[str, str]) -> dict[str, dict[int, Any]]:
    return {label: {row["time"]: row[key] for row in rows} for key, label in labels.items()}
