"""CSV as people save it, and logs whose lines have a known shape."""

import csv
import io
import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterator
from functools import cache, partial
from itertools import chain, islice
from typing import IO, NamedTuple

import polars as pl

from readnext.errors import UserError
from readnext.feed.tables import roles, shapes, timestamps
from readnext.feed.tables.formats.batch import Batch, HeaderHints, lines_of, to_text
from readnext.feed.tables.shapes import Shape

_HEADER_WITHIN = 30  # lines, since exports put titles and notes above the table
_BATCH_CHARACTERS = 16_000_000
_BATCH_LINES = 30_000
_W3C_HEADER = "#Fields:"
# Matomo spreads a list of records over columns, in one of these two ways.
_LIST_ITEM = (
    re.compile(r"(?P<field>.+) \((?P<list>[\w ]+) (?P<index>\d+)\)"),
    re.compile(r"(?P<list>[A-Za-z]+)_(?P<index>\d+)_(?P<field>.+)"),
)
# Backticks close a table that was pasted from Markdown, and a count of rows one from psql.
_UNIT = re.compile(r"[-+]*|\((?:\D*|\d+ rows?)\)|\[\D*\]|[mµun]?s|sec|seconds|min|%|utc|```", re.IGNORECASE)
_TOTAL = re.compile(r"(?:(?:grand )?totals?|sum):?", re.IGNORECASE)
_FIGURE = re.compile(r"[\d.,%+\s-]*")
csv.field_size_limit(10_000_000)  # a cell may hold a whole article


class _Start(NamedTuple):
    skipped: int
    """The lines before the first row."""
    separator: str
    header: list[str]
    is_quoted: bool = True
    has_comments: bool = False
    shape: Shape | None = None


def read_lines(file: IO[str], shape: Shape) -> Iterator[Batch]:
    source, read = lines_of(file), 0
    while some := list(islice(source, _BATCH_LINES)):
        lines = pl.DataFrame({"line": some}).with_row_index("number", read + 1)
        lines = lines.with_columns(pl.col("line").str.strip_chars_end("\r\n"))
        lines = lines.filter(pl.col("line").str.strip_chars() != "")
        read += len(some)
        fits = lines["line"].str.contains(f"^{shape.line}")
        problems = {
            n: f"it is not a line of {shape.name}: {line[:60]!r}" for n, line in lines.filter(~fits).rows()
        }
        numbers, text = lines.filter(fits)
        table = text.str.extract_groups(f"^{shape.line}").struct.unnest().fill_null("")
        yield Batch(table.columns, table.get_column, numbers.to_list(), "line", problems, shape)


def read_csv(file: IO[str], hints: HeaderHints) -> Iterator[Batch]:
    start = _find_start(list(islice(lines_of(file), _HEADER_WITHIN)), hints)
    file.seek(0)
    for _ in range(start.skipped):
        file.readline()
    lists, line = _spread_lists(start.header), start.skipped + 1
    while block := file.read(_BATCH_CHARACTERS).removeprefix("\ufeff") + file.readline():
        problems: dict[int, str] = {}
        rows, line = _split_plain(block, start, line) or _split_any(block, file, start, line, problems)
        rows = _without_units_and_totals(_without_filler(rows, start))
        column = cache(partial(_column, rows, start.header, lists))
        yield Batch([*start.header, *lists], column, rows["number"].to_list(), "line", problems, start.shape)


def _split_plain(block: str, start: _Start, line: int) -> tuple[pl.DataFrame, int] | None:
    """The rows and the next line's number, if each line is a tidy row. polars is fast, and names no lines."""
    if f'{start.separator} "' in block or start.separator == " ":
        return None
    try:
        rows = pl.read_csv(
            block.encode(),
            has_header=False,
            schema=_schema(start),
            separator=start.separator,
            quote_char='"' if start.is_quoted else None,
        )
    except pl.exceptions.PolarsError:
        return None
    if len(rows) != block.count("\n") + (not block.endswith("\n")) or (
        "\r" in block and block.count("\r") != block.count("\r\n")
    ):
        return None
    return rows.with_row_index("number", line), line + len(rows)


def _split_any(
    block: str, file: IO[str], start: _Start, first: int, problems: dict[int, str]
) -> tuple[pl.DataFrame, int]:
    """Goes on into the file if the block ends inside quotes."""
    lines, width, line, rows, numbers = (
        io.StringIO(block, newline="").readlines(),
        len(start.header),
        first,
        [],
        [],
    )
    reader = csv.reader(
        chain(lines, iter(file.readline, "")),
        delimiter=start.separator,
        quoting=csv.QUOTE_MINIMAL if start.is_quoted else csv.QUOTE_NONE,
        skipinitialspace=True,
        strict=True,
    )
    try:
        while reader.line_num < len(lines):
            row = next(reader)
            if "".join(row[width:]).strip() and not (start.has_comments and row[0].startswith("#")):
                problems[line] = f"{len(row)} cells for {width} columns: is a quote missing?"
            else:
                rows.append(row[:width] + [""] * (width - len(row)))
                numbers.append(line)
            line = first + reader.line_num
    except csv.Error as error:
        raise UserError(f"line {line} is not valid CSV, so check its quotes: {error}") from None
    return pl.DataFrame(rows, _schema(start), orient="row").with_columns(
        number=pl.Series(numbers, dtype=pl.UInt32)
    ), line


def _schema(start: _Start) -> dict[str, type[pl.String]]:
    return {str(position): pl.String for position in range(len(start.header))}


def _without_filler(rows: pl.DataFrame, start: _Start) -> pl.DataFrame:
    """Blank rows, comments, and the header again where files were joined."""
    first = rows["0"].fill_null("").str.strip_chars("\ufeff \t")
    is_comment = first.str.starts_with("#") & start.has_comments
    is_suspect = first.is_in(["", start.header[0].strip()])
    if not (is_suspect.any() or is_comment.any()):
        return rows
    text = pl.concat_str(pl.exclude("number"), ignore_nulls=True).str.replace_all("[\\s\ufeff]", "")
    is_filler = text.is_in(["", "".join("".join(start.header).split())])
    filler = rows.filter(is_suspect).filter(is_filler)["number"]
    return rows.filter(~is_comment & ~rows["number"].is_in(filler.to_list()))


def _without_units_and_totals(rows: pl.DataFrame) -> pl.DataFrame:
    """A report has these at either end. Totals leave some cell blank, unlike a row of a reader "total"."""

    def is_no_data(row: tuple[str | None, ...]) -> bool:
        texts = [(cell or "").strip() for cell in row]
        words = [text for text in texts if not _FIGURE.fullmatch(text)]
        is_total = len(words) == 1 and _TOTAL.fullmatch(words[0]) and "" in texts
        return bool(is_total) or all(map(_UNIT.fullmatch, texts))

    ends = pl.concat([rows.head(2), rows.tail(2)])
    found = [n for n, row in zip(ends["number"], ends.drop("number").rows(), strict=True) if is_no_data(row)]
    return rows.filter(~pl.col("number").is_in(found)) if found else rows


def _column(rows: pl.DataFrame, header: list[str], lists: dict[str, list[int]], name: str) -> pl.Series:
    if name in lists:
        items = pl.concat_list(pl.lit(None, pl.String) if at < 0 else str(at) for at in lists[name])
        return pl.Series(
            list(map(to_text, rows.with_columns(items=items)["items"].to_list())), dtype=pl.String
        )
    return rows[str(header.index(name))].fill_null("").str.strip_chars_start(" ")


def _spread_lists(header: list[str]) -> dict[str, list[int]]:
    """The position of each item of such a list. It is -1 for a field that an item lacks."""
    found: dict[str, dict[str, dict[int, int]]] = defaultdict(lambda: defaultdict(dict))
    for position, name in enumerate(header):
        name = unicodedata.normalize("NFKC", name).strip()
        if item := _LIST_ITEM[0].fullmatch(name) or _LIST_ITEM[1].fullmatch(name):
            found[item["list"]][item["field"]][int(item["index"])] = position
    lists: dict[str, list[int]] = {}
    for name, fields in found.items():
        indexes = sorted({index for positions in fields.values() for index in positions})
        lists |= {f"{name}.{field}": [own.get(n, -1) for n in indexes] for field, own in fields.items()}
    return lists


def _find_start(lines: list[str], hints: HeaderHints) -> _Start:
    """The header is the line with the most known names, or else the first of the widest."""
    readings = []
    for number, line in enumerate(lines, 1):
        if line.startswith(_W3C_HEADER):
            separator = "\t" if "\t" in lines[-1] else " "
            return _Start(number, separator, line.split()[1:], is_quoted=False, has_comments=True)
        for separator in ",;\t|":
            row = next(csv.reader([line[:1_000_000]], delimiter=separator, skipinitialspace=True), [])
            is_raw = separator == "\t" and not line.startswith('"')
            shape = shapes.of_line(line if is_raw else "\t".join(cell.replace("\t", " ") for cell in row))
            if shape and shape.fields:
                header = [shape.fields.get(at, "") for at in range(len(line.split("\t") if is_raw else row))]
                return _Start(number - 1, separator, header, is_quoted=not is_raw, shape=shape)
            # RecBole writes its text as it is.
            readings.append(_Start(number, separator, row, is_quoted=":token\t" not in line))

    def known(start: _Start) -> int:
        names = sum(roles.inner_key(name) in hints.keys for name in start.header)
        return 0 if not names or any(map(timestamps.is_time, start.header)) else names

    best = max(readings, key=lambda start: (known(start), len(start.header)))
    width = len(best.header)
    is_numbered = best.header in ([str(n + first) for n in range(width)] for first in (0, 1))
    if known(best) or is_numbered or not (hints.may_lack_numbers or _is_data(best.header)):
        return best
    own = (start for start in readings if start.separator == best.separator and len(start.header) > 1)
    first = next((start for start in own if any(map(timestamps.is_time, start.header))), best)
    return _Start(min(first.skipped, best.skipped) - 1, best.separator, [str(n + 1) for n in range(width)])


def _is_data(row: list[str]) -> bool:
    return any(cell.strip().isdigit() or timestamps.is_time(cell) for cell in row)
