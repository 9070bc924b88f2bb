"""Whole columns of text as values. polars reads the usual spellings, and `cells` each distinct other one."""

from collections.abc import Callable
from functools import lru_cache, partial
from hashlib import blake2b
from typing import Any

import polars as pl

from readnext.durations import DAY, SECOND
from readnext.errors import UserError
from readnext.feed.tables import cells, extra_columns, timestamps
from readnext.feed.tables.cleaning import addresses, categories
from readnext.feed.tables.columns import Columns
from readnext.feed.tables.layout import Layout

TIMES = ("time", "published", "updated", "expires")
LABELS = ("categories", "keywords")

_ADDRESSES = ("article", "url", "previous")
# Ids that `cells.to_id` would leave as they are: most are too many to go through Python.
_PLAIN_ID = (
    r"^(?:[A-Za-z_:=-]{0,40}[0-9][A-Za-z0-9_:=-]{0,120}"
    r"|(?:GA1\.[0-9]\.)?[0-9]{1,15}\.[0-9]{0,15}[1-9]0{0,15})$"
)
# A port and the proxies on the way change from one request to the next.
_AFTER_CLIENT = r"^([0-9.]+|\[[^\]]+\]):[0-9]+(?:,.*)?$|^([^,\[]+),.*"
_UNIX_TIME = r"^(?:[0-9]{9,10}|1[0-8][0-9]{11}|[0-9]{16}|1[0-9]{18})$"  # not 202403011200, which is a date
_ISO_TIME = r"^(\d{4}-\d\d-\d\d)[T ](\d\d:\d\d:[0-5]\d(?:\.\d{1,9})?)"
_DATE_AND_HOUR = r"^20[0-9]{2}(?:0[1-9]|1[0-2])(?:0[1-9]|[12][0-9]|3[01])(?:[01][0-9]|2[0-3])$"
_DATE_SERIAL = r"^[3-5][0-9]{4}(?:[.,][0-9]+)?$"  # a spreadsheet's days since 1900, from 1982 to 2064
_SERIAL_OF_1970 = 25_569

_PARSERS: dict[str, Callable[[str], str | None]] = {
    "publisher": cells.to_id,
    "article": cells.to_article,
    **dict.fromkeys(("region", "device", "os", "referrer"), cells.to_context),
    **dict.fromkeys(("title", "text", "kicker", "language"), cells.to_text),
    "author": cells.to_author,
    "url": cells.to_page_link,
    "image": cells.to_link,
    **dict.fromkeys(LABELS, str),  # which are read as each message is made
}


class Parser:
    def __init__(self, layout: Layout) -> None:
        self._zone, self._time_format = timestamps.zone_named(layout.timezone or "UTC"), layout.time_format
        self._parsers = {role: lru_cache(100_000)(parse) for role, parse in _PARSERS.items()}
        self._parsers["previous"] = self._parsers["article"]

    def parse(self, rows: pl.DataFrame, columns: Columns, problems: dict[int, str]) -> pl.DataFrame:
        """A column for each role: times as integers and the rest as categories, which take four bytes a row.

        Rows with a cell that cannot be read are dropped, and noted in `problems`.
        """
        values, is_bad = {}, pl.repeat(False, len(rows), eager=True)
        for role in rows.columns:
            text, errors = rows[role], dict[str, str]()
            if role in TIMES:
                text = text if self._time_format else _with_numbers_as_dates(text)
                values[role] = self._times(text, columns, errors, is_required=role == "time")
            elif role == "reader" and columns.is_reader_an_address:
                text = text.str.replace(_AFTER_CLIENT, "$1$2")
                visitors = text + " " + rows["user_agent"] if "user_agent" in rows.columns else text
                values[role] = _each_distinct(visitors, _pseudonym, errors)
            elif role == "reader":
                is_plain = text.str.contains(_PLAIN_ID)
                others = _each_distinct(text.set(is_plain, None), cells.to_reader, errors)
                values[role] = text.set(~is_plain, None).cast(pl.Categorical).fill_null(others)
            elif role in self._parsers:
                values[role] = _each_distinct(text, self._parsers[role], errors, role in _ADDRESSES)
            elif role.startswith(extra_columns.PREFIX):
                values[role] = text
            if errors and role != "previous":  # a referrer is someone else's text, and not worth a view
                is_bad |= (is_own := text.is_in(list(errors)))
                for number, cell in zip(rows["number"].filter(is_own), text.filter(is_own), strict=True):
                    problems.setdefault(number, errors[cell])
        return pl.DataFrame(values).filter(~is_bad)

    def _times(
        self, text: pl.Series, columns: Columns, errors: dict[str, str], is_required: bool
    ) -> pl.Series:
        time_format = self._time_format or columns.shape.time_format
        read = partial(
            timestamps.to_time, zone=self._zone, time_format=time_format, day_first=columns.is_day_first
        )
        times = pl.repeat(None, len(text), dtype=pl.Int64, eager=True)
        for usual in () if self._time_format else self._usual_times(columns.shape.time_format):
            if times.has_nulls():
                found = text.to_frame("cell").select(usual).to_series()
                times = times.fill_null(found.set(found < 0, None))
        if not times.has_nulls():
            return times

        def to_time(cell: str) -> int | None:
            if (time := read(cell)) is None and is_required:
                raise UserError("the row has no time")
            return time

        rest = text.set(times.is_not_null(), None)
        return times.fill_null(_each_distinct(rest, to_time, errors, kind=pl.Int64))

    def _usual_times(self, own_format: str | None) -> list[pl.Expr]:
        cell = pl.col("cell")
        digits = cell.str.strip_suffix(".0")
        number, length = digits.cast(pl.Int64, strict=False), digits.str.len_bytes().cast(pl.Int64)
        unix = pl.when(length <= 10).then(number * SECOND).otherwise(number // 10 ** (length - 13).clip(0, 6))
        iso = cell.str.replace("T", " ", literal=True)
        with_zone = iso.str.replace(r"(?:Z| UTC)$", "+00:00")

        def parsed(text: pl.Expr, form: str) -> pl.Expr:
            time = text.str.to_datetime(form, time_unit="us", strict=False, cache=False)
            if "z" not in form:
                time = time.dt.replace_time_zone(self._zone.key, ambiguous="earliest", non_existent="null")
            return time.dt.epoch("ms")

        return [
            pl.when(digits.str.contains(_UNIX_TIME)).then(unix),
            *([parsed(cell, own_format)] if own_format else []),
            pl.when(cell.str.contains(f"{_ISO_TIME}$")).then(parsed(iso, "%Y-%m-%d %H:%M:%S%.f")),
            pl.when(cell.str.contains(_ISO_TIME)).then(parsed(with_zone, "%Y-%m-%d %H:%M:%S%.f%z")),
            parsed(cell, "%d/%b/%Y:%H:%M:%S %z"),
        ]


def _with_numbers_as_dates(text: pl.Series) -> pl.Series:
    """Any one such number could be Unix time, so all the column's numbers must agree."""

    def are_all(pattern: str) -> bool:
        matches = text.str.contains(pattern)
        return matches.any() and matches.sum() == text.str.contains(r"^[0-9.,]+$").sum()

    if are_all(_DATE_AND_HOUR):
        return text.str.replace(r"^([0-9]{10})$", "${1}00")
    if are_all(_DATE_SERIAL) and text.str.contains(r"[.,]0*[1-9]").any():
        days = text.str.extract(_DATE_SERIAL, 0).str.replace(",", ".").cast(pl.Float64) - _SERIAL_OF_1970
        return (days * DAY).round().cast(pl.Int64).cast(pl.Datetime("ms")).dt.to_string("iso").fill_null(text)
    return text


def _each_distinct(
    text: pl.Series,
    parse: Callable[[str], Any],
    errors: dict[str, str],
    are_addresses: bool = False,
    kind: type[pl.DataType] = pl.Categorical,
) -> pl.Series:
    def change(distinct: pl.Series) -> pl.Series:
        values = []
        for at, cell in enumerate(
            (addresses.without_click_ids(distinct) if are_addresses else distinct).to_list()
        ):
            try:
                value = parse(cell)
            except UserError as error:
                value, errors[distinct[at]] = None, str(error)
            values.append(None if value == "" else value)
        return pl.Series(values, dtype=kind)

    return categories.mapped(categories.encoded(text), change)


def _pseudonym(visitor: str) -> str | None:
    """An IP address is personal data, and is not stored."""
    is_known = cells.to_reader(visitor.partition(" ")[0][:100])
    return blake2b(visitor.encode(), digest_size=8).hexdigest() if is_known else None
