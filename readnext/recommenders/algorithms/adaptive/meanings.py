"""Articles' sentence embeddings, shortened to fit their records."""

import logging
from collections.abc import Iterator
from functools import lru_cache
from zlib import crc32

import numpy as np
from msgspec import Struct, field

from readnext.errors import UserError
from readnext.recommenders import Batch
from readnext.recommenders.algorithms.adaptive.records import MEANING_DIMENSIONS, MEANING_LENGTH, Array
from readnext.recommenders.text.embeddings import Embeddings

log = logging.getLogger(__name__)

_NONE = np.zeros(MEANING_DIMENSIONS)


class Meanings(Struct):
    embeddings: Embeddings = field(default_factory=Embeddings)
    attempts: int = 0
    """Since the embedder last worked. It is tried ever more seldom."""

    def learn(self, batch: Batch) -> Iterator[tuple[str, Array]]:
        """The articles whose meanings have changed, with the new ones."""
        embeddings = self.embeddings
        changed = embeddings.learn(batch, embeddings.embedder) + self._embed(batch)
        yield from ((id, _NONE) for id in changed if id not in embeddings.versions)
        for name, space in embeddings.spaces.items() if changed else ():
            if ids := [id for id in changed if id in space.rows]:
                vectors = space.centred(ids)
                short = vectors @ _projection(name, vectors.shape[1])
                lengths = np.maximum(np.linalg.norm(short, axis=1, keepdims=True), 1e-9)
                yield from zip(ids, np.rint(short * MEANING_LENGTH / lengths), strict=True)

    def _embed(self, batch: Batch) -> list[str]:
        """The ranker has other features, so a model that cannot be had does not stop it."""
        if not self.embeddings.waiting:
            return []
        self.attempts += 1
        if self.attempts.bit_count() > 1:
            return []
        try:
            embedded = self.embeddings.embed(batch)
        except UserError as error:
            log.warning("adaptive ranks without sentence embeddings: %s", error)
            return []
        self.attempts = 0
        return embedded


@lru_cache(maxsize=8)
def _projection(space: str, dimensions: int) -> Array:
    """Random, so that it keeps cosines to about 0.1, and vectors of different spaces look unrelated."""
    random = np.random.default_rng(crc32(space.encode()))
    left, _, right = np.linalg.svd(random.normal(size=(dimensions, MEANING_DIMENSIONS)), full_matrices=False)
    return np.asarray(left @ right, np.float32)
