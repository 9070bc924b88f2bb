"""The 2017 system: item-based collaborative filtering, rebuilt from each batch of views in turn."""

from collections.abc import Iterable
from typing import Annotated, Any, Literal

import numpy as np
from msgspec import Meta
from numpy.typing import NDArray
from scipy.sparse import csr_array
from scipy.special import xlogy

from readnext.catalogue.history import MAX_HISTORY, VISIT
from readnext.recommenders import Batch, Changes, Lists, Model, Query, Recommender
from readnext.recommenders.base import LIST_LENGTH

Counts = NDArray[np.float64]
Similarity = Literal["tanimoto", "llr"]

_ROWS_AT_ONCE = 512  # bounds the memory that the pairs take


def tanimoto(both: Counts, first: Counts, second: Counts, readers: int) -> Counts:
    """The readers of both articles over the readers of either."""
    return both / (first + second - both)


def log_likelihood(both: Counts, first: Counts, second: Counts, readers: int) -> Counts:
    """Dunning's G² for the two articles' 2x2 table of readers, scaled as Mahout does: 1 - 1 / (1 + G²)."""

    def sum_xlogx(*counts: Counts) -> Any:
        return sum(xlogy(count, count) for count in counts)

    cells = sum_xlogx(both, first - both, second - both, readers - first - second + both)
    margins = sum_xlogx(first, readers - first, second, readers - second)
    ratio: Counts = np.maximum(2 * (cells - margins + xlogy(readers, readers)), 0)
    return 1 - 1 / (1 + ratio)


def neighbours(
    read: Iterable[Iterable[str]], similarity: Similarity, allowed: set[str]
) -> dict[str, list[str]]:
    """Each article's most similar `allowed` ones, given what each reader read. Ties go to the more read."""
    numbers: dict[str, int] = {}
    columns, ends = [], [0]
    for articles in read:
        columns += [numbers.setdefault(article, len(numbers)) for article in articles]
        ends.append(len(columns))
    if not numbers:
        return {}
    ids = np.array(list(numbers), dtype=object)
    by_reader = csr_array((np.ones(len(columns)), np.array(columns), np.array(ends)))
    by_article, totals = by_reader.T.tocsr(), np.bincount(columns).astype(np.float64)
    is_allowed = np.array([article in allowed for article in numbers])
    measure, lists = tanimoto if similarity == "tanimoto" else log_likelihood, {}
    for start in range(0, len(ids), _ROWS_AT_ONCE):
        pairs = by_article[start : start + _ROWS_AT_ONCE] @ by_reader
        firsts = np.repeat(totals[start : start + _ROWS_AT_ONCE], np.diff(pairs.indptr))
        scores = measure(pairs.data, firsts, totals[pairs.indices], len(ends) - 1)
        for row, (low, high) in enumerate(zip(pairs.indptr, pairs.indptr[1:], strict=False), start):
            others = pairs.indices[low:high]
            is_kept = is_allowed[others] & (others != row)
            others = others[is_kept]
            if len(others):
                order = np.lexsort((others, -totals[others], -scores[low:high][is_kept]))
                lists[ids[row]] = ids[others[order[:LIST_LENGTH]]].tolist()
    return lists


class ItemCFModel(Model):
    similarity: Similarity
    batch_size: int
    views: int = 0
    read: dict[str, dict[str, None]] = {}
    """Each known reader's articles in the batch being gathered."""
    published: dict[str, None] = {}

    def learn(self, batch: Batch) -> Changes:
        changes: dict[str, list[str] | None] = {}
        for article in batch.dropped:
            if article in self.published:
                del self.published[article]
                changes[article] = None
        for view in batch.views:
            if view.reader is not None:
                articles = self.read.setdefault(view.reader, {})
                if len(articles) < MAX_HISTORY:  # a crawler would pair every article with every other
                    articles[view.article] = None
            self.views += 1
            if self.views == self.batch_size:
                changes |= self._rebuild(batch)
        for merge in batch.merges:
            if moved := self.read.pop(merge.anonymous, None):
                articles = self.read.get(merge.reader, {}) | moved
                self.read[merge.reader] = dict.fromkeys(list(articles)[:MAX_HISTORY])
        return changes

    def _rebuild(self, batch: Batch) -> dict[str, list[str] | None]:
        similar = neighbours(self.read.values(), self.similarity, batch.catalogue.recommendable)
        lists = {article: top for article, top in similar.items() if article in batch.catalogue.entries}
        changes: dict[str, list[str] | None] = {**self.published, **lists}
        self.views, self.read, self.published = 0, {}, dict.fromkeys(lists)
        return changes


class ItemCFTanimoto(Recommender, frozen=True):
    """Articles with the same readers as the current one in the last 50,000 views, by Tanimoto coefficient."""

    batch_size: Annotated[int, Meta(ge=2, le=5_000_000)] = 50_000

    fallback = ("ring",)
    memory = VISIT

    def model(self) -> Model:
        return ItemCFModel("tanimoto", self.batch_size)

    def recommend(self, query: Query, lists: Lists) -> Iterable[str]:
        similar: list[str] = lists.get(query.request.article or "", [])
        return similar


class ItemCFLogLikelihood(ItemCFTanimoto, frozen=True):
    """Articles with the same readers as the current one in the last 50,000 views, by log-likelihood ratio."""

    def model(self) -> Model:
        return ItemCFModel("llr", self.batch_size)
