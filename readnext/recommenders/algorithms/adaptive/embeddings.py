"""Embeddings. A reader's is the sum of their context's and their articles', and scores by dot product.

Each onward view is one step of sampled softmax against other articles being read at the time. Since those are
drawn by popularity, the product of the vectors learns how much likelier than others this reader is.
"""

import numpy as np
from numpy import float32

from readnext.recommenders.algorithms.adaptive.records import DIMENSIONS, WINDOW, Array, Record, dot, inlined

CONTEXT, CURRENT, THIS_VISIT, EARLIER = range(4)
NEGATIVES = 24
_RATE = float32(0.4)
_SHRINKAGE = float32(0.02)
_ACCUMULATOR_DECAY = float32(0.995)
_RECENCY = (0.96 ** np.arange(WINDOW)).astype(float32)
_WEIGHTS = _RECENCY / np.sqrt(_RECENCY.cumsum())[:, None]
"""By the length of the sequence less one, then by the place in it."""


@inlined
def reader_vectors(articles: Array, sequence: Array, visit: int, contexts: Array, slots: Array) -> Array:
    """The four parts of a reader's vector."""
    parts = np.zeros((4, DIMENSIONS), float32)
    for slot in slots:
        _add(parts[CONTEXT], contexts[slot], float32(0.5))
    _add(parts[CURRENT], articles[sequence[0]].as_current, float32(1))
    for back, row in enumerate(sequence):
        part = THIS_VISIT if back < visit else EARLIER
        _add(parts[part], articles[row].as_read, _WEIGHTS[len(sequence) - 1, back])
    return parts


@inlined
def learn_step(
    site: Record, articles: Array, read: Array, visit: int, contexts: Array, slots: Array, negatives: Array
) -> None:
    """Learns that a reader went on to `read[0]` from the rest of `read`, and not to the `negatives`."""
    sequence = read[1:]
    parts = reader_vectors(articles, sequence, visit - 1, contexts, slots)
    reader, gradient = np.zeros(DIMENSIONS, float32), np.zeros(DIMENSIONS, float32)
    for part in range(len(parts)):
        _add(reader, parts[part], float32(1))
    odds, total = np.zeros(len(negatives) + 1, float32), float32(0)
    for at in range(len(odds)):
        row = negatives[at - 1] if at else read[0]
        is_eligible = row != 0
        for other in sequence:
            is_eligible &= other != row
        if is_eligible:
            odds[at] = np.exp(max(min(dot(reader, articles[row].as_candidate), float32(30)), float32(-30)))
            total += odds[at]
    for at in range(len(odds)):
        if odds[at]:
            article = articles[negatives[at - 1] if at else read[0]]
            error = odds[at] / total - float32(at == 0)
            _add(gradient, article.as_candidate, error)
            article.accumulator[0] = _adagrad(article.as_candidate, article.accumulator[0], reader, error)
    for slot in slots:
        contexts[slot, -1] = _adagrad(contexts[slot], contexts[slot, -1], gradient, float32(0.5))
    for back, row in enumerate(sequence):
        if row:
            article, sums = articles[row], articles[row].accumulator
            if back == 0:
                sums[1] = _adagrad(article.as_current, sums[1], gradient, float32(1))
            sums[2] = _adagrad(article.as_read, sums[2], gradient, _WEIGHTS[len(sequence) - 1, back])
    for record, memory in ((articles[read[0]], 120), (site, 500)):
        rate = float32(1 / min(record.total + 2, memory))
        for at in range(DIMENSIONS):
            record.audience[at] += rate * (parts[THIS_VISIT, at] + parts[EARLIER, at] - record.audience[at])


@inlined
def _add(vector: Array, other: Array, weight: float32) -> None:
    for at in range(len(vector)):
        vector[at] += weight * other[at]


@inlined
def _adagrad(vector: Array, accumulator: float32, gradient: Array, weight: float32) -> float32:
    """An AdaGrad step that slowly forgets, so that a vector follows its article's changing audience."""
    accumulator = accumulator * _ACCUMULATOR_DECAY + dot(gradient, gradient) * weight * weight
    step = _RATE * weight / np.sqrt(accumulator + float32(0.1))
    kept = float32(1) - _SHRINKAGE * abs(step)
    for at in range(len(gradient)):
        vector[at] = vector[at] * kept - step * gradient[at]
    return accumulator
