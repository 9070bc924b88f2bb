"""The 2014 system's recency recommender."""

from readnext.catalogue.history import VISIT
from readnext.recommenders import Batch, Changes, Model, Recommender
from readnext.recommenders.decayed_counts import refresh_top


class MostRecentModel(Model):
    times: dict[str, int] = {}
    top: list[str] = []

    def learn(self, batch: Batch) -> Changes:
        if not (batch.changed or batch.dropped):
            return {}
        for article in batch.dropped:
            self.times.pop(article, None)
        has_fallen = False
        for entry in batch.changed:
            has_fallen |= entry.edited < self.times.get(entry.id, 0) and entry.id in self.top
            self.times[entry.id] = entry.edited
        self.top = refresh_top(self.top, self.times, self.times if has_fallen else (), batch)
        return {"top": self.top}


class MostRecent(Recommender, frozen=True):
    """The articles most recently published or updated."""

    fallback = ()
    memory = VISIT

    def model(self) -> Model:
        return MostRecentModel()
