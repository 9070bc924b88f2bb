"""A Bayesian softmax regression over the features and a network's score, which folds into that network.

It learns from few examples, and finds out how far the network is to be trusted. Serving pays nothing for it.
"""

from typing import Self

import numpy as np
from msgspec import Struct

from readnext.recommenders.algorithms.adaptive.features import WIDTH
from readnext.recommenders.algorithms.adaptive.ranker import network
from readnext.recommenders.algorithms.adaptive.records import Array, compiled

_DRIFT = 2e-5
"""How far each example takes the covariance back to the prior, so that learning never stops."""


class StackedRegression(Struct):
    """Its inputs are the features, the network's score, and then any that only training sees."""

    mean: Array
    covariance: Array
    prior: Array
    """The covariance that it starts with."""

    @classmethod
    def starting_at(cls, mean: Array, covariance: Array) -> Self:
        return cls(mean.astype(np.float32), covariance.copy(), covariance)

    def learn(self, weights: Array, features: Array, chosen: int, extra: Array) -> None:
        inputs = np.concatenate((features, network.score(weights, features)[:, None], extra), axis=1)
        _newton_step(self.mean, self.covariance, self.prior, inputs, chosen)

    def folded_into(self, weights: Array) -> Array:
        return network.rescaled(weights, self.mean[WIDTH], self.mean[:WIDTH])


@compiled
def _newton_step(mean: Array, covariance: Array, prior: Array, inputs: Array, chosen: int) -> None:
    """An online Newton step, in which the gradient's outer product stands for the Hessian."""
    size, errors = len(mean), np.dot(inputs, mean)
    network.softmax(errors)
    errors[chosen] -= 1
    gradient, step, curvature = np.dot(errors, inputs), np.zeros(size), 1.0
    for row in range(size):
        for column in range(size):
            step[row] += covariance[row, column] * gradient[column]
        curvature += step[row] * gradient[row]
    for row in range(size):
        mean[row] -= step[row] / curvature
        for column in range(size):
            change = _DRIFT * (prior[row, column] - covariance[row, column])
            covariance[row, column] += change - step[row] * step[column] / curvature
