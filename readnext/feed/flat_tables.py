"""Messages as the flat tables of an export, and back. A table's columns are its messages' fields."""

import heapq
import typing
from collections.abc import Iterator, Sequence
from functools import cache
from itertools import zip_longest
from operator import itemgetter
from pathlib import Path
from typing import Any

import msgspec
import polars as pl
from msgspec import inspect, structs

from readnext.errors import UserError
from readnext.feed import vectors
from readnext.feed.files import OnProgress
from readnext.feed.messages import (
    AnyMessage,
    Article,
    Click,
    Message,
    OtherEvent,
    Reply,
    Request,
    View,
)

Row = dict[str, Any]

STATE_FILE = "export.json"
_KINDS: dict[type[Message], str] = {kind: kind.__name__.lower() for kind in typing.get_args(AnyMessage)}
_TABLE_OF: dict[type[Message], str] = {View: "views", Reply: "replies", Click: "clicks", Article: "articles"}
TABLES = {table: {_KINDS[kind]: kind} for kind, table in _TABLE_OF.items()}
"""The messages in each, by what its `kind` column calls them."""
TABLES["views"]["request"] = Request  # if it opens a page
TABLES["events"] = {name: kind for kind, name in _KINDS.items() if kind not in _TABLE_OF}

# Addresses stay in the archive, even as pseudonyms. The others mean nothing outside a running system.
_WITHHELD = frozenset(("sender", "phase_sender", "timed", "received", "is_direct", "cursor"))
_RENAMED: dict[type[Message], dict[str, str]] = {
    Article: {"id": "article"},
    OtherEvent: {"kind": "name"},
    Reply: {"request": "reply", "articles": "recommended", "teams": "team"},
}
_TIMES = "time", "created_at", "updated_at", "expires_at"
_TIME = pl.Datetime("ms", "UTC")
_YEARS_1_TO_9999 = -62_135_596_800_000, 253_402_300_799_999
_ISO = "%Y-%m-%dT%H:%M:%S%.3fZ"
_LIST = pl.List(pl.String)
_TYPES: dict[type[inspect.Type], Any] = {
    inspect.BoolType: pl.Boolean,
    inspect.IntType: pl.Int64,
    inspect.FloatType: pl.Float64,
    inspect.VarTupleType: _LIST,
}
_CHUNK = 10_000


@cache
def _columns(kind: type[Message]) -> dict[str, str]:
    """By field."""
    renamed = _RENAMED.get(kind, {})
    return {field: renamed.get(field, field) for field in kind.__struct_fields__ if field not in _WITHHELD}


@cache
def _schema(table: str) -> dict[str, Any]:
    """Times are integers here, and a dictionary or vector is its JSON."""
    schema: dict[str, Any] = {"time": pl.Int64, "publisher": pl.String}
    schema |= {"kind": pl.String} if len(TABLES[table]) > 1 else {}
    for kind in TABLES[table].values():
        hints = typing.get_type_hints(kind)
        for field, column in _columns(kind).items():
            about = inspect.type_info(hints[field])
            schema[column] = _TYPES.get(type(getattr(about, "types", [about])[0]), pl.String)
    if table == "replies":
        del schema["keywords"]  # which a reply never has
        schema |= {"slot": pl.Int64, "recommended": pl.String, "filled_by": pl.String, "explored": pl.Float64}
        schema["team"] = pl.String
    return schema | {"sequence": pl.Int64}


def rows_of(message: AnyMessage, sequence: int) -> tuple[str, list[Row]]:
    """Its table and rows. A reply has a row for each slot, and one even if it is empty."""
    row: Row = {"kind": _KINDS[type(message)], "sequence": sequence}
    for field, column in _columns(type(message)).items():
        value = getattr(message, field)
        if type(value) is dict:
            value = msgspec.json.encode(value).decode() if value else None
        elif field == "vector":
            value = msgspec.json.encode(numbers).decode() if (numbers := vectors.unpack(value)) else None
        row[column] = None if value == "" else value
    if isinstance(message, Reply):
        explored = {at + 1: probability for at, probability in message.explored}
        row["team"], columns = None, zip_longest(message.articles, message.filled_by, message.teams)
        slots = [
            row
            | {"slot": slot, "recommended": article, "filled_by": name, "explored": explored.get(slot)}
            | {"team": team or None}
            for slot, (article, name, team) in enumerate(columns, 1)
        ]
        return "replies", slots or [row | {"recommended": None, "filled_by": None, "explored": None}]
    if isinstance(message, Request) and message.opens_page:
        return "views", [row]
    return _TABLE_OF.get(type(message), "events"), [row]


def to_frame(table: str, rows: Sequence[Row]) -> pl.DataFrame:
    def column(name: str, kind: Any) -> pl.Series:
        values = [row.get(name) for row in rows]
        if kind == _LIST:  # polars builds lists from JSON many times faster than from tuples
            return pl.Series(name, map(_to_json, values), pl.String).str.json_decode(_LIST)
        series = pl.Series(name, values, kind)
        return series.clip(*_YEARS_1_TO_9999).cast(_TIME) if name in _TIMES else series

    return pl.DataFrame([column(name, kind) for name, kind in _schema(table).items()])


def as_text(frame: pl.DataFrame, format: str) -> pl.DataFrame:
    """For CSV or JSON Lines: times in ISO 8601, and in CSV lists as JSON."""
    lists = [name for name, kind in frame.schema.items() if kind == _LIST and format == "csv"]
    return frame.with_columns(
        pl.col(pl.Datetime).dt.strftime(_ISO),
        *(pl.Series(name, map(_to_json, frame[name].to_list()), pl.String) for name in lists),
    )


def _to_json(items: Sequence[str] | None) -> str | None:
    return None if items is None else msgspec.json.encode(items).decode()


def is_export(paths: Sequence[Path]) -> bool:
    return len(paths) == 1 and (paths[0] / STATE_FILE).is_file() and (paths[0] / "views").is_dir()


def read(folder: Path, on_progress: OnProgress) -> Iterator[Message]:
    """The messages that an export was written from, but for our replies, in time order."""
    frames = {table: _read_table(folder / table) for table in TABLES if table != "replies"}
    total = sum(map(len, frames.values()))
    merged = heapq.merge(*(_messages(*each) for each in frames.items()), key=itemgetter(0))
    for done, (_, message) in enumerate(merged):
        if done % _CHUNK == 0:
            on_progress(done / total)
        yield message


def _read_table(folder: Path) -> pl.DataFrame:
    parts = [to_frame(folder.name, [])]
    for file in sorted(folder.glob("[0-9]*")):
        try:
            parts.append(_read_part(file, _schema(folder.name)))
        except pl.exceptions.PolarsError as error:
            raise UserError(f"{file} is damaged: {error!s:.200}") from None
    # An older version wrote fewer columns.
    table = pl.concat(parts, how="diagonal")
    return table.with_columns(pl.col(pl.Datetime).dt.epoch("ms")).sort("time", "sequence")


def _read_part(file: Path, schema: dict[str, Any]) -> pl.DataFrame:
    if file.suffix == ".parquet":
        return pl.read_parquet(file, glob=False)
    times = {name: pl.String for name in _TIMES if name in schema}
    if file.suffix == ".jsonl":
        part = pl.read_ndjson(file.read_bytes(), schema=schema | times)
    else:
        part = pl.read_csv(file, infer_schema=False, glob=False)
        part = part.with_columns(pl.all().str.replace(r"^'([=+\-@])", "$1"))  # as it was for a spreadsheet
        part = part.select(_from_csv(name, (schema | times)[name]) for name in part.columns if name in schema)
    return part.with_columns(pl.col(*times).str.to_datetime(_ISO, time_unit="ms", time_zone="UTC"))


def _from_csv(name: str, kind: Any) -> pl.Expr:
    if kind == _LIST:
        return pl.col(name).str.json_decode(_LIST)
    return pl.col(name) == "true" if kind == pl.Boolean else pl.col(name).cast(kind)


def _messages(table: str, frame: pl.DataFrame) -> Iterator[tuple[tuple[int, int], Message]]:
    kinds = TABLES[table]
    dictionaries = {
        field.name
        for kind in kinds.values()
        for field in structs.fields(kind)
        if typing.get_origin(field.type) is dict
    }
    for row in frame.iter_rows(named=True, buffer_size=_CHUNK):
        try:
            kind = kinds[row["kind"]] if "kind" in row else next(iter(kinds.values()))
            fields = {
                field: msgspec.json.decode(value) if field in dictionaries else _frozen(value)
                for field, column in _columns(kind).items()
                if (value := row[column]) is not None
            }
            if "vector" in fields:
                fields["vector"] = vectors.pack_scaled(msgspec.json.decode(row["vector"], type=list[float]))
        except (KeyError, OverflowError, msgspec.DecodeError) as error:
            raise UserError(f"row {row['sequence']} of the export's {table} is damaged: {error}") from None
        if "publisher" in fields:
            yield (row["time"], row["sequence"]), kind(**fields)


def _frozen(value: Any) -> Any:
    return tuple(value) if type(value) is list else value
