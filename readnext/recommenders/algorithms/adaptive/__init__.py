"""A small ranker over counted and learned features, which trains itself on each site's traffic."""

from collections.abc import Iterator, Sequence
from itertools import compress
from typing import Literal
from zlib import crc32

import numpy as np

from readnext.durations import DAY, MINUTE
from readnext.feed.messages import Request
from readnext.recommenders import Lists, Model, Query, Recommender
from readnext.recommenders.algorithms.adaptive import candidates, network
from readnext.recommenders.algorithms.adaptive.features import GROUP_OF, GROUPS
from readnext.recommenders.algorithms.adaptive.model import AdaptiveModel
from readnext.recommenders.algorithms.adaptive.trainer import Trainer
from readnext.recommenders.base import Publisher
from readnext.recommenders.learner import Learner
from readnext.recommenders.reasons import Reasons

EXPLORE_EVERY = 20
"""One reply in this many gives its last slot to an article that has no views yet."""

Group = Literal["", "popularity", "read-next", "co-reading", "context", "taste", "content", "age", "reader"]


class Adaptive(Recommender, frozen=True):
    """Learns from each site's own traffic how to combine popularity, co-reading, taste, context and text."""

    without: Group = ""
    """A group of features to leave out, so as to measure its worth."""

    follows_trends = True
    version = 2

    def model(self) -> Model:
        return AdaptiveModel(Trainer(self.without))

    def recommend(self, query: Query, lists: Lists) -> Iterator[str]:
        if query.request.candidates:
            yield from self._rerank(query.request.candidates, query, lists)
            return
        if not (offered := candidates.gather(query.request, query.history, lists, self.without)):
            return
        explored, ahead = _article_to_explore(query.request, lists), query.request.limit - 1
        for row in (-network.score(lists[candidates.RANKER], offered.features)).argsort().tolist():
            if explored and ahead == 0:
                yield explored
            yield (article := candidates.article_of(offered.names[row]))
            ahead -= article not in query.history and article != query.request.article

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
        if explored := _article_to_explore(query.request, lists):
            reasons.setdefault(explored, Reasons()).remark = "tried out, as it has no views yet"
        return reasons

    def prepare(self) -> None:
        """Learns from a made-up reader, which takes every compiled function through its first call."""
        learner = Learner(Publisher(""), {"": self})
        for step in range(2 * network.BATCH):
            for reader in ("ahead", "behind"):
                article = str(step + 2 * (reader == "ahead"))
                learner.add(Request("", DAY + step * MINUTE, reader=reader, article=article))
            learner.publish()
        network.score(network.initial_weights(), network.initial_weights()[: len(GROUP_OF)].reshape(1, -1))


def _article_to_explore(request: Request, lists: Lists) -> str | None:
    """Drawn evenly from the articles without views, by a hash, so that a replay gives the same replies."""
    if not (unseen := lists[candidates.UNSEEN]):
        return None
    which, turn = divmod(crc32(f"{request.time} {request.reader} {request.article}".encode()), EXPLORE_EVERY)
    return None if turn else candidates.article_of(unseen[which % len(unseen)])
