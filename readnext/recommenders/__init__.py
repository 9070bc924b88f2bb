"""The recommender interface, the algorithms and what they share.

A recommender in another package needs only the names exported here.
"""

from readnext.durations import Duration
from readnext.recommenders.base import Batch, Changes, Lists, Model, NoteFor, Query, Recommender

__all__ = ["Batch", "Changes", "Duration", "Lists", "Model", "NoteFor", "Query", "Recommender"]
