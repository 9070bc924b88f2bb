"""RecTree: readers are sorted into cliques by their votes on topics, and offered what their clique reads."""

from collections.abc import Iterable
from itertools import islice
from statistics import mode
from typing import Annotated, Any

from msgspec import Meta, field

from readnext.catalogue.history import History, Merge, Reading
from readnext.durations import DAY
from readnext.recommenders import Batch, Changes, Lists, Model, Query, Recommender
from readnext.recommenders.algorithms.rectree import tree
from readnext.recommenders.algorithms.rectree.tree import Tree
from readnext.recommenders.algorithms.rectree.votes import Topics, topics_of
from readnext.recommenders.decayed_counts import DecayedPopularity, best

_MIN_LEAF = 20
_FIRST_BUILD = 200
_REPLAYED = 3000
_TOPIC_SAMPLES = 5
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
    preceding_topics: dict[str, list[int]] = {}
    """For articles that have no topic yet, the topics of those read just before."""
    arrays: list[Any] = []
    """The tree."""
    leaves: list[DecayedPopularity] = []
    placed: dict[str, int] = {}
    views_to_build: int = _FIRST_BUILD
    views: int = 0
    built_at: int = 0

    def learn(self, batch: Batch) -> Changes:
        if not (batch.views or batch.changed or batch.dropped or batch.merges):
            return {}
        self.everyone.learn([view.article for view in batch.views], batch)
        changes: dict[str, Any] = {"everyone": self.everyone.counts()}
        newcomers = self.topics.newcomers
        for article in batch.dropped:
            newcomers.pop(article, None)
        known = len(newcomers)
        reads = [self._add_view(view, view.reader) for view in batch.views if view.reader is not None]
        for merge in batch.merges:
            self._merge(merge)
        newcomers.update(self.topics.by_category(batch.changed))
        is_old = batch.catalogue.now - self.built_at > _LONGEST_BETWEEN_BUILDS
        if self.views >= (_FIRST_BUILD if is_old else self.views_to_build):
            changes |= {f"leaf:{leaf}": None for leaf in range(len(self.leaves))}
            self._build(batch)
            changes |= {"tree": self.arrays, "topics": self.topics[:-1], "newcomers": {}}
            reads = [read for read in self.recent if read[1] in batch.catalogue.entries]
        elif len(newcomers) != known:
            changes["newcomers"] = newcomers.copy()
        return changes | self._update_leaves(reads, batch)

    def _add_view(self, view: Reading, reader: str) -> tuple[str, str]:
        self.views += 1
        self.histories.pop(reader, None)
        self.histories[reader] = view.history
        if len(self.histories) > self.most_readers * 9 // 8:
            self.histories = dict(islice(self.histories.items(), self.most_readers // 8, None))
            self.placed = {}
        if view.previous is None:  # a new visit: their votes may have moved them
            self.placed.pop(reader, None)
        elif not self.topics.categories and self.topics.of(view.article) is None:
            self._infer_topic(view.article, self.topics.of(view.previous))
        self.recent.append(read := (reader, view.article))
        if len(self.recent) > 2 * _REPLAYED:
            del self.recent[:_REPLAYED]
        return read

    def _merge(self, merge: Merge) -> None:
        if self.histories.pop(merge.anonymous, None) and merge.history:
            self.histories.pop(merge.reader, None)
            self.histories[merge.reader] = merge.history
            self.placed.pop(merge.reader, None)

    def _infer_topic(self, article: str, topic: int | None) -> None:
        if topic is not None:
            self.preceding_topics.setdefault(article, []).append(topic)
            if len(self.preceding_topics[article]) == _TOPIC_SAMPLES:
                self.topics.newcomers[article] = mode(self.preceding_topics.pop(article))

    def _build(self, batch: Batch) -> None:
        histories = list(self.histories.values())
        self.topics = topics_of(histories, batch.catalogue.entries, self.topic_count)
        self.preceding_topics, self.placed = {}, {}
        votes = self.topics.vote_matrix(histories)
        depth = min(self.depth, (len(votes) // _MIN_LEAF).bit_length() - 1)
        self.arrays = list(tree.build(votes, depth)) if depth >= 0 else []
        leaves = 2**depth if self.arrays else 0
        self.leaves = [DecayedPopularity(self.everyone.half_life) for _ in range(leaves)]
        self.views_to_build = max(_FIRST_BUILD, sum(map(len, histories)) // 4)
        self.views, self.built_at = 0, batch.catalogue.now

    def _update_leaves(self, reads: list[tuple[str, str]], batch: Batch) -> dict[str, Any]:
        if not self.leaves:
            return {}
        by_leaf: dict[int, list[str]] = {leaf: [] for leaf in range(len(self.leaves)) if batch.dropped}
        for reader, article in reads:
            if (leaf := self._leaf_of(reader)) is not None:
                by_leaf.setdefault(leaf, []).append(article)
        changes = {}
        for leaf, articles in by_leaf.items():
            popularity = self.leaves[leaf]
            popularity.learn(articles, batch)
            changes[f"leaf:{leaf}"] = popularity.counts()
        return changes

    def _leaf_of(self, reader: str) -> int | None:
        if reader not in self.placed:
            votes = self.topics.vote(self.histories.get(reader, {}))
            if votes is None:
                return None
            self.placed[reader] = tree.place(votes, Tree(*self.arrays))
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

    version = 2

    def model(self) -> RecTreeModel:
        return RecTreeModel(self.depth, self.topics, self.readers, DecayedPopularity(self.half_life_views))

    def recommend(self, query: Query, lists: Lists) -> Iterable[str]:
        everyone: dict[str, float] = lists.get("everyone", {})
        if not lists.get("tree"):
            return everyone
        topics, published = Topics._make([*lists["topics"], lists["newcomers"]]), Tree(*lists["tree"])
        if (votes := topics.vote(query.history)) is None:
            return everyone
        scores = {article: self.everyone * views for article, views in everyone.items()}
        for article, views in lists.get(f"leaf:{tree.place(votes, published)}", {}).items():
            scores[article] = scores.get(article, 0.0) + views
        lifts = (((tree.predict(votes, published) + 1) / (published.profiles[0] + 1)) ** self.taste).tolist()
        for article in scores:
            if (topic := topics.of(article)) is not None:
                scores[article] *= lifts[topic]
        return best(scores, scores)
