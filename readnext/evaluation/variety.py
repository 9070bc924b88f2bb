"""How varied, how little known and how old the articles in a recommender's lists are."""

from collections import Counter
from collections.abc import Mapping, Sequence
from itertools import combinations

import numpy as np

from readnext.catalogue.cards import Card
from readnext.durations import HOUR, MINUTE
from readnext.serving.diversity import likeness, topic_of

HEADINGS = {
    "diversity": "Diversity",
    "novelty": "Novelty",
    "gini": "Exposure Gini",
    "median_age": "Median age",
}


class Exposure:
    """What one recommender showed at one publisher's scored requests."""

    def __init__(self) -> None:
        self.slots = Counter[str]()
        self.slots_by_age = Counter[int]()
        """In minutes."""
        self.diversity, self.comparable_lists = 0.0, 0

    def add(self, articles: Sequence[str], cards: Mapping[str, Card], now: int) -> None:
        self.slots.update(articles)
        known = [cards[id] for id in articles if id in cards]
        self.slots_by_age.update([max(now - card.born, 0) // MINUTE for card in known])
        pairs = combinations([topic_of(card) for card in known if card.title or card.categories], 2)
        if alike := [each for pair in pairs if (each := likeness(*pair)) is not None]:
            self.diversity += 1 - sum(alike) / len(alike)
            self.comparable_lists += 1


def measure(publishers: Sequence[tuple[Exposure, Mapping[str, int]]]) -> dict[str, float]:
    """From each publisher's exposure, and the views of each of its articles. It omits what does not apply."""
    found, ages = {}, sum((exposure.slots_by_age for exposure, _ in publishers), Counter[int]())
    if lists := sum(exposure.comparable_lists for exposure, _ in publishers):
        found["diversity"] = sum(exposure.diversity for exposure, _ in publishers) / lists
    slots = np.array([exposure.slots[id] for exposure, views in publishers for id in views])
    if slots.any():
        # One more view for each, so that an article that nobody read is not infinitely novel.
        smoothed = (np.array(list(views.values())) + 1 for _, views in publishers if views)
        bits = np.concatenate([-np.log2(each / each.sum()) for each in smoothed])
        found["novelty"] = float(np.average(bits, weights=slots))
        ranks = np.arange(1, len(slots) + 1)
        found["gini"] = float(np.average(2 * ranks - len(slots) - 1, weights=np.sort(slots)) / len(slots))
    if ages:
        median = np.quantile(list(ages), 0.5, weights=list(ages.values()), method="inverted_cdf")
        found["median_age"] = float(median * MINUTE / HOUR)
    return found
