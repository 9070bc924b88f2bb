"""RecTree: readers are sorted into cliques by their votes on topics, and offered what their clique reads."""

from collections.abc import Iterable
from itertools import islice
from statistics import mode
from typing import Annotated, Any

from msgspec import Meta, field

from readnext.catalogue.history import History, Reading
from readnext.durations import DAY
from readnext.recommenders import Batch, Changes, Lists, Model, Query, Recommender
from readnext.recommenders.algorithms.rectree import tree
from readnext.recommenders.algorithms.rectree.tree import Tree
from readnext.recommenders.algorithms.rectree.votes import Topics, topics_of
from readnext.recommenders.counting import best
from readnext.recommenders.popularity import DecayedPopularity

_MIN_LEAF = 20
_FIRST_BUILD = 200
_REPLAYED = 3000
_WITNESSES = 5
_LONGEST_BETWEEN_BUILDS = DAY


class RecTreeModel(Model):
    depth: int
    topic_count: int
    most_readers: int
    everyone: DecayedPopularity
    histories: dict[str, History] = {}
    """Of the most recently active readers, the latest last."""
    recent: list[tuple[str, str]] = []
    """The latest readers and articles, from which the leaves of a new tree start."""
    topics: Topics = field(default_factory=lambda: Topics([], {}, {}, {}))
    witnessed: dict[str, list[int]] = {}
    """For articles that have no topic yet, the topics of those read just before."""
    arrays: list[Any] = []
    """The tree."""
    leaves: list[DecayedPopularity] = []
    placed: dict[str, int] = {}
    views_to_build: int = _FIRST_BUILD
    views: int = 0
    built_at: int = 0

    def learn(self, batch: Batch) -> Changes:
        if not (batch.views or batch.changed or batch.dropped):
            return {}
        self.everyone.learn([view.article for view in batch.views], batch)
        changes: dict[str, Any] = {"everyone": self.everyone.counts()}
        newcomers = self.topics.newcomers
        for article in batch.dropped:
            newcomers.pop(article, None)
        known = len(newcomers)
        reads = [self._follow(view, view.reader) for view in batch.views if view.reader is not None]
        newcomers.update(self.topics.by_category(batch.changed))
        is_old = batch.catalogue.now - self.built_at > _LONGEST_BETWEEN_BUILDS
        if self.views >= (_FIRST_BUILD if is_old else self.views_to_build):
            changes |= {f"leaf:{leaf}": None for leaf in range(len(self.leaves))}
            self._build(batch)
            changes |= {"tree": self.arrays, "topics": self.topics[:-1], "newcomers": {}}
            reads = [read for read in self.recent if read[1] in batch.catalogue.entries]
        elif len(newcomers) != known:
            changes["newcomers"] = newcomers.copy()
        return changes | self._teach_leaves(reads, batch)

    def _follow(self, view: Reading, reader: str) -> tuple[str, str]:
        self.views += 1
        self.histories.pop(reader, None)
        self.histories[reader] = view.history
        if len(self.histories) > self.most_readers * 9 // 8:
            self.histories = dict(islice(self.histories.items(), self.most_readers // 8, None))
            self.placed = {}
        if view.previous is None:  # a new visit: their votes may have moved them
            self.placed.pop(reader, None)
        elif not self.topics.categories and self.topics.of(view.article) is None:
            self._witness(view.article, self.topics.of(view.previous))
        self.recent.append(read := (reader, view.article))
        if len(self.recent) > 2 * _REPLAYED:
            del self.recent[:_REPLAYED]
        return read

    def _witness(self, article: str, topic: int | None) -> None:
        if topic is not None:
            self.witnessed.setdefault(article, []).append(topic)
            if len(self.witnessed[article]) == _WITNESSES:
                self.topics.newcomers[article] = mode(self.witnessed.pop(article))

    def _build(self, batch: Batch) -> None:
        histories = list(self.histories.values())
        self.topics = topics_of(histories, batch.catalogue.entries, self.topic_count)
        self.witnessed, self.placed = {}, {}
        ballots = self.topics.ballots(histories)
        depth = min(self.depth, (len(ballots) // _MIN_LEAF).bit_length() - 1)
        self.arrays = list(tree.build(ballots, depth)) if depth >= 0 else []
        self.leaves = [
            DecayedPopularity(self.everyone.half_life) for _ in range(2**depth if self.arrays else 0)
        ]
        self.views_to_build = max(_FIRST_BUILD, sum(map(len, histories)) // 4)
        self.views, self.built_at = 0, batch.catalogue.now

    def _teach_leaves(self, reads: list[tuple[str, str]], batch: Batch) -> dict[str, Any]:
        if not self.leaves:
            return {}
        by_leaf: dict[int, list[str]] = (
            {leaf: [] for leaf in range(len(self.leaves))} if batch.dropped else {}
        )
        for reader, article in reads:
            if (leaf := self._leaf_of(reader)) is not None:
                by_leaf.setdefault(leaf, []).append(article)
        changes = {}
        for leaf, articles in by_leaf.items():
            attention = self.leaves[leaf]
            attention.learn(articles, batch)
            changes[f"leaf:{leaf}"] = attention.counts()
        return changes

    def _leaf_of(self, reader: str) -> int | None:
        if reader not in self.placed:
            ballot = self.topics.vote(self.histories.get(reader, {}))
            if ballot is None:
                return None
            self.placed[reader] = tree.place(ballot, Tree(*self.arrays))
        return self.placed[reader]


class RecTree(Recommender, frozen=True):
    """Fresh articles read by the reader's clique, in a tree of readers with like tastes."""

    depth: Annotated[int, Meta(ge=0, le=8)] = 3
    topics: Annotated[int, Meta(ge=2, le=100)] = 16
    readers: Annotated[int, Meta(ge=100, le=500_000)] = 20_000
    """How many of the most recently active readers the tree is built from."""
    half_life_views: Annotated[int, Meta(ge=1)] = 100
    everyone: Annotated[float, Meta(ge=0, le=1000)] = 1.0
    """The weight of the whole site's views, against the leaf's."""
    taste: Annotated[float, Meta(ge=0, le=10)] = 0.3
    """How far the predicted vote for an article's topic counts, as an exponent."""

    def model(self) -> RecTreeModel:
        return RecTreeModel(self.depth, self.topics, self.readers, DecayedPopularity(self.half_life_views))

    def recommend(self, query: Query, lists: Lists) -> Iterable[str]:
        everyone: dict[str, float] = lists.get("everyone", {})
        if not lists.get("tree"):
            return everyone
        topics, published = Topics._make([*lists["topics"], lists["newcomers"]]), Tree(*lists["tree"])
        if (ballot := topics.vote(query.history)) is None:
            return everyone
        scores = {article: self.everyone * views for article, views in everyone.items()}
        for article, views in lists.get(f"leaf:{tree.place(ballot, published)}", {}).items():
            scores[article] = scores.get(article, 0.0) + views
        lifts = (((tree.predict(ballot, published) + 1) / (published.profiles[0] + 1)) ** self.taste).tolist()
        for article in scores:
            if (topic := topics.of(article)) is not None:
                scores[article] *= lifts[topic]
        return best(scores, scores)
