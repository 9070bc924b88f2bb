"""CSV, JSON Lines and Parquet files, gzipped or not, as numbered rows of text."""

import csv
import io
import math
from collections.abc import Callable, Iterator, Sequence
from itertools import chain, islice
from pathlib import Path
from typing import IO, Any

import msgspec

from readnext.errors import UserError
from readnext.feed.files import decompressing, first_bytes

FindColumns = Callable[[Sequence[str]], dict[str, int]]
"""From a header to the position of each role in it."""

Rows = Iterator[tuple[str, int, dict[str, str] | UserError]]
"""What the file calls a row, the row's number, and its cells by role or else what is wrong with it."""

_HEADER_WITHIN = 30  # lines, since exports put titles and notes above the table
_EXACT_IN_FLOAT32 = 2**24
csv.field_size_limit(10_000_000)  # a cell may hold a whole article

_decode_record = msgspec.json.Decoder(dict[str, Any]).decode


def read(path: Path, find: FindColumns, encoding: str = "utf-8") -> Rows:
    start = first_bytes(path)
    with decompressing(path) as content, io.TextIOWrapper(content, encoding, newline="") as file:
        try:
            if start.startswith(b"PAR1"):
                yield from _parquet(path, find)
            elif start.startswith(b"PK\x03\x04"):
                raise UserError("this is a workbook or a zip archive: save the table as CSV")
            elif not (first := next(filter(str.strip, _lines(file)), "").lstrip()):
                raise UserError("the file is empty")
            elif first.startswith(("{", "[")) or {".json", ".jsonl", ".ndjson"} & {*path.suffixes}:
                yield from _json(file, find, is_array=first.startswith("["))
            else:
                yield from _csv(file, find)
        except UnicodeError:
            raise UserError(
                f"{path} is not {encoding} text: name its encoding, as in --encoding cp1252"
            ) from None
        except (UserError, msgspec.DecodeError, csv.Error, RecursionError) as error:
            raise UserError(f"{path}: {error}") from None


def _lines(file: IO[str]) -> Iterator[str]:
    file.seek(0)
    return chain([file.readline().removeprefix("\ufeff")], file)


def _csv(file: IO[str], find: FindColumns) -> Rows:
    skipped, separator, header = _find_header(list(islice(_lines(file), _HEADER_WITHIN)), find)
    columns, width, line = find(header).items(), len(header), skipped
    reader = csv.reader(
        islice(_lines(file), skipped, None), delimiter=separator, skipinitialspace=True, strict=True
    )
    try:
        for cells in reader:
            first_line, line = line + 1, skipped + reader.line_num
            if len(cells) > width and "".join(cells[width:]).strip():
                problem = f"{len(cells)} cells for {width} columns: is a quote missing?"
                yield "line", first_line, UserError(problem)
            elif cells != header and "".join(cells).strip():
                cells += [""] * (width - len(cells))
                yield "line", first_line, {role: cells[position] for role, position in columns}
    except csv.Error as error:
        raise UserError(f"line {line + 1} is not valid CSV, so check its quotes: {error}") from None


def _find_header(lines: list[str], find: FindColumns) -> tuple[int, str, list[str]]:
    """The first line that names the columns needed, or else the first of the widest."""
    readings = []
    for number, line in enumerate(lines, 1):
        for separator in ",;\t|":
            header = next(csv.reader([line[:100_000]], delimiter=separator, skipinitialspace=True), [])
            readings.append((number, separator, header))
    for reading in readings:
        try:
            find(reading[2])
        except UserError:
            continue
        return reading
    return max(readings, key=lambda reading: len(reading[2]))


def _json(file: IO[str], find: FindColumns, is_array: bool) -> Rows:
    unit = "record" if is_array else "line"
    # Any record may leave a key out, so the header takes a pass of its own.
    keys: dict[str, Any] = {}
    for number, record in _records(file, is_array):
        if isinstance(record, dict):
            keys |= record
        elif not keys:
            yield unit, number, record
    header = list(keys)
    columns = [(role, header[position]) for role, position in find(header).items()]
    has_begun = False
    for number, record in _records(file, is_array):
        if isinstance(record, dict):
            has_begun = True
            yield unit, number, {role: _text(record.get(key)) for role, key in columns}
        elif has_begun:
            yield unit, number, record


def _records(file: IO[str], is_array: bool) -> Iterator[tuple[int, dict[str, Any] | UserError]]:
    if is_array:
        records = msgspec.json.decode("".join(_lines(file)), type=list[dict[str, Any]])
        yield from enumerate(map(_flat, records), 1)
        return
    for number, line in enumerate(_lines(file), 1):
        try:
            if line.strip():
                yield number, _flat(_decode_record(line))
        except msgspec.DecodeError as error:
            yield number, UserError(f"expected one JSON object, not {line.strip()[:40]!r}: {error}")


def _flat(record: dict[str, Any]) -> dict[str, Any]:
    """`{"user": {"id": 1}}` also offers the column `user.id`. Keywords are data, not columns."""
    nested = [(key, value) for key, value in record.items() if type(value) is dict and key != "keywords"]
    return record | {f"{key}.{name}": value for key, inner in nested for name, value in inner.items()}


def _parquet(path: Path, find: FindColumns) -> Rows:
    import polars as pl

    try:
        with decompressing(path) as content:
            source = content.read() if path.suffix == ".gz" else path
        file = pl.scan_parquet(source, glob=False, hive_partitioning=source is path)
        offered = {}
        for position, (name, kind) in enumerate(file.collect_schema().items()):
            offered[name] = column = pl.nth(position)
            if isinstance(kind, pl.Struct) and name != "keywords":  # as in JSON
                offered |= {f"{name}.{field.name}": column.struct[field.name] for field in kind.fields}
        header = list(offered)
        columns = {role: offered[header[position]] for role, position in find(header).items()}
        table = file.select(**columns).collect()
    except pl.exceptions.PolarsError as error:
        raise UserError(f"it is damaged: {error}") from None
    for series in table.select(pl.col(pl.Float32)):
        if series.is_between(_EXACT_IN_FLOAT32, math.inf).any():
            raise UserError(f"the {series.name} column was rounded to 32-bit floats: export it as integers")
    for number, values in enumerate(table.iter_rows(), 1):
        yield "row", number, dict(zip(columns, map(_text, values), strict=True))


def _text(value: Any) -> str:
    if isinstance(value, list | dict):
        return msgspec.json.encode(value).decode()
    if isinstance(value, bytes):
        return value.decode(errors="backslashreplace")
    return "" if value is None else str(value)
