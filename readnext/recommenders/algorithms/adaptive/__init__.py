"""A small ranker over counted and learned features, which trains itself on each site's traffic."""

from collections.abc import Iterator
from typing import Literal
from zlib import crc32

from readnext.durations import DAY, MINUTE
from readnext.feed.messages import Request
from readnext.recommenders import Lists, Model, Query, Recommender
from readnext.recommenders.algorithms.adaptive import network, slate
from readnext.recommenders.algorithms.adaptive.features import GROUP_OF, GROUPS
from readnext.recommenders.algorithms.adaptive.model import AdaptiveModel
from readnext.recommenders.algorithms.adaptive.trainer import Trainer
from readnext.recommenders.base import Publisher
from readnext.recommenders.learner import Learner

TRY_OUT_EVERY = 20
"""One reply in this many gives its last slot to an article that has no views yet."""

Group = Literal["", "popularity", "read-next", "co-reading", "context", "taste", "content", "age", "reader"]


class Adaptive(Recommender, frozen=True):
    """Learns from each site's own traffic how to combine popularity, co-reading, taste, context and text."""

    without: Group = ""
    """A group of features to leave out, so as to measure its worth."""

    def model(self) -> Model:
        return AdaptiveModel(Trainer(self.without))

    def recommend(self, query: Query, lists: Lists) -> Iterator[str]:
        if not (offered := slate.gather(query.request, query.history, lists, self.without)):
            return
        newcomer, ahead = _newcomer(query.request, lists), query.request.limit - 1
        for row in (-network.score(lists[slate.RANKER], offered.features)).argsort().tolist():
            if newcomer and ahead == 0:
                yield newcomer
            yield (article := slate.article_of(offered.names[row]))
            ahead -= article not in query.history and article != query.request.article

    def reasons(self, query: Query, lists: Lists) -> dict[str, dict[str, float]]:
        """For each group of features, the log odds that a candidate would lose if they were average."""
        if not (offered := slate.gather(query.request, query.history, lists, self.without)):
            return {}
        scores = network.score(lists[slate.RANKER], offered.features)
        reasons: dict[str, dict[str, float]] = {slate.article_of(name): {} for name in offered.names}
        for group in GROUPS:
            levelled, columns = offered.features.copy(), group == GROUP_OF
            levelled[:, columns] = levelled[:, columns].mean(axis=0)
            gains = scores - network.score(lists[slate.RANKER], levelled)
            for reason, gain in zip(reasons.values(), (gains - gains.mean()).tolist(), strict=True):
                reason[group] = gain
        if newcomer := _newcomer(query.request, lists):
            reasons.setdefault(newcomer, {})["tried out, as it has no views"] = float("inf")
        return reasons

    def prepare(self) -> None:
        """Learns from a made-up reader, which takes every compiled function through its first call."""
        learner = Learner(Publisher(""), {"": self})
        for step in range(2 * network.BATCH):
            for reader in ("leader", "follower"):
                article = str(step + 2 * (reader == "leader"))
                learner.add(Request("", DAY + step * MINUTE, reader=reader, article=article))
            learner.publish()
        network.score(network.first_weights(), network.first_weights()[: len(GROUP_OF)].reshape(1, -1))


def _newcomer(request: Request, lists: Lists) -> str | None:
    """Drawn evenly from the articles without views, by a hash, so that a replay gives the same replies."""
    if not (unseen := lists[slate.UNSEEN]):
        return None
    which, turn = divmod(crc32(f"{request.time} {request.reader} {request.article}".encode()), TRY_OUT_EVERY)
    return None if turn else slate.article_of(unseen[which % len(unseen)])
