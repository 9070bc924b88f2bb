"""Team-draft interleaving (Radlinski, Kurup and Joachims, 2008): two recommenders fill one list."""

from collections.abc import Iterable, Iterator, Sequence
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
        """By slot, the team that filled it. A pinned or explored article is no team's."""

    def offers(
        self, teams: Sequence[Offers], listed: Sequence[str], explored: dict[str, float], explored_slot: int
    ) -> Offers:
        """A team keeps its turn until `listed` grows, so that the reply rules cost it no slot.

        What a team notes in `explored` has its slot as in any other list, whoever's turn it is.
        """
        left, drawn_by = dict(enumerate(map(_one_by_one, teams))), dict[str, str]()
        while left:
            picked, picked_slot = None, 0
            for team in self._random.sample([*left], len(left)):
                for name, article in left[team]:
                    if explored:
                        drawn_by = dict.fromkeys(explored, name) | drawn_by
                    if article == picked:
                        self.teams.pop(picked_slot, None)
                        break
                    if explored and len(listed) == explored_slot:
                        yield from _exploration(explored, drawn_by, listed)
                    slot = len(listed)
                    if name != PINNED:
                        self.teams[slot] = team  # beforehand, since the last slot ends the iteration
                    yield name, (article,)
                    if len(listed) == slot:
                        self.teams.pop(slot, None)
                    elif name != PINNED:
                        picked, picked_slot = article, slot
                        break
                else:
                    del left[team]


def _exploration(explored: dict[str, float], drawn_by: dict[str, str], listed: Sequence[str]) -> Offers:
    for article in [*explored]:
        if article in listed:  # a team picked it
            del explored[article]
        else:
            yield drawn_by[article], (article,)


def _one_by_one(offers: Offers) -> Iterator[tuple[str, str]]:
    return ((name, article) for name, articles in offers for article in articles)
