"""Reads tables of any shape into one frame: a column for each role, and a row for each view or article."""

import re
from collections.abc import Iterator, Sequence
from pathlib import Path

import polars as pl

from readnext.durations import MINUTE, SECOND
from readnext.errors import UserError
from readnext.feed.files import OnBadLine, OnProgress
from readnext.feed.properties import MAX_PROPERTIES
from readnext.feed.summary import InputSummary
from readnext.feed.tables import cells, extra_columns, formats, roles
from readnext.feed.tables.cleaning import filters, parsing
from readnext.feed.tables.columns import ColumnFinder, Columns
from readnext.feed.tables.formats.batch import Batch, HeaderHints
from readnext.feed.tables.layout import Layout

_ZONE_STEP = 15 * MINUTE // SECOND
_MIDNIGHT = r"[ T](?:0?0:00[:.0]*Z?|12:00(?::00)? AM)$"  # which a database or spreadsheet adds to a date


class Loader:
    def __init__(
        self, table: roles.Roles, layout: Layout, summary: InputSummary, on_bad_line: OnBadLine
    ) -> None:
        try:
            "".encode(layout.encoding)
        except LookupError:
            raise UserError(f"unknown encoding {layout.encoding!r}: try utf-8, utf-16 or cp1252") from None
        self._is_views = table is roles.VIEWS
        given = dict(layout.columns if self._is_views else layout.article_columns)
        self._given_properties = None if self._is_views else given.pop(extra_columns.ROLE, None)
        names = [
            *" ".join(table.usual_names.values()).split(),
            *(n for n in given.values() if not n.isdecimal()),
        ]
        is_by_position = any(map(str.isdecimal, given.values()))
        self._hints = HeaderHints(
            frozenset(map(roles.key, names)) - {""}, is_by_position and not self._is_views
        )
        self._finder, self._parser = ColumnFinder(table, given, layout), parsing.Parser(layout)
        self._conditions = list(map(filters.Condition.parse, layout.where)) if self._is_views else []
        self._encoding, self._summary, self._on_bad_line = layout.encoding, summary, on_bad_line

    def load(self, files: Sequence[Path], on_progress: OnProgress = lambda _: None) -> pl.DataFrame:
        frames, done, total = [], 0, sum(file.stat().st_size for file in files) or 1

        def on_file_progress(share: float) -> None:
            on_progress((done + share * size) / total)

        for file in files:
            size = file.stat().st_size
            for frame, problems in self._read(file, on_file_progress):
                for problem in problems:
                    self._on_bad_line(UserError(f"{file}, {problem}"))
                    self._summary.left_out["unreadable"] += 1
                if frame is not None:
                    frames.append(frame)
            done += size
        # Files may differ in their optional columns.
        return pl.concat(frames, how="diagonal", rechunk=False) if frames else pl.DataFrame()

    def _read(self, file: Path, on_progress: OnProgress) -> Iterator[tuple[pl.DataFrame | None, list[str]]]:
        try:
            for batch in formats.read(file, self._hints, self._encoding, on_progress):
                frame = self._rows(batch) if batch.numbers else None
                yield frame, [f"{batch.unit} {n}: {problem}" for n, problem in sorted(batch.problems.items())]
        except UserError as error:
            raise UserError(f"{file}: {error}") from None

    def _rows(self, batch: Batch) -> pl.DataFrame:
        found = self._finder.find(batch, [each.column for each in self._conditions])
        self._note(found)
        tested = {f"where {n}": found.named(batch, each.column) for n, each in enumerate(self._conditions)}
        text = {role: batch.column(name) for role, name in (found.by_role | tested).items()}
        rows = pl.DataFrame(text | {"number": pl.Series(batch.numbers, dtype=pl.Int64)})
        if not self._is_views:
            return self._parser.parse(
                rows.with_columns(self._properties(batch, found)), found, batch.problems
            )
        left_out = self._summary.left_out
        if "parameter" in rows.columns:
            rows = _page_locations(rows, left_out)
        rows = _with_whole_times(_unpacked(rows, found, batch.problems, left_out))
        rows = filters.page_views(rows, found, {*tested.values()}, left_out)
        for name, condition in zip(tested, self._conditions, strict=True):
            rows = filters.keep(rows, condition.holds(rows[name]), f"by --where {condition.text}", left_out)
        views = self._parser.parse(_with_whole_addresses(rows), found, batch.problems)
        return filters.keep(views, views["article"].is_not_null(), "without an article", left_out)

    def _properties(self, batch: Batch, found: Columns) -> list[pl.Series]:
        taken = self._summary.properties
        names = extra_columns.choose(batch, found, self._given_properties, taken)
        taken[:] = names[:MAX_PROPERTIES]
        if names[MAX_PROPERTIES:]:
            advice = "choose them with --article-column properties=A,B"
            _add(
                self._summary.notes,
                f"Only the first {MAX_PROPERTIES} other columns are properties: {advice}.",
            )
        return [batch.column(name).alias(extra_columns.PREFIX + name) for name in taken]

    def _note(self, found: Columns) -> None:
        summary = self._summary
        taken = summary.columns if self._is_views else summary.article_columns
        for role in sorted(found.by_role, key=lambda role: role not in roles.VIEWS.required):
            _add(taken.setdefault(role, []), found.by_role[role])
        if self._is_views:
            _add(summary.formats, found.shape.name)
        _add(summary.notes, found.shape.note)
        if found.is_reader_an_address:
            _add(
                summary.notes,
                "A reader is a pseudonym of an IP address and user agent, which people can share.",
            )
        if found.is_reader_a_proxy:
            _add(
                summary.notes,
                "Most IP addresses are private. If they are a proxy's, log X-Forwarded-For too.",
            )


def _add(names: list[str], name: str) -> None:
    if name and name not in names:
        names.append(name)


def _page_locations(rows: pl.DataFrame, left_out: dict[str, int]) -> pl.DataFrame:
    """Of GA4's rows for each parameter. BigQuery's console fills in only an event's first row."""
    first = pl.when(pl.col("time") != "").then(pl.int_range(pl.len())).forward_fill().fill_null(0)
    rows = rows.with_columns(pl.exclude("article", "parameter", "number").gather(first))
    return filters.keep(rows, rows["parameter"] == "page_location", "other parameters", left_out)


def _unpacked(
    rows: pl.DataFrame, found: Columns, problems: dict[int, str], left_out: dict[str, int]
) -> pl.DataFrame:
    """A row whose article is a list becomes a row for each item, and takes its other lists apart likewise."""

    def is_list(role: str) -> bool:
        filled = rows[role].filter(rows[role] != "")
        return not filled.is_empty() and (filled.str.starts_with("[") & filled.str.ends_with("]")).all()

    pattern = found.shape.article_pattern
    if not (pattern or is_list("article")):
        return rows
    whole = ("number", "author", *parsing.LABELS)
    lists = ["article"] if pattern else [role for role in rows.columns if role not in whole and is_list(role)]
    split = re.compile(pattern).findall if pattern else lambda cell: cells.to_items(cell) if cell else []
    rows = rows.with_columns(
        pl.Series(role, list(map(split, rows[role].to_list())), pl.List(pl.String)) for role in lists
    )
    lengths = pl.col("article").list.len()
    is_even = rows.select(pl.all_horizontal(pl.col(lists).list.len() == lengths)).to_series()
    problems |= dict.fromkeys(rows["number"].filter(~is_even), "its lists differ in length")
    rows = rows.filter(is_even)
    rows = filters.keep(rows, rows["article"].list.len() > 0, "without an article", left_out).explode(lists)
    return rows.filter(pl.any_horizontal(pl.col(lists) != ""))  # a spread list is padded to the longest


def _with_whole_times(rows: pl.DataFrame) -> pl.DataFrame:
    """Completes the time from the other columns that it needs."""
    time = pl.col("time").str.strip_chars()
    if "hour" in rows.columns:  # so the time is only a day
        minute = pl.col("minute").str.zfill(2) if "minute" in rows.columns else pl.lit("00")
        clock = (
            pl.when(pl.col("hour").str.contains(":")).then("hour").otherwise(pl.col("hour") + ":" + minute)
        )
        rows = rows.with_columns(date=time, time=clock)
    if "date" in rows.columns:
        day = pl.col("date").str.strip_chars().str.replace(_MIDNIGHT, "")
        dated = day.str.replace(r"^(\d{4})(\d\d)(\d\d)$", "$1-$2-$3") + " " + time
        rows = rows.with_columns(time=pl.when(time.str.contains(r"^\d\d?:\d\d")).then(dated).otherwise(time))
    if (
        "visit_start" in rows.columns
    ):  # Matomo adds the site's offset from UTC to an action's time, not a visit's
        local, start = (each.cast(pl.Int64, strict=False) for each in (time, pl.col("visit_start")))
        offset = ((local.min().over("number") - start) / _ZONE_STEP).round().cast(pl.Int64) * _ZONE_STEP
        rows = rows.with_columns(time=pl.coalesce((local - offset).cast(pl.String), time))
    return rows


def _with_whole_addresses(rows: pl.DataFrame) -> pl.DataFrame:
    """Puts together the addresses that a table has in parts."""
    if "query" in rows.columns:
        query, path = pl.col("query").str.strip_prefix("?"), pl.col("article")
        has_none = query.is_in(["", "-", "\\N", "NULL"]) | path.str.contains("?", literal=True)
        rows = rows.with_columns(article=pl.when(has_none).then(path).otherwise(path + "?" + query))
    for role, host in (("article", "host"), ("previous", "previous_host")):
        if role in rows.columns and host in rows.columns:
            path = pl.col(role).str.replace(r"^[A-Z]+ (\S+).*", "$1")
            name = pl.col(host).str.extract(r"^([\w-]+(?:\.[\w-]+)+)(?::\d+)?$")
            whole = pl.when(path.str.starts_with("/")).then("https://" + name + path)
            rows = rows.with_columns(pl.coalesce(whole, role).alias(role))
    return rows
