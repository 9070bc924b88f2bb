"""The end of every fallback chain."""

from readnext.recommenders.base import Recommender

NEWEST = "newest"


class Newest(Recommender, frozen=True):
    """Every article, newest first.

    It has no model: its list is the catalogue's own order.
    """
