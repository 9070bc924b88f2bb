"""Where, when and on what the clicks fall."""

from collections import Counter
from typing import Any

from readnext.analytics.reports.metrics_query import UNKNOWN
from readnext.analytics.reports.tables import Table
from readnext.dashboard.page import Page
from readnext.durations import HOUR

_MAX_CATEGORIES = 8


class Breakdowns(Page):
    path, title, order = "/breakdowns", "Breakdowns", 30

    def look(self) -> dict[str, Any]:
        reading = self.reading(HOUR)
        transitions = reading.table("transition")
        clicks = {(row["from"], row["to"]): row["clicks"] for row in transitions.rows}
        names = ("slot", "device", "widget", "category", "region", "weekday", "hour")
        return {
            "reading": reading,
            "articles": reading.table("article"),
            "tables": [reading.table(name) for name in names],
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
