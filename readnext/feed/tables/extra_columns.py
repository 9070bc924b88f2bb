"""The columns of a table of articles that have no role, as the articles' properties."""

import re
from collections.abc import Sequence
from contextlib import suppress
from itertools import filterfalse, islice
from typing import Any

import msgspec

from readnext.errors import UserError
from readnext.feed.messages import Property
from readnext.feed.properties import MAX_PROPERTIES, Properties
from readnext.feed.tables import cells
from readnext.feed.tables.columns import Columns
from readnext.feed.tables.formats.batch import Batch

ROLE = "properties"
"""Unlike a role, it names several columns, between commas."""
PREFIX = "property "
"""Keeps their names apart from the roles' in a loaded table."""

_NUMBER = re.compile(r"-?(0|[1-9]\d{0,14})(\.\d{1,15})?")


def choose(batch: Batch, found: Columns, given: str | None, earlier: Sequence[str]) -> list[str]:
    """Those given, or else all that hold short, single values. There may be too many for an article."""
    if given is not None:
        names = [found.named(batch, name.strip()) for name in given.split(",") if name.strip()]
        if len(names) > MAX_PROPERTIES or not all(_is_valid({_name(name): 0}) for name in names):
            raise UserError(
                f"name at most {MAX_PROPERTIES} properties, of up to 50 characters without : or |"
            )
        return names
    spare = (name for name in batch.header if name not in found.by_role.values() and name not in earlier)
    return [*earlier, *(name for name in spare if _is_property(batch, name))]


def take(row: dict[str, Any]) -> dict[str, Property]:
    """Removes the properties from a loaded row."""
    given = {_name(key.removeprefix(PREFIX)): row.pop(key) for key in list(row) if key.startswith(PREFIX)}
    return {name: value for name, cell in given.items() if (value := _to_property(cell)) is not None}


def _name(column: str) -> str:
    """Without the prefix that nesting gives it, or RecBole's type."""
    return re.sub(r"^properties\.|:(token|float)(_seq)?$", "", column.strip())


def _to_property(cell: str) -> Property | None:
    """None for one that is missing, or too long."""
    if cells.is_missing(text := cell.strip()):
        return None
    if text.lower() in ("true", "false"):
        return text.lower() == "true"
    if _NUMBER.fullmatch(text):
        return int(float(text)) if float(text).is_integer() else float(text)
    text = cells.to_text(text)
    return text if text and _is_valid({"any": text}) else None


def _is_property(batch: Batch, column: str) -> bool:
    name = _name(column)
    if (
        name.isdecimal() or name.startswith("Unnamed") or not _is_valid({name: 0})
    ):  # it has no name of its own
        return False
    values = list(
        islice(filterfalse(cells.is_missing, batch.column(column).unique(maintain_order=True)), 200)
    )
    return 2 * sum(cell[0] not in "[{" and _to_property(cell) is not None for cell in values) > len(values)


def _is_valid(properties: dict[str, Property]) -> bool:
    with suppress(msgspec.ValidationError):
        return bool(msgspec.convert(properties, Properties))
    return False
