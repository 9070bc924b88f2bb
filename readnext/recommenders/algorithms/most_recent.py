"""The 2014 system's recency recommender."""

from readnext.recommenders import Model
from readnext.recommenders.cards import Newest, NewestModel


class MostRecent(Newest, frozen=True):
    """The articles most recently published or updated."""

    def model(self) -> Model:
        return NewestModel(counts_edits=True)

    @property
    def fallback(self) -> tuple[str, ...]:
        return ()
