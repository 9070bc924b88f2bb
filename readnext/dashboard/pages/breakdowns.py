"""Where, when and on what the clicks fall."""

from collections import Counter
from typing import Any

from readnext.analytics.reports.tables import Table
from readnext.analytics.reports.traffic import TABLES, UNKNOWN, articles
from readnext.dashboard.page import Page

_MAX_CATEGORIES = 8
_TOP_ARTICLES = 10


class BreakdownsPage(Page):
    path, title, order = "/breakdowns", "Breakdowns", 30

    def template_values(self) -> dict[str, Any]:
        query = self.metrics_query()
        transitions = TABLES["transition"](query)
        clicks = {(row["from"], row["to"]): row["clicks"] for row in transitions.rows}
        names = ("slot", "device", "widget", "category", "region", "weekday", "hour")
        return {
            "query": query,
            "articles": articles(query, None if self.param("csv") == "article" else _TOP_ARTICLES),
            "tables": [TABLES[name](query) for name in names],
            "transitions": transitions,
            "sources": _largest(transitions, "from"),
            "targets": _largest(transitions, "to"),
            "clicks": clicks,
        }


def _largest(transitions: Table, side: str) -> list[str]:
    sizes: Counter[str] = Counter()
    for row in transitions.rows:
        sizes[row[side]] += row["clicks"]
    return sorted(dict(sizes.most_common(_MAX_CATEGORIES)), key=lambda name: (name == UNKNOWN, name))
