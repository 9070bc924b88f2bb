"""Language models of a corpus and of a document, and how a document scores against a profile."""

from collections import Counter
from collections.abc import Iterable, Mapping
from functools import cached_property
from math import fsum, log, log1p
from typing import Annotated

import numpy as np
from msgspec import Meta, Struct

Distribution = dict[str, float]
"""A probability for each term."""

_Count = Annotated[int, Meta(ge=0, le=2**53)]

_NOISE = 0.5  # lambda: the share of a document's words that are taken to come from the background
_EM_STEPS = 15


class Background(Struct):
    """The reference model, C."""

    counts: dict[str, _Count] = {}
    tokens: _Count = 0
    documents: _Count = 0

    def add(self, terms: Iterable[str]) -> None:
        for term in terms:
            self.counts[term] = self.counts.get(term, 0) + 1
            self.tokens += 1
        self.documents += 1

    def probability(self, term: str) -> float:
        """With one added to every count, since the corpus cannot have had every word."""
        return (self.counts.get(term, 0) + 1) / (self.tokens + len(self.counts) + 1)

    @property
    def mu(self) -> float:
        """The Dirichlet prior: the mean length of a document."""
        return max(self.tokens, 1) / max(self.documents, 1)

    def divergence(self, profile: Distribution) -> float:
        """KL(profile || C)."""
        return fsum(p * log(p / self.probability(term)) for term, p in profile.items() if p)


class DocumentModel:
    """A document's model with Dirichlet smoothing (equation 2). A sketch has the whole one's length."""

    def __init__(self, counts: Mapping[str, int], length: int, background: Background) -> None:
        self.counts, self.length, self.background = counts, length, background
        mu = background.mu
        # log(p(w|D) / p(w|C)) is `penalty` for every term, plus a gain for those that the document has.
        self.penalty = log(mu / (length + mu))
        self.gains = {term: log1p(n / (mu * background.probability(term))) for term, n in counts.items()}

    @classmethod
    def of(cls, terms: list[str], background: Background) -> "DocumentModel":
        return cls(Counter(terms), len(terms), background)

    def score(self, profile: Distribution) -> float:
        """KL(profile || C) - KL(profile || D): equation 1, measured from the background's own score.

        It ranks documents as equation 1 does, but zero means the same for every profile.
        """
        gains = self.gains
        return self.penalty + fsum([profile[term] * gains[term] for term in profile.keys() & gains.keys()])

    @cached_property
    def ranked_terms(self) -> list[str]:
        """By falling p(w|D)."""
        mu, probability = self.background.mu, self.background.probability
        return sorted(self.counts, key=lambda term: -self.counts[term] - mu * probability(term))

    @cached_property
    def topic(self) -> Distribution:
        """The feedback model: what is left once the background is taken out, by EM (equations 8 and 9)."""
        counts = np.array(list(self.counts.values()), float)
        background = _NOISE / (1 - _NOISE) * np.array([self.background.probability(t) for t in self.counts])
        topic = counts / self.length
        for _ in range(_EM_STEPS):
            topic = counts * topic / (topic + background)
            topic /= topic.sum()
        return dict(zip(self.counts, topic.tolist(), strict=True))


def normalised(weights: Mapping[str, float]) -> Distribution:
    total = sum(weights.values())
    return {term: weight / total for term, weight in weights.items() if weight}
