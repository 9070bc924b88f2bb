"""Language-model filtering on the feed, where reading an article is the sign that it was relevant.

The article being read stands in for the paper's public profile, and the reader's own profile is learnt
from all they read. A score is linear in the profile, so the worker lists articles for each of the two
and the gateway mixes the lists as equation 3 mixes the profiles.
"""

from collections.abc import Iterable
from itertools import islice, takewhile
from math import log
from typing import Annotated, Any, ClassVar

import numpy as np
from msgspec import Meta, Struct

from readnext.catalogue.entry import Entry
from readnext.catalogue.history import MEMORY, VISIT
from readnext.durations import MINUTE
from readnext.recommenders import Batch, Changes, Lists, Model, NoteFor, Query, Recommender
from readnext.recommenders.decayed_counts import DecayedPopularity, best
from readnext.recommenders.language_models.models import Distribution, DocumentModel, normalised
from readnext.recommenders.language_models.profiles import Profile
from readnext.recommenders.text.candidate_pool import CandidatePool
from readnext.recommenders.text.inverted_index import heaviest

_CANDIDATES = 400
_LISTED = 15
_MAX_PROFILES = 20_000
_RELIST_EVERY = 10 * MINUTE
_RELISTED_AT_ONCE = 200
_PENALTY = ""  # no term is empty, so this place in a vector is free for the document's length penalty


class DocumentPool(CandidatePool):
    def admits(self, entry: Entry) -> bool:
        return entry.update is not None and bool(self.words(entry))

    def vector(self, entry: Entry, words: list[str]) -> dict[str, float]:
        document = DocumentModel.of(words, self.background)
        return document.gains | {_PENALTY: document.penalty}

    def listed_for(self, profile: Distribution) -> dict[str, float]:
        """The articles that explain the profile better than the background does, with their scores."""
        scores = self.index.dot(profile | {_PENALTY: 1.0})
        return self.best(np.where(scores > 0, scores, -np.inf), _LISTED)


class ReaderProfile(Struct, array_like=True):
    profile: Profile
    last_seen: int = 0
    revision: int = 0
    """That of the pool, when their list was made."""


class LanguageModelFilterModel(Model):
    profile_size: int
    popularity: DecayedPopularity
    pool: DocumentPool
    topics: dict[str, Distribution] = {}
    """The feedback models of the pool's articles that have been read."""
    revisions: dict[str, int] = {}
    readers: dict[str, ReaderProfile] = {}
    """Least recently active first."""
    outdated: list[str] = []
    """Active readers whose lists predate an article."""
    swept_at: int = 0

    def learn(self, batch: Batch) -> Changes:
        changes: dict[Any, Any] = {}
        if batch.views or batch.changed or batch.dropped:
            self._update_articles(batch, changes)
            for view in batch.views:
                if view.reader is not None and view.article in self.topics:
                    reader = self.readers.pop(view.reader, None) or ReaderProfile(Profile(self.profile_size))
                    reader.profile.learn(self.topics[view.article])
                    reader.last_seen, reader.revision = batch.catalogue.now, 0
                    self.readers[view.reader] = reader
                    changes[NoteFor(view.reader)] = self._list_for(reader)
        for merge in batch.merges:
            if moved := self.readers.pop(merge.anonymous, None):
                if account := self.readers.pop(merge.reader, None):
                    moved.profile.absorb(account.profile)
                moved.last_seen, self.readers[merge.reader] = batch.catalogue.now, moved
                changes |= {NoteFor(merge.anonymous): None, NoteFor(merge.reader): self._list_for(moved)}
        if batch.catalogue.now >= self.swept_at + _RELIST_EVERY or len(self.readers) > _MAX_PROFILES:
            self._sweep_readers(batch.catalogue.now)
        for _ in range(min(len(self.outdated), _RELISTED_AT_ONCE)):
            if active := self.readers.get(name := self.outdated.pop()):
                changes[NoteFor(name)] = self._list_for(active)
        return changes

    def _update_articles(self, batch: Batch, changes: dict[Any, Any]) -> None:
        pool = self.pool
        for article in pool.update(batch):
            self.topics.pop(article, None)
            if self.revisions.pop(article, None):
                changes[f"like:{article}"] = None
        if not (pool.rows or self.popularity.log_counts):
            return
        for entry in batch.changed:
            self.topics.pop(entry.id, None)
        # Being published counts as a view, or a new article would have no chance of one.
        new = [entry.id for entry in batch.changed if entry.id not in self.popularity.log_counts]
        read = [article for article in new + [view.article for view in batch.views] if article in pool.rows]
        self.popularity.learn(read, batch)
        changes["views"] = self.popularity.counts()
        for article in read:
            if article not in self.topics:
                document = DocumentModel.of(pool.words(batch.catalogue.entries[article]), pool.background)
                self.topics[article] = normalised(heaviest(document.topic, self.profile_size))
            if self.revisions.get(article) != pool.revision:
                self.revisions[article] = pool.revision
                changes[f"like:{article}"] = pool.listed_for(self.topics[article])

    def _list_for(self, reader: ReaderProfile) -> dict[str, float]:
        reader.revision = self.pool.revision
        return self.pool.listed_for(reader.profile.model())

    def _sweep_readers(self, now: int) -> None:
        self.swept_at, readers = now, self.readers
        excess = len(readers) - _MAX_PROFILES * 98 // 100 if len(readers) > _MAX_PROFILES else 0
        idle = list(takewhile(lambda name: readers[name].last_seen < now - MEMORY, readers))
        for name in list(islice(readers, max(excess, len(idle)))):
            del readers[name]
        active = takewhile(lambda name: readers[name].last_seen >= now - VISIT, reversed(readers))
        self.outdated = [name for name in active if readers[name].revision != self.pool.revision][::-1]


class LanguageModelFilter(Recommender, frozen=True):
    """Articles whose words best fit a language model of what the reader has read."""

    needs: ClassVar[str] = "text"

    profile_size: Annotated[int, Meta(ge=1, le=200)] = 20
    alpha: Annotated[float, Meta(ge=0, le=1)] = 0.5
    """The weight of the article being read, against the reader's profile."""
    text_weight: Annotated[float, Meta(ge=0, le=1e6)] = 4.0
    """The weight of the language models' score, against the log of an article's recent views."""
    half_life_views: Annotated[int, Meta(ge=1)] = 100

    memory = VISIT
    version = 2

    def model(self) -> Model:
        return LanguageModelFilterModel(
            self.profile_size, DecayedPopularity(self.half_life_views), DocumentPool(_CANDIDATES)
        )

    def recommend(self, query: Query, lists: Lists) -> Iterable[str]:
        scores = {article: log(views + 1e-9) for article, views in lists.get("views", {}).items()}
        unlisted = min(scores.values(), default=0.0) - 1
        like_this = lists.get(f"like:{query.request.article}", {})
        for listed, share in (like_this, self.alpha), (query.note or {}, 1 - self.alpha):
            for article, score in listed.items():
                scores[article] = scores.get(article, unlisted) + self.text_weight * share * score
        return best(scores, scores)
