"""The ranker: two small hidden layers and a linear path beside them, with all weights in one array."""

import numpy as np
from numpy import float32

from readnext.recommenders.algorithms.adaptive.features import FEATURES, WIDTH
from readnext.recommenders.algorithms.adaptive.records import Array, compiled, dot, inlined

BATCH = 16
MAX_CANDIDATES = 128
_HEAD, _STRIDE = 24, 8
_STANDS_FOR = np.where(np.arange(MAX_CANDIDATES) < _HEAD, 1, _STRIDE).astype(float32)
OFFSETS = np.log(_STANDS_FOR)
"""Added to the scores of a `sample`, they make up for the candidates left out (sampled softmax)."""
# With these sizes no product passes 2**18 multiplications, above which OpenBLAS would wake its threads.
_FIRST, _SECOND = 32, 16
_ENDS = tuple(np.cumsum([WIDTH * _FIRST, _FIRST, _FIRST * _SECOND, _SECOND, _SECOND, WIDTH]).tolist())
_RATE = 0.003
_AVERAGING = 0.005


def initial_weights() -> Array:
    """They rank by `linear_prior` alone."""
    weights, random = np.zeros(_ENDS[-1], float32), np.random.default_rng(0)
    first, _, second, _, _, linear = _layers(weights)
    for layer in (first, second):
        layer[:] = random.normal(0, len(layer) ** -0.5, layer.shape)
    linear[:] = linear_prior()
    return weights


def linear_prior() -> Array:
    """What is trending, read after or with the reader's articles, or read in their context."""
    weights = np.zeros(1, FEATURES)
    weights["trend"], weights["lifetime"] = (0.8, 0.2), (0.4, -0.1, 0)
    weights["total"] = 0, -0.5  # one view says little
    weights["next_share"], weights["after_previous"] = (0.1, 0.1, 0.4), 0.3
    weights["co_read_lift"], weights["history_lift"] = (0.6, 0.4), 0.4
    weights["context_lift"], weights["affinity"] = (0, 0, 0.3, 0.15, 0.15, 0.15), (0, 0.3, 0.3, 0)
    weights["since_last_visit"] = -0.15  # what was there then, the reader has passed over
    weights["from_current"] = -0.05, -0.3  # readers of an old article go on to others of its time
    weights["meaning"] = 0.2, 0.1
    return weights.view(float32)


def rescaled(weights: Array, factor: float, added: Array) -> Array:
    """Weights that score `factor` times as much as these, plus `added` times the features."""
    result = weights.copy()
    result[_ENDS[-3] :] *= factor
    result[_ENDS[-2] :] += added
    return result


@inlined
def softmax(scores: Array) -> None:
    """In place."""
    top, total = scores[0], float32(0)
    for each in scores:
        top = max(top, each)
    for row in range(len(scores)):
        scores[row] = np.exp(max(scores[row] - top, float32(-30)))
        total += scores[row]
    for row in range(len(scores)):
        scores[row] /= total


@compiled
def score(weights: Array, features: Array) -> Array:
    """Each candidate's log odds of being read next."""
    return _forward(weights, features)[0]


@compiled
def rank(weights: Array, features: Array, order: bytearray | Array) -> None:
    """Fills `order` with the candidates' rows, best first. For so few, counting beats sorting."""
    scores = _forward(weights, features)[0]
    for row in range(len(scores)):
        ahead = np.int32(0)
        for other in range(len(scores)):
            ahead += np.int32((scores[other] > scores[row]) | (scores[other] == scores[row]) & (other < row))
        order[ahead] = row


@compiled
def sample(weights: Array, features: Array, chosen: int) -> tuple[Array, int]:
    """The rows to train on, and the chosen one's place among them: the best, and evenly spaced others."""
    order = np.empty(len(features), np.uint8)
    rank(weights, features, order)
    rows, place = np.empty(len(order), np.int64), 0
    while order[place] != chosen:
        place += 1
    kept, first = 0, (place - _HEAD if place >= _HEAD else place + len(order)) % _STRIDE
    for at in range(len(order)):
        if at < _HEAD or (at - _HEAD) % _STRIDE == first:
            rows[kept] = order[at]
            kept += 1
    return rows[:kept], place if place < _HEAD else _HEAD + (place - _HEAD) // _STRIDE


@compiled
def evaluate(weights: Array, features: Array, chosen: int) -> tuple[float, float]:
    """On a `sample`: the log loss, and how many candidates come before the chosen one."""
    scores = score(weights, features)
    odds = ahead = 0.0
    for row, each in enumerate(scores):
        odds += _STANDS_FOR[row] * np.exp(np.float64(each - scores[chosen]))
        ahead += _STANDS_FOR[row] * (each > scores[chosen])
    return np.log(odds), ahead


@compiled
def add_gradient(weights: Array, gradient: Array, features: Array, chosen: int) -> None:
    """Of the softmax loss over a `sample`."""
    _, _, second, _, last, _ = _layers(weights)
    to_first, to_first_bias, to_second, to_second_bias, to_last, to_linear = _layers(gradient)
    errors, lower, upper = _forward(weights, features)
    for row in range(len(errors)):
        errors[row] += OFFSETS[row]
    softmax(errors)
    for row in range(len(errors)):
        error = errors[row] - float32(row == chosen)
        for column in range(features.shape[1]):
            to_linear[column] += error * features[row, column]
        for unit in range(upper.shape[1]):
            to_last[unit] += error * upper[row, unit]
            upper[row, unit] = error * last[unit] * (upper[row, unit] > 0)
    _accumulate(to_second, to_second_bias, lower, upper)
    below = np.dot(upper, second.T)
    for row in range(len(errors)):
        for unit in range(lower.shape[1]):
            below[row, unit] *= lower[row, unit] > 0
    _accumulate(to_first, to_first_bias, features, below)


@compiled
def adam_step(state: Array, steps: int) -> None:
    """An Adam step. The rows are the weights, their running average, the gradient and its two moments."""
    weights, average, gradient, moment1, moment2 = state[0], state[1], state[2], state[3], state[4]
    rate = float32(_RATE * np.sqrt(1 - 0.999**steps) / (1 - 0.9**steps))
    averaging = float32(max(_AVERAGING, 4 / (steps + 3)))
    for at in range(len(weights)):
        moment1[at] += float32(0.1) * (gradient[at] - moment1[at])
        moment2[at] += float32(0.001) * (gradient[at] ** 2 - moment2[at])
        weights[at] -= rate * moment1[at] / (np.sqrt(moment2[at]) + float32(1e-4))
        average[at] += averaging * (weights[at] - average[at])
        gradient[at] = 1e-15  # not zero, or the moments of an unused feature would become slow denormals


@compiled
def _layers(weights: Array) -> tuple[Array, Array, Array, Array, Array, Array]:
    a, b, c, d, e, _ = _ENDS
    first, second = weights[:a].reshape(WIDTH, _FIRST), weights[b:c].reshape(_FIRST, _SECOND)
    return first, weights[a:b], second, weights[c:d], weights[d:e], weights[e:]


@inlined
def _forward(weights: Array, features: Array) -> tuple[Array, Array, Array]:
    first, first_bias, second, second_bias, last, linear = _layers(weights)
    lower = _relu(np.dot(features, first), first_bias)
    upper = _relu(np.dot(lower, second), second_bias)
    scores = np.empty(len(features), float32)
    for row in range(len(scores)):
        scores[row] = dot(features[row], linear) + dot(upper[row], last)
    return scores, lower, upper


@inlined
def _relu(sums: Array, bias: Array) -> Array:
    for row in range(len(sums)):
        for unit in range(len(bias)):
            sums[row, unit] = max(sums[row, unit] + bias[unit], float32(0))
    return sums


@inlined
def _accumulate(to_weights: Array, to_bias: Array, inputs: Array, errors: Array) -> None:
    change = np.dot(inputs.T, errors)
    for unit in range(len(change)):
        for output in range(len(to_bias)):
            to_weights[unit, output] += change[unit, output]
    for row in range(len(errors)):
        for output in range(len(to_bias)):
            to_bias[output] += errors[row, output]
