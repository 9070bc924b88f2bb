"""A publisher's own tables of views and articles, as the messages that its site would have sent."""

from collections import Counter
from collections.abc import Generator, Iterable, Iterator, Sequence
from functools import lru_cache
from itertools import repeat
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl
from msgspec import structs

from readnext.durations import DAY
from readnext.errors import UserError
from readnext.feed import links
from readnext.feed.files import OnBadLine, OnProgress
from readnext.feed.messages import REMIND_AFTER, Article, Message, Request
from readnext.feed.summary import InputSummary
from readnext.feed.tables import cells, extra_columns, roles, timestamps
from readnext.feed.tables.cleaning import addresses
from readnext.feed.tables.layout import Layout
from readnext.feed.tables.loading import Loader
from readnext.feed.tables.sample import TELLING

_CHUNK = 10_000
_CONTEXT = ("reader", "article", "region", "device", "os", "referrer")
_FIELD_OF = {
    **{role: role for role in ("title", "text", "kicker", "url", "image", "author")},
    "published": "created_at",
    "expires": "expires_at",
}


def read(
    files: Sequence[Path],
    layout: Layout,
    summary: InputSummary,
    on_bad_line: OnBadLine,
    on_progress: OnProgress,
) -> "ViewTable":
    views = Loader(roles.VIEWS, layout, summary, on_bad_line).load(files, on_progress)
    articles = Loader(roles.ARTICLES, layout, summary, on_bad_line).load(
        [layout.articles] if layout.articles else []
    )
    listed = [row for row in articles.to_dicts() if row["article"]]
    if not views.is_empty():
        ids = {
            name: links.shorten(row["article"])
            for row in listed
            for name in addresses.names_of(row["article"], row.get("url"))
        }
        ids |= {row["article"]: links.shorten(row["article"]) for row in listed}
        views = addresses.join(views, ids, summary.left_out)
    if views.is_empty():
        left_out = "; ".join(f"{count:,} {reason}" for reason, count in summary.left_out.items() if count)
        raise UserError(f"{files[0]} holds no views" + (f". Left out: {left_out}" if left_out else ""))
    if layout.articles and {*ids.values()}.isdisjoint(views["article"].unique().to_list()):
        raise UserError(
            f"{layout.articles} lists none of the articles viewed, such as {views['article'][0]!r}: "
            "name its id column with --article-column article=NAME"
        )
    columns = views.to_dict()
    del views  # so that sorting frees each column in turn
    return ViewTable(columns, listed, layout.publisher, summary)


class ViewTable:
    """Views in time order, with a column for each role."""

    def __init__(
        self,
        columns: dict[str, pl.Series],
        listed: list[dict[str, Any]],
        publisher: str,
        summary: InputSummary,
    ) -> None:
        if not columns["time"].is_sorted():
            order = pl.Series(np.argsort(columns["time"].to_numpy(), kind="stable"), dtype=pl.UInt32)
            for role in columns:
                columns[role] = columns[role].rechunk().gather(order)
        if "publisher" in columns:
            columns["publisher"] = columns["publisher"].fill_null(publisher)
        self._views, self._publisher = pl.DataFrame(columns), publisher
        labels = cells.Labels()
        self._to_names, self._to_weights = (
            lru_cache(100_000)(to) for to in (labels.to_names, labels.to_weights)
        )
        self._listed = self._articles(listed)
        self._describe(summary)

    def messages(self, on_progress: OnProgress) -> Generator[Message]:
        """Each view as the request that its page would make, and each article from when it could be known."""
        updates = _ArticleUpdates(self._listed)
        described = [role for role in _FIELD_OF if role in self._views.columns]
        for start in range(0, len(self._views), _CHUNK):
            on_progress(start / len(self._views))
            chunk = self._views.slice(start, _CHUNK)
            if not (described or self._listed):
                yield from self._requests(chunk)
                continue
            said = chunk.select(described)
            codes = pl.struct(pl.col(described).to_physical()).hash() if described else pl.lit(0)
            digests = chunk.with_columns(digest=codes)["digest"].to_list()
            for at, (request, digest) in enumerate(zip(self._requests(chunk), digests, strict=True)):
                if not updates.is_current(request, digest):
                    yield from updates.before(request, digest, said.row(at, named=True) if described else {})
                yield request
        yield from reversed(updates.scheduled)

    def _requests(self, chunk: pl.DataFrame) -> Iterator[Request]:
        def column(role: str, default: Any = None) -> Iterable[Any]:
            return chunk[role].cast(pl.String).to_list() if role in chunk.columns else repeat(default)

        requests = map(
            Request,
            column("publisher", self._publisher),
            chunk["time"].to_list(),
            repeat(True),
            *map(column, _CONTEXT),
            repeat(None),
            map(self._to_names, column("categories")),
            map(self._to_weights, column("keywords")),
        )
        if "previous" not in chunk.columns:
            return requests
        return map(_with_previous, requests, column("previous"))

    def _articles(self, listed: list[dict[str, Any]]) -> list[Article]:
        """Time 0 or publisher "" stands where the table does not say."""
        has_publishers = "publisher" in self._views.columns
        publishers = self._views["publisher"].unique().to_list() if has_publishers else [self._publisher]
        only_publisher = publishers[0] if len(publishers) == 1 else ""
        articles, seen = [], set()
        for row in ({role: value for role, value in each.items() if value} for each in listed):
            id, own, updated = (
                links.shorten(row.pop("article")),
                row.pop("publisher", None),
                row.pop("updated", 0),
            )
            publisher, time = (own if has_publishers else None) or only_publisher, row.get("published", 0)
            if (publisher, id) in seen:  # a later version
                time = max(time, updated)
            seen.add((publisher, id))
            row["properties"] = extra_columns.take(row)
            row["categories"] = self._to_names(row.get("categories"))
            row["keywords"] = self._to_weights(row.get("keywords"))
            fields = {_FIELD_OF.get(role, role): value for role, value in row.items()}
            articles.append(Article(publisher, time, id=id, source="import", **fields))
        return articles

    def _describe(self, summary: InputSummary) -> None:
        views = self._views

        def distinct(role: str) -> int:
            if "publisher" in views.columns:
                return views.select("publisher", role).drop_nulls().n_unique()
            return views[role].n_unique() - views[role].has_nulls()

        summary.first, summary.last, summary.views = views["time"][0], views["time"][-1], len(views)
        summary.readers, summary.articles = distinct("reader"), distinct("article")
        summary.unknown_reader_views = views["reader"].null_count()
        summary.listed_articles = len({(article.publisher, article.id) for article in self._listed})
        if early := int((views["time"] < timestamps.EARLIEST).sum()):
            summary.notes.append(
                f"{early:,} views are dated before 1973: is their time a duration, or missing?"
            )
        times_of_day = (views["time"].gather_every(len(views) // 1000 + 1) % DAY).n_unique()
        if len(views) >= 10 and times_of_day <= 2:  # midnight, in summer and in winter
            summary.notes.append(
                "The views have no time of day. If a column has it, give --column time=NAME."
            )
        if 2 * summary.unknown_reader_views > summary.views:
            summary.notes.append(
                "Most views have no reader. If another column names one, give --column reader=NAME."
            )
        some = views["reader"].gather_every(len(views) // 1000 + 1).drop_nulls().cast(pl.String).to_list()
        if len(some) >= TELLING and 2 * max(Counter(some).values()) > len(some):
            summary.notes.append(
                "One reader has most views. If that is no person, give --column reader=NAME."
            )
        if summary.articles == summary.views >= TELLING:
            summary.notes.append(
                "No article is viewed twice. If its id is really a view's, give --column article=NAME."
            )


def _with_previous(request: Request, previous: str | None) -> Request:
    request.previous = previous
    return request


class _ArticleUpdates:
    """Announces an article when it is published, or else with the first view that describes it."""

    def __init__(self, listed: list[Article]) -> None:
        self.scheduled = sorted((a for a in listed if a.time and a.publisher), key=lambda a: a.time)[::-1]
        self._unscheduled = {(a.publisher, a.id): a for a in listed if not (a.time and a.publisher)}
        self._announced: dict[tuple[str, str], Article] = {}
        self._last_seen: dict[tuple[str, str | None], int] = {}
        self._digests: dict[tuple[str, str | None], int] = {}
        """Of what the article's last view said of it."""

    def is_current(self, view: Request, digest: int) -> bool:
        """Whether `before` has nothing to say, which holds for nearly every view."""
        key, time = (view.publisher, view.article), view.time
        if self._digests.get(key) != digest or time - self._last_seen[key] > REMIND_AFTER:
            return False
        self._last_seen[key] = time
        return not (self.scheduled and self.scheduled[-1].time <= time)

    def before(self, view: Request, digest: int, described: dict[str, Any]) -> Iterator[Article]:
        while self.scheduled and self.scheduled[-1].time <= view.time:
            yield self._announce(self.scheduled.pop())
        assert view.article
        key = view.publisher, view.article
        known = self._announced.get(key)
        listed = known or self._unscheduled.get(key) or self._unscheduled.get(("", view.article))
        article = listed or Article(view.publisher, id=view.article, source="page")
        changes = {
            field: value
            for role, value in described.items()
            if value and value != getattr(article, field := _FIELD_OF[role])
        }
        if changes or listed is not known:
            changes |= {"publisher": view.publisher, "updated_at": None}
            yield self._announce(structs.replace(article, time=view.time, **changes))
        elif known and view.time - self._last_seen[key] > REMIND_AFTER:
            yield structs.replace(known, time=view.time, updated_at=known.time)
        self._last_seen[key], self._digests[key] = view.time, digest

    def _announce(self, article: Article) -> Article:
        key = article.publisher, article.id
        self._announced[key], self._last_seen[key] = article, article.time
        self._digests.pop(key, None)
        return article
