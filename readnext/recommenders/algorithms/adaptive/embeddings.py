"""Learned vectors: a reader's is the sum of their context's and their articles', and meets a candidate's.

Each onward view is one step of sampled softmax against other articles being read at the time. Since those are
drawn by popularity, the product of the vectors learns how much likelier than others this reader is.
"""

import numpy as np
from numpy import float32

from readnext.recommenders.algorithms.adaptive.records import DIMENSIONS, TRAIL, Array, Record, dot, inner

CONTEXT, CURRENT, THIS_VISIT, EARLIER = range(4)
RIVALS = 24
_RATE = float32(0.4)
_SHRINKAGE = float32(0.02)
_STRAIN_KEPT = float32(0.995)
_RECENCY = (0.96 ** np.arange(TRAIL)).astype(float32)
_WEIGHTS = _RECENCY / np.sqrt(_RECENCY.cumsum())[:, None]
"""By the length of the trail less one, then by the place in it."""


@inner
def reader_vectors(articles: Array, trail: Array, visit: int, contexts: Array, slots: Array) -> Array:
    """The four parts of a reader's vector."""
    parts = np.zeros((4, DIMENSIONS), float32)
    for slot in slots:
        _add(parts[CONTEXT], contexts[slot], float32(0.5))
    _add(parts[CURRENT], articles[trail[0]].as_current, float32(1))
    for back, row in enumerate(trail):
        _add(
            parts[THIS_VISIT if back < visit else EARLIER],
            articles[row].as_read,
            _WEIGHTS[len(trail) - 1, back],
        )
    return parts


@inner
def learn_step(
    site: Record, articles: Array, read: Array, visit: int, contexts: Array, slots: Array, rivals: Array
) -> None:
    """Learns that a reader went on to `read[0]` from the rest of `read`, and not to one of the `rivals`."""
    trail = read[1:]
    parts = reader_vectors(articles, trail, visit - 1, contexts, slots)
    reader, pull = np.zeros(DIMENSIONS, float32), np.zeros(DIMENSIONS, float32)
    for part in range(len(parts)):
        _add(reader, parts[part], float32(1))
    odds, total = np.zeros(len(rivals) + 1, float32), float32(0)
    for at in range(len(odds)):
        row = rivals[at - 1] if at else read[0]
        is_open = row != 0
        for other in trail:
            is_open &= other != row
        if is_open:
            odds[at] = np.exp(max(min(dot(reader, articles[row].appeal), float32(30)), float32(-30)))
            total += odds[at]
    for at in range(len(odds)):
        if odds[at]:
            article, error = articles[rivals[at - 1] if at else read[0]], odds[at] / total - float32(at == 0)
            _add(pull, article.appeal, error)
            article.strain[0] = _descend(article.appeal, article.strain[0], reader, error)
    for slot in slots:
        contexts[slot, -1] = _descend(contexts[slot], contexts[slot, -1], pull, float32(0.5))
    for back, row in enumerate(trail):
        if row:
            article = articles[row]
            if back == 0:
                article.strain[1] = _descend(article.as_current, article.strain[1], pull, float32(1))
            article.strain[2] = _descend(
                article.as_read, article.strain[2], pull, _WEIGHTS[len(trail) - 1, back]
            )
    for record, memory in ((articles[read[0]], 120), (site, 500)):
        rate = float32(1 / min(record.total + 2, memory))
        for at in range(DIMENSIONS):
            record.audience[at] += rate * (parts[THIS_VISIT, at] + parts[EARLIER, at] - record.audience[at])


@inner
def _add(vector: Array, other: Array, weight: float32) -> None:
    for at in range(len(vector)):
        vector[at] += weight * other[at]


@inner
def _descend(vector: Array, strain: float32, gradient: Array, weight: float32) -> float32:
    """An AdaGrad step that slowly forgets, so that a vector follows its article's changing audience."""
    strain = strain * _STRAIN_KEPT + dot(gradient, gradient) * weight * weight
    step = _RATE * weight / np.sqrt(strain + float32(0.1))
    kept = float32(1) - _SHRINKAGE * abs(step)
    for at in range(len(gradient)):
        vector[at] = vector[at] * kept - step * gradient[at]
    return strain
