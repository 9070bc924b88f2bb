"""The 2014 system's recency recommender."""

from readnext.recommenders import Model
from readnext.recommenders.cards import Newest, NewestModel


class MostRecent(Newest, frozen=True):
    """The articles most recently published or updated."""

    fallback = ()

    def model(self) -> Model:
        return NewestModel(counts_edits=True)
