"""Algorithms, what they share, and the one function that turns their lists into a reply.

A recommender in another package needs only the names exported here.
"""

from readnext.durations import Duration
from readnext.recommenders.base import Batch, Changes, Lists, Model, NoteFor, Query, Recommender

__all__ = ["Batch", "Changes", "Duration", "Lists", "Model", "NoteFor", "Query", "Recommender"]
