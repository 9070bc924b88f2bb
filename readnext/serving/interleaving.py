"""Team-draft interleaving (Radlinski, Kurup and Joachims, 2008): two recommenders fill one list."""

from collections.abc import Iterable, Iterator, Sequence, Sized
from random import Random

from readnext.serving.editorial import PINNED

Offers = Iterable[tuple[str, Iterable[str]]]
"""Candidates in order, after the name of the recommender that offers them."""


class TeamDraft:
    """In each round a coin decides who picks first, and each team adds its best eligible article.

    If both want the same one, it is no team's: a click on it would say nothing, and only add noise.
    """

    def __init__(self, seed: str) -> None:
        self._random = Random(seed)
        self.teams: dict[int, int] = {}
        """By slot, the team that filled it. A pinned article is no team's."""

    def offers(self, teams: Sequence[Offers], listed: Sized) -> Offers:
        """A team keeps its turn until `listed` grows, so that the reply rules cost it no slot."""
        left = dict(enumerate(map(_one_by_one, teams)))
        while left:
            picked = None
            for team in self._random.sample([*left], len(left)):
                for name, article in left[team]:
                    slot = len(listed)
                    if article == picked:
                        self.teams.pop(slot - 1, None)
                        break
                    if name != PINNED:
                        self.teams[slot] = team  # beforehand, since the last slot ends the iteration
                    yield name, (article,)
                    if len(listed) == slot:
                        self.teams.pop(slot, None)
                    elif name != PINNED:
                        picked = article
                        break
                else:
                    del left[team]


def _one_by_one(offers: Offers) -> Iterator[tuple[str, str]]:
    return ((name, article) for name, articles in offers for article in articles)
