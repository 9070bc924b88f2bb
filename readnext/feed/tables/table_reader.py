"""A publisher's own tables of views and articles, as the messages that its site would have sent."""

import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import cache, partial
from itertools import repeat
from pathlib import Path
from typing import Any

import numpy as np
from msgspec import Struct, structs

from readnext.errors import UserError
from readnext.feed.files import OnBadLine, OnProgress
from readnext.feed.messages import REMIND_AFTER, Article, Message, Request
from readnext.feed.tables import cells, columns, rows

_CONTEXT = ("reader", "article", "region", "device", "os", "referrer")
_FIELD_OF = {
    **{role: role for role in ("title", "text", "kicker", "url", "image", "author")},
    "published": "created_at",
    "expires": "expires_at",
}
_CLOCK_ONLY = re.compile(r"\d\d?:\d\d")
_SMALL_NUMBER = re.compile(r"\d{1,7}([.,]\d+)?")

Table = dict[str, list[Any]]
"""A list for each role. Equal cells share one value, so a row costs a pointer a column."""


class Layout(Struct, kw_only=True, forbid_unknown_fields=True):
    """How to read a publisher's tables."""

    articles: Path | None = None
    """A second table, of articles."""
    columns: dict[str, str] = {}
    """Column names by role, where they are not the usual ones."""
    article_columns: dict[str, str] = {}
    publisher: str = "1"
    """The id for views that name none."""
    timezone: str | None = None
    """Of times that name none; UTC if not given."""
    time_format: str | None = None
    encoding: str = "utf-8"


def read(
    files: Sequence[Path],
    layout: Layout,
    on_bad_line: OnBadLine,
    on_progress: OnProgress,
) -> Iterator[Message]:
    """Each view as the request that its page would make, and each article from when it could be known."""
    views = _load(files, columns.VIEWS, layout.columns, layout, on_bad_line)
    if not views:
        raise UserError(f"{files[0]} holds no views")
    updates = _ArticleUpdates(_listed_articles(views, layout, on_bad_line) if layout.articles else [])
    order = np.argsort(np.array(views["time"]), kind="stable")
    described = [role for role in _FIELD_OF if role in views]
    for start in range(0, len(order), 5000):
        on_progress(start / len(order))
        column = partial(_column, views, order[start : start + 5000].tolist())
        requests = map(
            Request,
            (publisher or layout.publisher for publisher in column("publisher")),
            column("time"),
            repeat(True),
            *map(column, _CONTEXT),
            repeat(None),
            (names or () for names in column("categories")),
            (weights or {} for weights in column("keywords")),
        )
        for request, *values in zip(requests, *map(column, described), strict=True):
            if described or layout.articles:
                yield from updates.before(request, described, values)
            yield request
    yield from reversed(updates.scheduled)


def _column(table: Table, positions: list[int], role: str) -> Iterator[Any]:
    return map(table[role].__getitem__, positions) if role in table else repeat(None, len(positions))


class _ArticleUpdates:
    """Announces an article when it is published, or else with the first view that describes it."""

    def __init__(self, listed: list[Article]) -> None:
        self.scheduled = sorted((a for a in listed if a.time and a.publisher), key=lambda a: a.time)[::-1]
        self._unscheduled = {(a.publisher, a.id): a for a in listed if not (a.time and a.publisher)}
        self._announced: dict[tuple[str, str], Article] = {}
        self._last_seen: dict[tuple[str, str], int] = {}

    def before(self, view: Request, roles: list[str], values: list[Any]) -> Iterator[Article]:
        while self.scheduled and self.scheduled[-1].time <= view.time:
            yield self._announce(self.scheduled.pop())
        if view.article is None:
            return
        key = view.publisher, view.article
        known = self._announced.get(key)
        listed = known or self._unscheduled.get(key) or self._unscheduled.get(("", view.article))
        article = listed or Article(view.publisher, id=view.article, source="page")
        changes = {
            field: value
            for role, value in zip(roles, values, strict=True)
            if value and value != getattr(article, field := _FIELD_OF[role])
        }
        if changes or listed is not known:
            changes |= {"publisher": view.publisher, "updated_at": None}
            yield self._announce(structs.replace(article, time=view.time, **changes))
        elif known and view.time - self._last_seen[key] > REMIND_AFTER:
            yield structs.replace(known, time=view.time, updated_at=known.time)
        self._last_seen[key] = view.time

    def _announce(self, article: Article) -> Article:
        self._announced[article.publisher, article.id] = article
        self._last_seen[article.publisher, article.id] = article.time
        return article


def _listed_articles(views: Table, layout: Layout, on_bad_line: OnBadLine) -> list[Article]:
    """Time 0 or publisher "" stands where the table does not say."""
    assert layout.articles
    table = _load([layout.articles], columns.ARTICLES, layout.article_columns, layout, on_bad_line)
    if set(table.get("article", ())).isdisjoint(views["article"]):
        raise UserError(
            f"{layout.articles} lists none of the articles viewed, such as {views['article'][0]!r}: "
            "name its id column with --article-column article=NAME"
        )
    publishers = {publisher or layout.publisher for publisher in views.get("publisher", [None])}
    only_publisher = publishers.pop() if len(publishers) == 1 else ""
    articles, seen = [], set()
    for values in zip(*table.values(), strict=True):
        row = {role: value for role, value in zip(table, values, strict=True) if value}
        if "article" not in row:
            continue
        publisher = (row.get("publisher") if "publisher" in views else None) or only_publisher
        time = row.get("published", 0)
        if (publisher, row["article"]) in seen:  # a later version
            time = max(time, row.get("updated", 0))
        seen.add((publisher, row["article"]))
        fields = {_FIELD_OF.get(role, role): row[role] for role in row.keys() - {"publisher", "updated"}}
        articles.append(Article(publisher, time, id=fields.pop("article"), source="import", **fields))
    return articles


def _load(
    files: Sequence[Path],
    roles: columns.Roles,
    named: Mapping[str, str],
    layout: Layout,
    on_bad_line: OnBadLine,
) -> Table:
    parsers, table, length = _parsers(layout), Table(), 0
    for file in files:
        for unit, number, row in rows.read(file, partial(roles.find, named=named), layout.encoding):
            try:
                values = _parse(row, parsers)
            except UserError as error:
                on_bad_line(UserError(f"{file}, {unit} {number}: {error}"))
                continue
            if values.keys() != table.keys():  # files may differ in their optional columns
                table |= {role: [None] * length for role in values if role not in table}
                values = dict.fromkeys(table) | values
            for role, value in values.items():
                table[role].append(value)
            length += 1
    return table


def _parse(row: dict[str, str] | UserError, parsers: Mapping[str, Callable[[str], Any]]) -> dict[str, Any]:
    if isinstance(row, UserError):
        raise row
    if date := row.pop("date", None):
        if _CLOCK_ONLY.match(time := row["time"].strip()):
            row["time"] = f"{date.strip()} {time}"
        elif _SMALL_NUMBER.fullmatch(time):  # such as the seconds spent reading
            raise UserError(
                f"the time {time!r} is neither Unix time nor a time of day such as 18:45:00: "
                "if another column says when, name it with --column time=NAME"
            )
    values = {role: parsers[role](cell) for role, cell in row.items()}
    if values.get("time", 0) is None:
        raise UserError(f"the row {' '.join(row.values()).strip()[:40]!r} has no time")
    return values


def _parsers(layout: Layout) -> dict[str, Callable[[str], Any]]:
    try:
        "".encode(layout.encoding)
    except LookupError:
        raise UserError(f"unknown encoding {layout.encoding!r}: try utf-8, utf-16 or cp1252") from None
    zone, labels = cells.zone_named(layout.timezone or "UTC"), cells.Labels()
    to_time = partial(cells.to_time, zone=zone, time_format=layout.time_format)
    return {
        "time": to_time,
        "categories": cache(labels.to_names),
        "keywords": cache(labels.to_weights),
        **dict.fromkeys(("published", "updated", "expires"), cache(to_time)),
        **dict.fromkeys(("publisher", "reader"), cache(cells.to_id)),
        "article": cache(cells.to_article),
        **dict.fromkeys(("region", "device", "os", "referrer"), cache(cells.to_context)),
        **dict.fromkeys(("title", "text", "kicker", "author", "language"), cache(cells.to_text)),
        "url": cache(cells.to_page_link),
        "image": cache(cells.to_link),
    }
