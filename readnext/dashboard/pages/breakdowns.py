"""Where, when and on what the clicks fall."""

from collections import Counter
from typing import Any

from readnext.dashboard.page import Page
from readnext.durations import HOUR

_MAX_CATEGORIES = 10


class Breakdowns(Page):
    path, title, order = "/breakdowns", "Breakdowns", 30

    def look(self) -> dict[str, Any]:
        reading = self.reading(HOUR)
        transitions = reading.table("transition")
        clicks = {(row["from"], row["to"]): row["clicks"] for row in transitions.rows}
        sizes: Counter[str] = Counter()
        for pair, count in clicks.items():
            sizes.update(dict.fromkeys(pair, count))
        names = ("slot", "device", "widget", "category", "region", "weekday", "hour")
        return {
            "reading": reading,
            "articles": reading.table("article"),
            "tables": [reading.table(name) for name in names],
            "transitions": transitions,
            "categories": sorted(name for name, _ in sizes.most_common(_MAX_CATEGORIES)),
            "clicks": clicks,
        }
