"""The search of a publisher's catalogue, and each article's page."""

from typing import Any

import polars as pl

from readnext.analytics.reports.metrics_query import MetricsQuery
from readnext.analytics.reports.tables import Column, Table, columns_of, ratio
from readnext.catalogue.cards import Cards
from readnext.catalogue.entry import Entry
from readnext.catalogue.history import Readers
from readnext.dashboard.article_lookup import ArticleLookup
from readnext.dashboard.catalogue_cache import headline
from readnext.dashboard.editorial import EditorialPage
from readnext.dashboard.ranges import read_range
from readnext.feed.messages import PageMessage, View
from readnext.serving.editorial import ABOUT_ARTICLES
from readnext.storage.mongo.editorial import RuleStore

_SHOWN = 50
_MAX_MESSAGES = 100_000
_COLUMNS = [
    *columns_of("text", headline="Headline", article="Article", state="State"),
    Column("published", "Published", "time"),
]


class ArticlesPage(EditorialPage):
    path, title, order = "/articles", "Articles", 42

    def template_values(self) -> dict[str, Any]:
        if not self.publisher:
            return {}
        with self.open_lookup() as lookup:
            if name := self.param("article"):
                return self._article(self.publisher, lookup, lookup.pick(name))
            return self._search(lookup, self.param("q") or "")

    def _search(self, lookup: ArticleLookup, text: str) -> dict[str, Any]:
        found = lookup.search(text)
        rows = [
            {"headline": headline(entry), "article": entry.id, "published": entry.born}
            | {"publisher": self.publisher, "state": lookup.state_of(entry).replace("-", " ")}
            for entry in lookup.entries(found if self.param("csv") else found[:_SHOWN])
        ]
        empty = "No headline or address has all these words." if text else "There are no articles yet."
        title = "Matching articles" if text else "Newest articles"
        return {"found": Table("found", title, _COLUMNS, rows, empty, "", _SHOWN, len(found) - len(rows))}

    def _article(self, publisher: str, lookup: ArticleLookup, entry: Entry) -> dict[str, Any]:
        # Not by the filters that came along from another page, since this one has no menus to show them.
        start, end, *_ = read_range("30d", None, None, self.extent or (0, 1), self.zone)
        cards, query = lookup.cards, MetricsQuery(self.metrics, [publisher], start, end)
        counts = query.breakdown("article").filter(pl.col("value").is_in([entry.id, *entry.aliases]))
        slots, clicks = counts.select("slots", "clicks").sum().row(0)
        rules = [
            rule
            for rule in RuleStore(self.stores).rules(publisher)
            if rule.kind in ABOUT_ARTICLES and entry.id in cards.expand([rule.subject])
        ]
        return {
            "entry": entry,
            "headline": headline(entry),
            "obstacle": lookup.obstacle(entry),
            "counted": query,
            "totals": {"slots": slots, "clicks": clicks, "ctr": ratio(clicks, slots)},
            "views": self._views(publisher, cards, entry.id),
            "rules": self.rules_table(lookup, rules),
        }

    def _views(self, publisher: str, cards: Cards, id: str) -> tuple[int, int | None]:
        """In the newest messages, and since when if those are not all: no rollup counts views."""
        archive, readers = self.stores.archive, Readers()
        after = archive.position_before_last(publisher, _MAX_MESSAGES)
        count, since = 0, None
        for _, message in archive.between(publisher, after, None):
            if after and since is None:
                since = message.time
            if not (isinstance(message, PageMessage) and message.is_view and message.article):
                continue
            if id in (message.article, cards.resolve(message.article)):
                is_discounted = type(message) is View and message.discounted
                count += readers.read(message, id).counts and not is_discounted
        return count, since
