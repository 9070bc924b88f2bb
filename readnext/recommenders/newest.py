"""The end of every fallback chain."""

from readnext.recommenders.base import Recommender


class Newest(Recommender, frozen=True):
    """Every article, newest first."""
