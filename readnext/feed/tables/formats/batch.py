"""Some rows of a table, whatever its file's format."""

from collections.abc import Callable, Iterator, Sequence
from itertools import chain
from typing import IO, Any

import msgspec
import polars as pl
from msgspec import Struct

from readnext.feed.tables.shapes import Shape


class Batch(Struct):
    header: Sequence[str]
    """A nested field is `user.id`. Without a header, the names are positions from 1."""
    column: Callable[[str], pl.Series]
    """Its cells as text, with "" for none and JSON for a list. Only a column that is asked for is made."""
    numbers: Sequence[int]
    unit: str = "line"
    """What the numbers count."""
    problems: dict[int, str] = {}
    """What is wrong with the rows that it lacks, by number."""
    shape: Shape | None = None
    """If it was told by something other than the header."""
    positions: Sequence[str] = ()
    """The columns in the file's order, if the header has them otherwise."""
    costly: Sequence[str] = ()
    """Columns of floats, lists or records, which are slow to make into text and not worth searching."""


class HeaderHints(Struct):
    """What tells a header from the notes above it, and from data."""

    keys: frozenset[str]
    may_lack_numbers: bool
    """Whether a first row of nothing but unknown words is data."""


def lines_of(file: IO[str]) -> Iterator[str]:
    file.seek(0)
    return chain([file.readline().removeprefix("\ufeff")], file)


def to_text(value: Any) -> str:
    if type(value) is str:
        return value
    if isinstance(value, list | dict):
        return msgspec.json.encode(value).decode()
    if isinstance(value, bytes):
        return value.decode(errors="backslashreplace")
    return "" if value is None else str(value)
