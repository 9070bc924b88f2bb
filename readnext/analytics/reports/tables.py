"""Tables, as the pages, the terminal and spreadsheets show them."""

import csv
import io
import re
from collections.abc import Mapping, Sequence
from datetime import UTC, datetime, tzinfo
from typing import Any, NamedTuple

from readnext.durations import SECOND
from readnext.feed.markup import escape_controls

# Where lists are written with semicolons, as in Germany, a spreadsheet begins cells in the midst of ours.
_BEFORE_FORMULA = re.compile(r'^(?=[\t\r])|(?:^|(?<=[;\t\r\n]))(?=[^\S\t\r\n]*"*[=+\-@＝＋－＠])')
_FORMATS = {
    "count": "{:,.0f}",
    "number": "{:,.1f}",
    "rate": "{:.2%}",
    "bar": "{:.2%}",
    "share": "{:.1%}",
    "lift": "{:+.1%}",
    "ms": "{:,.1f} ms",
    "seconds": "{:,.1f} s",
}


class Column(NamedTuple):
    key: str
    label: str
    kind: str = "text"
    """Or time, count, number, rate, bar (a rate with a bar), share, lift, ms or seconds."""

    @property
    def is_number(self) -> bool:
        return self.kind in _FORMATS


class Table(NamedTuple):
    id: str
    title: str
    columns: Sequence[Column]
    rows: Sequence[Mapping[str, Any]]
    empty: str = "Nothing yet."
    note: str = ""
    shown: int = 24
    """How many rows a page shows. The download has them all."""
    left_out: int = 0
    """How many more there are, which only the download fetches."""

    def records(self) -> list[dict[str, Any]]:
        return [{c.key: _plain(row.get(c.key), c.kind) for c in self.columns} for row in self.rows]

    def csv(self) -> str:
        writer = csv.writer(text := io.StringIO())
        writer.writerow(escape_cell(column.key) for column in self.columns)
        writer.writerows(map(escape_cell, record.values()) for record in self.records())
        return text.getvalue()

    def largest(self) -> float:
        """The value of a full bar."""
        bars = [column.key for column in self.columns if column.kind == "bar"]
        return max((row.get(key) or 0 for row in self.rows[: self.shown] for key in bars), default=0) or 1


def columns_of(kind: str, /, **labels: str) -> list[Column]:
    return [Column(key, label, kind) for key, label in labels.items()]


REQUESTS, CLICKS, SLOTS = columns_of("count", requests="Requests", clicks="Clicks", slots="Slots")
TOTALS = [REQUESTS, CLICKS, Column("ctr", "CTR", "rate"), SLOTS, Column("slot_ctr", "CTR per slot", "rate")]
RECOMMENDER = Column("recommender", "Recommender")


def show(value: Any, kind: str = "text", zone: tzinfo = UTC) -> str:
    if value is None:
        return "–"
    if kind == "time":
        moment = datetime.fromtimestamp(value / SECOND, zone)
        return f"{moment.day} {moment:%b %Y, %H:%M:%S}"
    return _FORMATS.get(kind, "{}").format(value)


def show_period(start: int, end: int | None, zone: tzinfo) -> str:
    """The day is named once, if it is the same."""
    first = show(start, "time", zone)
    if end is None:
        return f"since {first}, {zone}"
    day = first.rpartition(" ")[0]
    return f"{first} to {show(end, 'time', zone).removeprefix(f'{day} ')}, {zone}"


def ratio(part: float, whole: float) -> float | None:
    return part / whole if whole > 0 else None


def with_ctr(row: dict[str, Any]) -> dict[str, Any]:
    clicks = row["clicks"]
    return row | {"ctr": ratio(clicks, row["requests"]), "slot_ctr": ratio(clicks, row["slots"])}


def _plain(value: Any, kind: str) -> Any:
    if value is not None and kind == "time":
        return datetime.fromtimestamp(value / SECOND, UTC).isoformat(timespec="seconds")
    return round(value) if value is not None and kind == "count" else value


def escape_cell(value: Any) -> Any:
    """A spreadsheet would run a cell that begins like a formula, and a terminal would obey an escape."""
    return _BEFORE_FORMULA.sub("'", escape_controls(value)) if isinstance(value, str) else value
