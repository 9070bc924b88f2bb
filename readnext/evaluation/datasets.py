"""A TOML file of data sets to compare recommenders on, each a table of `EvaluationConfig` fields."""

import tomllib
from datetime import date
from pathlib import Path
from typing import Any

import msgspec

from readnext.durations import Duration
from readnext.errors import UserError, unknown
from readnext.evaluation.config import ALL, EvaluationConfig


def read(path: Path, overrides: dict[str, Any]) -> dict[str, EvaluationConfig]:
    """Paths count from the file's folder."""

    def convert(kind: type, value: Any) -> Any:
        return path.parent / value if kind is Path else Duration.parse(value)

    try:
        tables = msgspec.convert(tomllib.loads(path.read_text("utf-8-sig")), dict[str, dict[str, Any]])
        configs = {
            name: msgspec.convert(_fields(table) | overrides, EvaluationConfig, dec_hook=convert)
            for name, table in tables.items()
        }
    except (tomllib.TOMLDecodeError, UnicodeError, msgspec.ValidationError, UserError) as error:
        raise UserError(f"{path}: {error}") from None
    if not configs:
        raise UserError(f"{path} names no data set")
    return configs


def _fields(table: dict[str, Any]) -> dict[str, Any]:
    fields: dict[str, Any] = {"recommenders": [ALL]}
    for key, value in table.items():
        if (key := key.replace("-", "_")) not in EvaluationConfig.__struct_fields__:
            raise unknown("setting", key, EvaluationConfig.__struct_fields__)
        if key in ("data", "recommenders", "score") and isinstance(value, str):
            value = [value]
        fields[key] = value.isoformat() if isinstance(value, date) else value
    return fields
