"""Python's values as an evaluation's configuration: frames for files, and objects for names."""

import os
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from datetime import date, timedelta
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, Protocol, TypedDict
from uuid import UUID

import msgspec
import polars as pl
from msgspec import structs

from readnext.durations import Duration
from readnext.errors import UserError, unknown
from readnext.evaluation.config import EvaluationConfig
from readnext.recommenders import registry
from readnext.recommenders.base import Recommender


class PandasFrame(Protocol):
    """Described here, since pandas is no dependency."""

    def reset_index(self) -> Any: ...


File = str | os.PathLike[str]
Table = File | pl.DataFrame | pl.LazyFrame | PandasFrame
Data = Table | Sequence[Table]
AnyRecommender = str | Recommender | type[Recommender]
Time = str | date


class Options(TypedDict, total=False):
    """Those of `readnext evaluate`."""

    articles: Table
    columns: Mapping[str, str]
    article_columns: Mapping[str, str]
    where: Sequence[str]
    publisher: str
    timezone: str
    time_format: str
    encoding: str
    skip_bad_lines: bool
    language: str
    max_age: str | timedelta
    publish_every: str | timedelta
    score: Sequence[File]
    score_from: Time
    score_until: Time
    ctr_window: str | timedelta
    sample: float
    anonymous: float


@contextmanager
def configured(data: Data, options: Mapping[str, Any]) -> Iterator[EvaluationConfig]:
    """A frame is written to a temporary file, so that it is read by the same rules as any table."""
    for key in options.keys() - {*EvaluationConfig.__struct_fields__} | options.keys() & {"recommenders"}:
        raise unknown("option", key, Options.__annotations__)
    with TemporaryDirectory(prefix="readnext-") as folder:
        fields = {key: plain(value) for key, value in options.items() if value is not None}
        tables = data if isinstance(data, list | tuple) else [data]
        fields["data"] = [_path(table, Path(folder, f"frame {n}")) for n, table in enumerate(tables, 1)]
        if "articles" in fields:
            fields["articles"] = _path(fields["articles"], Path(folder, "frame of articles"))
        for key in "where", "score":
            if isinstance(fields.get(key), str | os.PathLike):
                fields[key] = [fields[key]]
        try:
            config = msgspec.convert(fields, EvaluationConfig, dec_hook=_convert)
        except msgspec.ValidationError as error:
            raise UserError(str(error)) from None
        try:
            yield config
        except UserError as error:
            raise UserError(str(error).replace(folder + os.sep, "")) from error.__cause__


def plain(value: Any) -> Any:
    """As the command line would spell it."""
    if isinstance(value, timedelta):
        return f"{value / timedelta(milliseconds=1):.0f}ms"
    if isinstance(value, date):
        return value.isoformat()
    return value.item() if type(value).__module__ == "numpy" and value.shape == () else value


def to_object(given: AnyRecommender) -> Recommender:
    """With its settings checked, and those given as text read."""
    if isinstance(given, str):
        registry.import_class(given)
        return registry.create(given, prepare=False)
    if isinstance(given, type) and issubclass(given, Recommender):
        return registry.configure(given, {}, given.__name__)
    if not isinstance(given, Recommender):
        raise UserError(f"a recommender is a name or a Recommender, not {given!r:.60}")
    settings = {key: plain(value) for key, value in structs.asdict(given).items()}
    return registry.configure(type(given), settings, type(given).__name__)


def named(recommenders: Sequence[AnyRecommender]) -> tuple[list[str], dict[str, Recommender]]:
    """A name for each, and the objects by name."""
    names, objects = list[str](), dict[str, Recommender]()
    for given in recommenders:
        if isinstance(given, str):
            names.append(given)
            continue
        name = registry.spec_of(recommender := to_object(given))
        if type(objects.get(name, recommender)) is not type(recommender):  # as when a cell is run again
            name = f"{name} #{len(names) + 1}"
        names.append(name)
        objects[name] = recommender
    return names, objects


def _convert(kind: type, value: Any) -> Any:
    return Path(value) if kind is Path else Duration.parse(value)


def _path(table: Any, spare: Path) -> Path:
    if isinstance(table, str | os.PathLike):
        return Path(table).expanduser()
    if hasattr(table, "reset_index"):
        table = _from_pandas(table)
    if not isinstance(table, pl.DataFrame | pl.LazyFrame):
        raise UserError(f"data is a path, or a polars or pandas frame, not {table!r:.60}")
    table.lazy().sink_parquet(spare)
    return spare


def _from_pandas(frame: Any) -> pl.DataFrame:
    """`polars.from_pandas` would need pyarrow."""
    if any(name is not None and name not in frame.columns for name in frame.index.names):
        frame = frame.reset_index()

    def series(name: object, column: Any) -> pl.Series:
        if type(column.dtype).__module__.startswith("numpy") and column.dtype.kind in "iufb":
            return pl.Series(str(name), column.to_numpy(), nan_to_null=True)
        cells = column.astype(object).where(column.notna(), None)
        values = [cell.tolist() if hasattr(cell, "tolist") else cell for cell in cells]
        return pl.Series(str(name), [str(v) if isinstance(v, UUID) else v for v in values], strict=False)

    return pl.DataFrame([series(*each) for each in frame.items()])
