"""Which recommender earns the clicks, and how the traffic is served."""

from typing import Any

from readnext.dashboard.charts import lines_by, lines_of, over_time
from readnext.dashboard.page import Page
from readnext.dashboard.readings import LIMIT_MS, Reading
from readnext.durations import HOUR, SECOND


class Overview(Page):
    path, title, order = "/", "Overview", 10

    def look(self) -> dict[str, Any]:
        reading = self.reading()
        moments = reading.sums("time")
        per_second = SECOND / reading.step
        first, last = self.extent or (0, 0)
        # A step that traffic only partly covers would look like a slump.
        whole = [row for row in moments if first < row["time"] < last - reading.step] or moments
        errors = dict(reading.errors_over_time().iter_rows())
        traffic = {
            "Replies": {row["time"]: row["replies"] * per_second for row in whole},
            "Clicks": {row["time"]: row["clicks"] * per_second for row in whole},
            "Error notifications": {row["time"]: 0 for row in whole}
            | {time: count * per_second for time, count in errors.items()},
        }
        by_recommender = lines_by(reading.sums("time", "recommender"), "recommender", "ctr")
        by_publisher = lines_by(reading.sums("time", "publisher"), "publisher", "ctr")
        latency = lines_of(moments, {"p50_ms": "Median", "p99_ms": "99th percentile"})
        hours = Reading(self.figures, [], reading.start, reading.end, step=HOUR)
        return {
            "reading": reading,
            "totals": reading.totals() | {"errors": sum(errors.values())},
            "charts": [
                over_time(reading, "ctr", "CTR by recommender", "rate", by_recommender, csv="time"),
                over_time(reading, "ctr-publishers", "CTR by publisher", "rate", by_publisher, csv="time"),
                over_time(reading, "traffic", "Traffic per second", "count", traffic, csv="time"),
                over_time(reading, "latency", "Time to reply", "ms", latency, rule=LIMIT_MS, csv="time"),
            ],
            "tables": [reading.table("recommender"), reading.table("publisher"), hours.table("error")],
            "download": reading.table("time") if self.asked("csv") else None,
        }
