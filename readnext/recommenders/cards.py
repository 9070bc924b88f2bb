"""The two parts that every publisher has: its cards, and the newest articles, which end every chain."""

from collections.abc import Iterable, Iterator

from readnext.recommenders.base import LIST_LENGTH, Batch, Changes, Lists, Model, Query, Recommender
from readnext.recommenders.counting import refresh_top
from readnext.recommenders.readers import VISIT

NEWEST = "newest"


class CardsModel(Model):
    def learn(self, batch: Batch) -> Changes:
        cards = {entry.id: entry.card() for entry in batch.changed + batch.catalogue.renewed}
        return cards | dict.fromkeys(batch.dropped)


class Cards(Recommender, frozen=True):
    """Publishes a card for each article, and recommends nothing."""

    memory = VISIT

    def model(self) -> Model:
        return CardsModel()

    def recommend(self, query: Query, lists: Lists) -> Iterable[str]:
        return ()


class NewestModel(Model):
    counts_edits: bool
    times: dict[str, int] = {}
    top: list[str] = []

    def learn(self, batch: Batch) -> Changes:
        if not (batch.changed or batch.dropped):
            return {}
        for article in batch.dropped:
            self.times.pop(article, None)
        has_fallen = False
        for entry in batch.changed:
            time = entry.edited if self.counts_edits else entry.born
            has_fallen |= time < self.times.get(entry.id, 0) and entry.id in self.top
            self.times[entry.id] = time
        self.top = refresh_top(self.top, self.times, self.times if has_fallen else (), batch)
        return {"top": self.top}


class Newest(Recommender, frozen=True):
    """Every article, newest first."""

    memory = VISIT

    def model(self) -> Model:
        return NewestModel(counts_edits=False)

    def recommend(self, query: Query, lists: Lists) -> Iterator[str]:
        top = lists.get("top", ())
        yield from top
        if len(top) == LIST_LENGTH:  # there may be more, and a reply is short only if there are none
            yield from sorted(query.cards, key=lambda article: query.cards[article].born, reverse=True)
