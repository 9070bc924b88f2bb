"""The publisher's part: which public profiles an article matches, and how little of it to send them."""

from collections import Counter

import numpy as np
from msgspec import Struct, field

from readnext.recommenders.language_models.models import Distribution, DocumentModel, normalised
from readnext.recommenders.text.inverted_index import InvertedIndex

THRESHOLD = 0.0
"""An article matches if it explains a profile's words better than the background does."""

SKETCH_ERROR = 0.6
_PUBLIC_SHARE = 0.3


def public_model(terms: list[str]) -> Distribution:
    return normalised(Counter(terms))


class PublicProfiles(Struct):
    names: list[str] = []
    index: InvertedIndex[str] = field(default_factory=InvertedIndex)

    def add(self, name: str, profile: Distribution) -> None:
        self.names.append(name)
        self.index.add(profile.items())

    def matching(self, document: DocumentModel) -> list[str]:
        scores = self.index.dot(document.gains) + document.penalty
        return [self.names[row] for row in np.flatnonzero(scores > THRESHOLD).tolist()]


def sketch_size(document: DocumentModel, public: Distribution, error: float = SKETCH_ERROR) -> int:
    """The fewest top terms for which the bound of equation 15 is within `error`.

    The private profile in that bound is unknown here. It is estimated as the public one would be
    after learning from this very document.
    """
    size, bound = len(document.counts), 0.0
    for term in reversed(document.ranked_terms):
        own_share = document.counts[term] / document.length
        estimate = _PUBLIC_SHARE * public.get(term, 0) + (1 - _PUBLIC_SHARE) * own_share
        bound += estimate * document.gains[term]
        if bound > error:
            break
        size -= 1
    return size


def top_terms(document: DocumentModel, size: int) -> dict[str, int]:
    return {term: document.counts[term] for term in document.ranked_terms[:size]}
