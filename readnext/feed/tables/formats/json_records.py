"""JSON Lines and JSON arrays. A key's values may differ in type, as they do in real exports."""

import ast
import json
import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import cache
from itertools import islice
from typing import IO, Any

import msgspec
import polars as pl
from msgspec import structs

from readnext.feed.tables import roles
from readnext.feed.tables.formats.batch import Batch, lines_of, to_text

_BATCH_CHARACTERS = 8_000_000
_BATCH_RECORDS = 30_000
_SEARCHED = 500  # records of a batch, for nested keys
_PARAMETERS = ("event_params", "properties", "event_properties", "context")
_NESTED = (*_PARAMETERS, "device", "geo")
_ENVELOPES = ("data", "results", "rows", "records", "hits")  # of an API's reply
_FILLED = re.compile(r"\S")
_MAX_DEPTH = 4
_MAX_COLUMNS = 5000  # or else the keys are data

_Record = dict[str, Any]
_Path = tuple[str, ...]

_decode_record = msgspec.json.Decoder(_Record).decode


def read(file: IO[str]) -> Iterator[Batch]:
    for batch in _batches(file):
        yield with_nested_cells(batch) if hides_article(batch.header) else batch


def hides_article(header: Sequence[str]) -> bool:
    """Whether these are events whose page can only be inside a cell. Opening each cell is slow."""
    keys = set(map(roles.inner_key, header))
    has_event, has_article = (
        not keys.isdisjoint(map(roles.key, roles.VIEWS.usual_names[role].split()))
        for role in ("event", "article")
    )
    closed = {*header} - {name.partition(".")[0] for name in header if "." in name}
    return has_event and not has_article and any(name.lower() in _PARAMETERS for name in closed)


def _document(file: IO[str]) -> list[_Record] | None:
    """The records of a file that is not JSON Lines."""
    first, *more = islice(filter(None, map(str.strip, lines_of(file))), 2)
    if first.startswith("["):
        return msgspec.json.decode("".join(lines_of(file)), type=list[_Record])
    if first != "{":
        with suppress(msgspec.DecodeError):
            return None if more else _enclosed(_decode_record(first))
        return None
    # Indented objects, which may follow one another as jq writes them.
    text, records, end, decoder = "".join(lines_of(file)), [], 0, json.JSONDecoder()
    while start := _FILLED.search(text, end):
        end = decoder.raw_decode(text, start.start())[1]
        record = _decode_record(text[start.start() : end])
        records += _enclosed(record) or [record]
    return records


def _enclosed(document: _Record) -> list[_Record] | None:
    """The records in an API's reply, or in the columns by index that pandas writes."""
    for inner in map(document.get, _ENVELOPES):
        if type(inner) is list and inner and all(type(each) is dict for each in inner):
            return inner
        if type(inner) is dict and "hits" in inner:
            return _enclosed(inner)
    columns = list(document.values())
    if columns and all(type(each) is dict and each and all(map(str.isdecimal, each)) for each in columns):
        return [{name: column.get(index) for name, column in document.items()} for index in columns[0]]
    return None


def _batches(file: IO[str]) -> Iterator[Batch]:
    paths: dict[str, _Path] = {}
    if (records := _document(file)) is not None:
        for start in range(0, len(records), _BATCH_RECORDS):
            some = records[start : start + _BATCH_RECORDS]
            yield _batch(some, range(start + 1, start + len(some) + 1), "record", {}, paths)
        return
    records, numbers, size = [], [], 0
    problems: dict[int, str] = {}
    for number, line in enumerate(lines_of(file), 1):
        try:
            records.append(_decode_record(line))
            numbers.append(number)
        except msgspec.DecodeError as error:
            if line.strip():
                problems[number] = f"expected one JSON object, not {line.strip()[:40]!r}: {error}"
        if (size := size + len(line)) > _BATCH_CHARACTERS:
            yield _batch(records, numbers, "line", problems, paths)
            records, numbers, size, problems = [], [], 0, {}
    yield _batch(records, numbers, "line", problems, paths)


def with_nested_cells(batch: Batch) -> Batch:
    """A warehouse saves a nested column to CSV as JSON text, at times under its own name once more."""
    names = [
        name
        for name in batch.header
        if name.lower() in _NESTED and batch.column(name).str.contains(r"^[\[{]").any()
    ]
    if not names:
        return batch
    records: list[_Record] = [{} for _ in batch.numbers]
    decode = _decode_any if hides_article(batch.header) else msgspec.json.decode
    for name in names:
        for record, cell in zip(records, batch.column(name).to_list(), strict=True):
            with suppress(msgspec.DecodeError):
                value = decode(cell)
                record[name] = value[name] if type(value) is dict and value.keys() == {name} else value
    nested = _batch(records, batch.numbers, batch.unit, {}, {})
    added = [name for name in nested.header if name not in batch.header]
    return structs.replace(
        batch,
        header=[*batch.header, *added],
        column=lambda name: (nested if name in added else batch).column(name),
    )


def _decode_any(cell: str) -> Any:
    """pandas saves a record as Python shows it, and a list of them without commas."""
    if cell.startswith(("{'", "[{'")):
        with suppress(ValueError, SyntaxError, TypeError, MemoryError, RecursionError):
            cell = json.dumps(ast.literal_eval(cell.replace("}\n {", "}, {")))
    return msgspec.json.decode(cell)


def _batch(
    records: list[_Record],
    numbers: Sequence[int],
    unit: str,
    problems: dict[int, str],
    paths: dict[str, _Path],
) -> Batch:
    """Any record may bring a new key, so `paths` grows from batch to batch."""
    stride, known = len(records) // _SEARCHED + 1, paths.keys()
    for at, record in enumerate(records):
        if (at % stride == 0 or not record.keys() <= known) and len(paths) < _MAX_COLUMNS:
            for path in _paths(record):
                paths.setdefault(".".join(path), path)
    by_path: dict[_Path, list[Any]] = {}
    return Batch(
        list(paths),
        cache(lambda name: _column(records, paths[name], by_path)),
        numbers,
        unit,
        problems,
    )


def _paths(value: Any, path: _Path = ()) -> Iterator[_Path]:
    if len(path) == _MAX_DEPTH or path[-1:] == ("keywords",):  # keywords are data, not columns
        return
    if type(value := _unwrapped(value)) is dict:
        for key, inner in value.items():
            yield (*path, key)
            if type(inner) in (dict, list):
                yield from _paths(inner, (*path, key))
    elif type(value) is list:
        yield from ((*path, key) for item in value if type(item) is dict for key in item)


def _column(records: list[_Record], path: _Path, by_path: dict[_Path, list[Any]]) -> pl.Series:
    values: list[Any] = records
    for depth, key in enumerate(path, 1):
        if path[:depth] not in by_path:
            fields = (value.get(key) if type(value) is dict else _of_each(value, key) for value in values)
            by_path[path[:depth]] = [each if type(each) is str else _unwrapped(each) for each in fields]
        values = by_path[path[:depth]]
    return pl.Series(list(map(to_text, values)), dtype=pl.String)


def _of_each(items: Any, key: str) -> list[Any] | None:
    return [item.get(key) for item in items if type(item) is dict] if type(items) is list else None


def _unwrapped(value: Any) -> Any:
    """BigQuery writes a map as a list of keys and values, and a value under the name of its type."""
    if type(value) is list and value and type(value[0]) is dict and value[0].keys() == {"key", "value"}:
        return {str(pair.get("key")): pair.get("value") for pair in value if type(pair) is dict}
    if type(value) is dict and ("string_value" in value or "int_value" in value or "double_value" in value):
        return next((each for each in value.values() if each is not None), None)
    return value
