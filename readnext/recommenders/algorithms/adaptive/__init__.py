"""A small ranker over counted and learned features, which trains itself on each site's traffic."""

from collections.abc import Iterator, Sequence
from itertools import compress
from typing import Literal

import numpy as np

from readnext.durations import DAY, MINUTE
from readnext.feed.messages import Click, Reply, Request
from readnext.recommenders import Lists, Model, Query, Recommender
from readnext.recommenders.algorithms.adaptive import candidates, exploration
from readnext.recommenders.algorithms.adaptive.features import GROUP_OF, GROUPS
from readnext.recommenders.algorithms.adaptive.meanings import Meanings
from readnext.recommenders.algorithms.adaptive.model import AdaptiveModel
from readnext.recommenders.algorithms.adaptive.ranker import network
from readnext.recommenders.algorithms.adaptive.ranker.click_trainer import ClickTrainer
from readnext.recommenders.algorithms.adaptive.ranker.trainer import Trainer
from readnext.recommenders.base import Publisher
from readnext.recommenders.learner import Learner
from readnext.recommenders.reasons import Reasons
from readnext.recommenders.text import transformers
from readnext.recommenders.text.embeddings import Embeddings

Group = Literal[
    "", "popularity", "read-next", "co-reading", "context", "taste", "content", "age", "clicks", "reader"
]


class Adaptive(Recommender, frozen=True):
    """Learns from each site's own traffic how to combine popularity, co-reading, taste, context and text."""

    without: Group = ""
    """A group of features to leave out, so as to measure its worth."""
    embedder: str = ""
    """A sentence embedding model, for articles whose publisher sends no vector."""

    follows_trends = True
    version = 4

    def model(self) -> Model:
        meanings = Meanings(Embeddings(self.embedder))
        return AdaptiveModel(Trainer(self.without), ClickTrainer(self.without), meanings)

    def recommend(self, query: Query, lists: Lists) -> Iterator[str]:
        if query.request.candidates:
            return iter(self._rerank(query.request.candidates, query, lists))
        if not (offered := candidates.gather(query.request, query.history, lists, self.without)):
            return iter(())
        network.rank(lists[candidates.RANKER], offered.features, order := bytearray(len(offered.names)))
        ranked = map(candidates.article_of, map(offered.names.__getitem__, order))
        drawn = exploration.draw(query.request, lists.get(candidates.LOTTERY))
        return exploration.insert(*drawn, ranked, query) if drawn else ranked

    def _rerank(self, given: Sequence[str], query: Query, lists: Lists) -> list[str]:
        scores: dict[str, float] = {}
        for start in range(0, len(given), network.MAX_CANDIDATES):
            some = given[start : start + network.MAX_CANDIDATES]
            if offered := candidates.gather(query.request, query.history, lists, self.without, some):
                scored = network.score(lists[candidates.RANKER], offered.features).tolist()
                scores.update(zip(map(candidates.article_of, offered.names), scored, strict=True))
        return sorted(scores, key=scores.__getitem__, reverse=True)

    def reasons(self, query: Query, lists: Lists) -> dict[str, Reasons]:
        """A group's gain is what a candidate would lose if those features were the average candidate's."""
        if not (offered := candidates.gather(query.request, query.history, lists, self.without)):
            return {}
        articles = list(map(candidates.article_of, offered.names))
        is_eligible = [id not in query.history and id != query.request.article for id in articles]
        if not any(is_eligible):
            return {}
        rows, ranker = offered.features[is_eligible], lists[candidates.RANKER]
        scores = network.score(ranker, rows)
        odds = np.exp(scores - scores.max())
        chances = (odds / odds.sum()).tolist()
        reasons = dict(zip(compress(articles, is_eligible), map(Reasons, chances), strict=True))
        for group in GROUPS:
            gains = scores - network.score(ranker, np.where(group == GROUP_OF, rows.mean(axis=0), rows))
            for each, gain in zip(reasons.values(), (gains - gains.mean()).tolist(), strict=True):
                each.gains[group] = gain
        return reasons

    def prepare(self) -> None:
        """Learns from a made-up reader, which takes every compiled function through its first call."""
        if self.embedder:
            transformers.check_installed("an embedder needs")
        learner = Learner(Publisher(""), {"": self})
        for step in range(2 * network.BATCH):
            for reader in ("ahead", "behind"):
                article = str(step + 2 * (reader == "ahead"))
                learner.add(Request("", DAY + step * MINUTE, reader=reader, article=article))
            learner.add(Reply("", DAY + step * MINUTE, articles=("0", "1")))
            learner.add(Click("", DAY + step * MINUTE, clicked="0"))
            learner.publish()
        weights, row = network.initial_weights(), np.zeros((1, len(GROUP_OF)), np.float32)
        network.score(weights, row)
        network.rank(weights, row, bytearray(1))
