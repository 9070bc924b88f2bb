"""The options that say how to read a publisher's tables."""

from pathlib import Path

from msgspec import Struct


class Layout(Struct, kw_only=True, forbid_unknown_fields=True):
    articles: Path | None = None
    """A second table, of articles."""
    columns: dict[str, str] = {}
    """Column names or positions by role, where they are not the usual ones."""
    article_columns: dict[str, str] = {}
    where: list[str] = []
    """Conditions that every view must meet, such as `hostname=news.example`."""
    publisher: str = "1"
    """The id for views that name none."""
    timezone: str | None = None
    """Of times that name none; UTC if not given."""
    time_format: str | None = None
    encoding: str = "utf-8"
