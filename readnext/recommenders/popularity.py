"""Popularity on a clock that ticks once a view, so that one half-life suits a busy site and a quiet one."""

from math import exp2

from msgspec import Struct

from readnext.recommenders.base import Batch
from readnext.recommenders.counting import Levels, add_event, refresh_top

_LISTED = 40


class DecayedPopularity(Struct):
    half_life: int
    """In views."""
    ticks: int = 0
    levels: Levels = {}
    top: list[str] = []

    def learn(self, articles: list[str], batch: Batch) -> None:
        for article in batch.dropped:
            self.levels.pop(article, None)
        for article in articles:
            self.ticks += 1
            add_event(self.levels, article, self.ticks / self.half_life)
        self.top = refresh_top(self.top, self.levels, articles, batch, length=_LISTED)

    def counts(self) -> dict[str, float]:
        """The faded views of the most viewed articles, most first."""
        now, levels = self.ticks / self.half_life, self.levels
        return {article: exp2(levels[article] - now) for article in self.top}
