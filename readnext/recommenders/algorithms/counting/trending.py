"""What is being read right now."""

from readnext.catalogue.history import VISIT
from readnext.durations import MINUTE, Duration
from readnext.recommenders import Batch, Changes, Model, Recommender
from readnext.recommenders.decayed_counts import LogCounts, add_event, refresh_top


class TrendingModel(Model):
    half_life: int
    log_counts: LogCounts = {}
    top: list[str] = []

    def learn(self, batch: Batch) -> Changes:
        for article in batch.dropped:
            self.log_counts.pop(article, None)
        for view in batch.views:
            add_event(self.log_counts, view.article, view.time / self.half_life, batch.weight)
        self.top = refresh_top(self.top, self.log_counts, [view.article for view in batch.views], batch)
        return {"top": self.top}


class Trending(Recommender, frozen=True):
    """The most viewed articles, with views fading by half every three minutes."""

    half_life: Duration = Duration(3 * MINUTE)

    fallback = ()
    follows_trends = True
    memory = VISIT
    version = 2

    def model(self) -> Model:
        return TrendingModel(self.half_life)
