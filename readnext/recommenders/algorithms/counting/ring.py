"""The NewsREEL challenge's baseline."""

from typing import Annotated

from msgspec import Meta

from readnext.catalogue.history import VISIT
from readnext.recommenders import Batch, Changes, Model, Recommender


class RingModel(Model):
    size: int
    ring: list[str] = []

    def learn(self, batch: Batch) -> Changes:
        if not (batch.views or batch.updates or batch.dropped):
            return {}
        arrivals = [(update.time, update.id) for update in batch.updates]
        arrivals += [(view.time, view.article) for view in batch.views]
        arrivals.sort(key=lambda arrival: arrival[0])
        if batch.dropped:
            self.ring = [article for article in self.ring if article in batch.catalogue.entries]
        self.ring = (self.ring + [article for _, article in arrivals])[-self.size :]
        return {"top": list(dict.fromkeys(reversed(self.ring)))}


class Ring(Recommender, frozen=True):
    """The articles of the last 100 views and updates, latest first: the challenge's baseline."""

    size: Annotated[int, Meta(ge=1, le=100_000)] = 100

    fallback = ()
    memory = VISIT

    def model(self) -> Model:
        return RingModel(self.size)
