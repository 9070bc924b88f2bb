"""What readers vote on, and the votes that their reading implies."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from itertools import islice
from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_array

from readnext.catalogue.entry import Entry
from readnext.catalogue.history import History
from readnext.recommenders.algorithms.rectree.tree import Floats, unit

TOP_VOTE = 10
LATEST = 50
"""How many of a reader's articles vote."""

_MIN_ARTICLES = 2
_MIN_READERS = 3
_CLUSTERING_STEPS = 8


class Topics(NamedTuple):
    """What is voted on: a number for each article that has a topic. All of it is published."""

    sizes: list[int]
    categories: dict[str, int]
    """Empty if the topics are clusters."""
    articles: dict[str, int]
    newcomers: dict[str, int]
    """The articles that got a topic after the topics were made."""

    def of(self, article: str) -> int | None:
        topic = self.articles.get(article)
        return self.newcomers.get(article) if topic is None else topic

    def vote(self, history: History) -> Floats | None:
        """Chan's frequency x (1 + recency + share of the topic visited), scaled so that the highest is 10.

        None if too little has been read to tell.
        """
        if len(history) < _MIN_ARTICLES:
            return None
        latest = dict(islice(reversed(history.items()), LATEST))
        visits: dict[int, list[int]] = {}
        for article, time in latest.items():
            if (topic := self.of(article)) is not None:
                visits.setdefault(topic, []).append(time)
        if sum(map(len, visits.values())) < _MIN_ARTICLES:
            return None
        beginning = min(latest.values())
        span = max(latest.values()) - beginning or 1
        interests = [0.0] * len(self.sizes)
        for topic, times in visits.items():
            recency, share = (max(times) - beginning) / span, len(times) / max(self.sizes[topic], len(times))
            interests[topic] = len(times) * (1 + recency + share)
        votes: Floats = np.array(interests) * (TOP_VOTE / max(interests))
        return votes

    def vote_matrix(self, histories: Iterable[History]) -> Floats:
        """A row of votes for each reader who can vote, and nothing that says who they are."""
        return np.array([votes for votes in map(self.vote, histories) if votes is not None])

    def by_category(self, entries: Iterable[Entry]) -> dict[str, int]:
        firsts = ((entry.id, entry.categories[0]) for entry in entries if entry.categories)
        return {article: self.categories[first] for article, first in firsts if first in self.categories}


def topics_of(histories: Sequence[History], entries: Mapping[str, Entry], count: int) -> Topics:
    topics = Topics([], _informative_categories(entries, count), {}, {})
    articles = topics.by_category(entries.values()) or _clusters(histories, entries, count)
    sizes = np.bincount(np.array(list(articles.values()), int)).tolist()
    return topics._replace(sizes=sizes, articles=articles)


def _informative_categories(entries: Mapping[str, Entry], count: int) -> dict[str, int]:
    """Numbers the commonest categories, or none if most articles are outside them or all in one."""
    sizes = Counter(entry.categories[0] for entry in entries.values() if entry.categories).most_common(count)
    is_informative = len(sizes) > 1 and 2 * sum(size for _, size in sizes) >= len(entries)
    return {category: topic for topic, (category, _) in enumerate(sizes)} if is_informative else {}


def _clusters(histories: Sequence[History], entries: Mapping[str, Entry], count: int) -> dict[str, int]:
    """Clusters of articles read together, by spherical k-means on who read each."""
    reads = [[id for id in islice(reversed(each), LATEST) if id in entries] for each in histories]
    readers = Counter(article for read in reads for article in read)
    articles = [article for article, number in readers.most_common() if number >= _MIN_READERS]
    if len(articles) < 2:
        return {}
    rows = {article: row for row, article in enumerate(articles)}
    pairs = [(rows[id], reader) for reader, read in enumerate(reads) for id in read if id in rows]
    row, column = np.array(pairs).T
    # Someone who reads everything says little of what belongs together.
    weights = np.bincount(column)[column] ** -0.5
    weights /= np.sqrt(np.bincount(row, weights**2))[row]
    matrix = csr_array((weights, (row, column)))
    centres = matrix[:count].toarray()  # the most read articles
    for _ in range(_CLUSTERING_STEPS):
        topics = (matrix @ centres.T).argmax(1)
        centres = unit((matrix.T @ np.eye(len(centres))[topics]).T)
    return dict(zip(articles, topics.tolist(), strict=True))
