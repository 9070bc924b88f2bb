"""Parquet files, as a warehouse writes them."""

import math
from collections.abc import Iterator
from functools import cache, partial
from pathlib import Path

import polars as pl

from readnext.errors import UserError
from readnext.feed.files import OnProgress, decompressing
from readnext.feed.tables.formats import json_records
from readnext.feed.tables.formats.batch import Batch, to_text

_BATCH_ROWS = 200_000
_BATCH_LISTS = 10_000  # rows that may each hold a reader's whole history
_EXACT_IN_FLOAT32 = 2**24


def read(path: Path, on_progress: OnProgress) -> Iterator[Batch]:
    source: Path | bytes = path
    if path.suffix == ".gz":
        with decompressing(path) as content:
            source = content.read()
    try:
        file = pl.scan_parquet(source, glob=False, hive_partitioning=source is path)
        schema, length = file.collect_schema(), file.select(pl.len()).collect().item()
        columns: dict[str, pl.Expr] = {}
        for position, (name, kind) in enumerate(schema.items()):
            columns |= _columns(name, pl.nth(position), kind, file.head(_BATCH_LISTS))
    except pl.exceptions.PolarsError as error:
        raise UserError(f"it is damaged: {error}") from None
    has_histories = any(isinstance(kind, pl.List) and kind.inner.is_temporal() for kind in schema.values())
    has_json = json_records.hides_article(list(columns))
    step = _BATCH_LISTS if has_histories or has_json else _BATCH_ROWS
    costly = [
        name
        for name in columns
        if (top := schema.get(name.partition(".")[0])) and (top.is_float() or top.is_nested())
    ]
    for start in range(0, length, step):
        column = cache(partial(_collect, file.slice(start, step), columns))
        numbers = range(start + 1, min(start + step, length) + 1)
        batch = Batch(list(columns), column, numbers, "row", positions=list(schema), costly=costly)
        yield json_records.with_nested_cells(batch) if has_json else batch
        on_progress(numbers[-1] / length)


def _columns(name: str, column: pl.Expr, kind: object, sample: pl.LazyFrame) -> dict[str, pl.Expr]:
    """A column and those nested in it, named as in JSON."""
    columns = {name: column}
    if name == "keywords":
        return columns
    if isinstance(kind, pl.Struct):
        for field in kind.fields:
            columns |= _columns(f"{name}.{field.name}", column.struct[field.name], field.dtype, sample)
    elif isinstance(kind, pl.List) and isinstance(kind.inner, pl.Struct):
        fields, item = kind.inner.to_schema(), pl.element().struct
        if fields.keys() != {"key", "value"}:
            return columns | {f"{name}.{field}": column.list.eval(item[field]) for field in fields}
        keys = sample.select(column.list.eval(item["key"])).collect().to_series().to_list()
        for key in dict.fromkeys(key for row in keys for key in row or ()):
            value = column.list.eval(item["value"].filter(item["key"] == key)).list.first()
            if isinstance(typed := fields["value"], pl.Struct):
                value = pl.coalesce(value.struct[field.name].cast(pl.String) for field in typed.fields)
            columns[f"{name}.{key}"] = value
    return columns


def _collect(rows: pl.LazyFrame, columns: dict[str, pl.Expr], name: str) -> pl.Series:
    try:
        values = rows.select(columns[name]).collect().to_series()
    except pl.exceptions.PolarsError as error:
        raise UserError(f"it is damaged: {error}") from None
    if values.dtype == pl.Float32 and values.is_between(_EXACT_IN_FLOAT32, math.inf).any():
        raise UserError(f"the {name} column was rounded to 32-bit floats: export it as integers")
    if values.dtype.is_nested() or values.dtype.is_float() or values.dtype in (pl.Binary, pl.Duration):
        return pl.Series(list(map(to_text, values.to_list())), dtype=pl.String)
    return values.cast(pl.String).fill_null("")
