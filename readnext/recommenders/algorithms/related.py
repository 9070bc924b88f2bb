"""More on this story: likeness in meaning and in words, with a gentle preference for recent articles."""

from collections.abc import Iterator, Mapping
from math import hypot

import numpy as np
from msgspec import field

from readnext.durations import DAY, Duration
from readnext.recommenders.algorithms.content import Content
from readnext.recommenders.base import Batch, Model
from readnext.recommenders.text import transformers
from readnext.recommenders.text.embeddings import Embeddings, Vectors, default_embedder
from readnext.recommenders.text.index_sync import IndexSync
from readnext.recommenders.text.inverted_index import Floats, best_rows
from readnext.recommenders.text.neighbours import NeighboursModel
from readnext.text_index import Search, TextIndex

_WORDS = 0.5
"""The weight of the words' cosine, against 1 for the embeddings'."""
_LEAST_RECENCY = 0.5
"""An old article must be twice as alike as a new one."""
_RECENT_HALF_LIVES = 2
_COMPARED_AT_ONCE = 128


class Related(Content, frozen=True):
    """The articles nearest to the current one in meaning and words, with a preference for recent ones."""

    embedder: str = field(default_factory=default_embedder)
    """A sentence embedding model. Without one, it goes by the publisher's vectors and by words."""
    half_life: Duration = Duration(7 * DAY)
    """Of a new article's advantage."""

    def prepare(self) -> None:
        if self.embedder:
            transformers.check_installed("an embedder needs")

    def model(self) -> Model:
        return RelatedModel().bound_to(self)


class RelatedModel(NeighboursModel):
    """An article has a list by its words at once, and a better one when it has been embedded."""

    embeddings: Embeddings = field(default_factory=Embeddings)

    @property
    def is_behind(self) -> bool:
        return super().is_behind or bool(self.embeddings.waiting)

    @property
    def _related(self) -> Related:
        assert isinstance(self._recommender, Related)
        return self._recommender

    def _catch_up(self, batch: Batch, sync: IndexSync) -> None:
        super()._catch_up(batch, sync)
        self._renew(self.embeddings.learn(batch, self._related.embedder), batch, sync)
        if self.embeddings.waiting:
            self._with_backoff("embedding", lambda: self._renew(self.embeddings.embed(batch), batch, sync))

    def _renew(self, articles: list[str], batch: Batch, sync: IndexSync) -> None:
        for article in filter(self.documents.__contains__, articles):
            self._mark_changed(article, batch, sync)

    def _search(self, searches: Mapping[str, Search], batch: Batch, index: TextIndex) -> dict[str, list[str]]:
        now = batch.catalogue.now
        # In a large archive, the articles that share the most words might all be old.
        since = now - _RECENT_HALF_LIVES * self._related.half_life
        of_any_age = super()._search(searches, batch, index)
        recent = super()._search(
            {id: each._replace(since=since) for id, each in searches.items()}, batch, index
        )
        found = {}
        for id, nearest, cosines in self._by_embeddings(list(searches), batch):
            candidates = list(dict.fromkeys((*of_any_age[id], *recent[id], *nearest)))
            likeness = _WORDS * self._word_cosines(searches[id].weights, candidates)
            if cosines is not None and (space := self.embeddings.space_of(id)):
                likeness += [max(cosines[space.rows[c]], 0) if c in space.rows else 0 for c in candidates]
            scores = np.where(likeness > 0, likeness * self._recency(candidates, now), -np.inf)
            found[id] = [candidates[row] for row in best_rows(scores, searches[id].limit)]
        return found

    def _by_embeddings(self, ids: list[str], batch: Batch) -> Iterator[tuple[str, list[str], Vectors | None]]:
        """Each article, its best candidates in its space, and its cosines with all of that space."""
        yield from ((id, [], None) for id in ids if not self.embeddings.space_of(id))
        allowed = batch.catalogue.recommendable
        for space in self.embeddings.spaces.values():
            if not (own := [id for id in ids if id in space.rows]):
                continue
            offered = [id for id in space.ids if id in allowed and id in self.documents]
            rows, recency = (
                np.array([space.rows[id] for id in offered], int),
                self._recency(offered, batch.catalogue.now),
            )
            for start in range(0, len(own), _COMPARED_AT_ONCE):
                some = own[start : start + _COMPARED_AT_ONCE]
                for id, cosines in zip(some, space.similarities(some), strict=True):
                    best = best_rows(cosines[rows] * recency, 2 * self._related.neighbours + 1)
                    yield id, [offered[row] for row in best], cosines

    def _word_cosines(self, weights: Mapping[int, float], ids: list[str]) -> Floats:
        if not (weights and ids):
            return np.zeros(len(ids))
        terms, values = map(np.array, zip(*sorted(weights.items()), strict=True))
        documents = [self.documents[id].array for id in ids]
        pairs, rows = np.concatenate(documents), np.arange(len(ids)).repeat(list(map(len, documents)))
        places = np.minimum(terms.searchsorted(pairs["term"]), len(terms) - 1)
        products = np.where(terms[places] == pairs["term"], values[places] * pairs["weight"], 0)
        return np.asarray(np.bincount(rows, products, len(ids)), np.float64) / hypot(*weights.values())

    def _recency(self, ids: list[str], now: int) -> Floats:
        ages = np.maximum(now - np.array([self.documents[id].time for id in ids], np.float64), 0)
        return _LEAST_RECENCY + (1 - _LEAST_RECENCY) * np.exp2(-ages / self._related.half_life)
