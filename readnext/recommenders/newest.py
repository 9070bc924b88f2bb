"""The end of every fallback chain."""

from readnext.catalogue.cards import NEWEST
from readnext.recommenders.base import Recommender

__all__ = ["NEWEST", "Newest"]


class Newest(Recommender, frozen=True):
    """Every article, newest first."""
