"""Leaves out the rows that are no page views, and those that fail a user's `--where`."""

import re
from collections.abc import Callable, Iterator
from typing import NamedTuple

import polars as pl

from readnext.errors import UserError
from readnext.feed.tables import cells
from readnext.feed.tables.cleaning import categories
from readnext.feed.tables.columns import Columns

_CONDITION = re.compile(r"\s*([^=~]+?)\s*(!?)([=~])\s*(.*)", re.DOTALL)
_ASSET = (
    r"(?i)^(?:[A-Z]+ )?(?:https?://[^/]+)?(?:/(?:wp-json|wp-admin|api|_next|cdn-cgi|\.well-known)/|/wp-\w+\.php"
    r"|(?:(?:/[^?# ]*)?/(?:feed|rss)/?|/[^?# ]*\.(?:css|m?js|map|json|xml|rss|atom|txt|webmanifest|ico|png|"
    r"jpe?g|gif|svg|webp|avif|bmp|woff2?|ttf|otf|eot|mp[34]|m4[as]|m3u8|webm|ogg|pdf|zip|gz))(?:[?# ]|$))"
)
# 304 is a page that the browser had kept, and 206 a part of a file.
_NO_PAGE = r"^\s*(?:[145]\d\d|30[^4]|20[4-6]|0+\b)"
# An analytics tag reports no status, so this is the only sign of a missing page.
_NOT_FOUND = r"(?i)^\s*(?:(?:error )?404(?: error)?|(?:404\W+)?(?:page )?not found)\s*(?:$|[|·\p{Pd}]\s)"


class Condition(NamedTuple):
    text: str
    column: str
    is_negated: bool
    is_pattern: bool
    value: str

    @classmethod
    def parse(cls, text: str) -> "Condition":
        if not (found := _CONDITION.fullmatch(text)):
            raise UserError(
                f"cannot read --where {text!r}: write NAME=A,B or NAME!=A, or NAME~REGEX or NAME!~REGEX"
            )
        condition = cls(text, found[1], bool(found[2]), found[3] == "~", found[4])
        try:
            condition.holds(pl.Series([""]))
        except pl.exceptions.PolarsError:
            raise UserError(f"--where {text!r} holds no valid regular expression") from None
        return condition

    def holds(self, column: pl.Series) -> pl.Series:
        if self.is_pattern:
            matches = column.str.contains(self.value)
        else:
            wanted = {_comparable(value) for value in (self.value, *self.value.split(","))}
            matches = _where(column, lambda cell: _comparable(cell) in wanted)
        return ~matches if self.is_negated else matches


def page_views(
    rows: pl.DataFrame, columns: Columns, tested: set[str], left_out: dict[str, int]
) -> pl.DataFrame:
    """A row is counted under the first reason that applies. A user has conditions on `tested`."""
    defaults = ("status", "user_agent", "is_crawler", "method")
    replaced = {role for role in defaults if columns.by_role.get(role) in tested}
    if columns.by_role.get("method") == columns.by_role["article"]:  # a request line, tested for its path
        replaced.discard("method")
    for reason, role, keeps in _rules(columns):
        if role in rows.columns and role not in replaced:
            rows = keep(rows, keeps(rows[role]), reason, left_out)
    return rows


def keep(rows: pl.DataFrame, is_kept: pl.Series, reason: str, left_out: dict[str, int]) -> pl.DataFrame:
    if is_kept.all():
        return rows
    left_out[reason] += len(rows) - int(is_kept.sum())
    return rows.filter(is_kept)


def _rules(columns: Columns) -> Iterator[tuple[str, str, Callable[[pl.Series], pl.Series]]]:
    if events := columns.page_views:
        yield "other events", "event", lambda cell: _where(cell, lambda name: cells.to_event(name) in events)
    yield "failed or redirected requests", "status", lambda cell: ~cell.str.contains(_NO_PAGE)
    yield "requests other than GET", "method", lambda cell: cell.str.contains(r"(?i)^\s*(?:GET\b|$)")
    yield "failed or redirected requests", "title", lambda cell: ~cell.str.contains(_NOT_FOUND)
    if "event" not in columns.by_role:  # a page view of /why-node.js is no script
        yield "assets", "article", lambda cell: ~cell.str.contains(_ASSET)
    yield "by crawlers", "is_crawler", lambda cell: ~cell.str.contains(r"(?i)^(?:1|1\.0|t|true|yes)\s*$")
    if "user_agent" in columns.by_role:
        from readnext.feed import crawlers  # compiling its patterns takes a while

        is_robot = crawlers.is_automated if "status" in columns.by_role else crawlers.is_crawler
        yield "by crawlers", "user_agent", lambda cell: ~_where(cell, is_robot)


def _where(column: pl.Series, test: Callable[[str], bool]) -> pl.Series:
    return categories.mapped(
        categories.encoded(column), lambda each: pl.Series(list(map(test, each)), dtype=pl.Boolean)
    )


def _comparable(cell: str) -> str:
    return "" if cells.is_missing(cell) else cell.strip().strip("'\"").casefold().removesuffix(".0")
