"""The 2014 system's recommender by positive implicit feedback."""

from readnext.catalogue.history import VISIT
from readnext.recommenders import Batch, Changes, Model, Recommender
from readnext.recommenders.decayed_counts import refresh_top

_MAX_UNKNOWN = 10_000


class ClickedModel(Model):
    clicks: dict[str, int] = {}
    top: list[str] = []

    def learn(self, batch: Batch) -> Changes:
        clicked = [click.clicked for click in batch.clicks if click.clicked]
        for article in clicked:
            self.clicks[article] = self.clicks.get(article, 0) + batch.weight
        for article in batch.dropped:
            self.clicks.pop(article, None)
        # A click comes before the view it leads to, so it may name an article that is not known yet.
        known = batch.catalogue.entries
        if len(self.clicks) > len(known) + _MAX_UNKNOWN:
            self.clicks = {article: count for article, count in self.clicks.items() if article in known}
        before, self.top = self.top, refresh_top(self.top, self.clicks, clicked, batch)
        return {} if self.top == before else {"top": self.top}


class Clicked(Recommender, frozen=True):
    """The articles most often clicked as a recommendation, whoever made it."""

    needs = "clicks"
    memory = VISIT

    def model(self) -> Model:
        return ClickedModel()
