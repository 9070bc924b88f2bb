"""The tree of typical profiles. It is built from bare votes, and placing a reader needs nothing but it."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]

_MOST_STEPS = 30


class Tree(NamedTuple):
    """All that is published. Node n has the children 2n + 1 and 2n + 2, and the leaves come last."""

    profiles: Floats
    """Each node's mean vote for each topic."""
    directions: Floats
    """The same, centred on the root's and of length 1: a dot product with one is a correlation."""
    cuts: Floats
    """For each inner node, how much closer to its right child a reader must be to go there."""

    @property
    def leaves(self) -> int:
        return len(self.cuts) + 1


def unit(vectors: Floats) -> Floats:
    scaled: Floats = vectors / (np.sqrt((vectors * vectors).sum(-1, keepdims=True)) + 1e-12)
    return scaled


def build(votes: Floats, depth: int) -> Tree:
    """Splits the rows in half by two-means, and each half again. It needs 2 ** depth rows at least."""
    random, mean = np.random.default_rng(0), votes.mean(0)
    points = unit(votes - mean)
    groups, cuts = [np.arange(len(votes))], []
    for node in range(2**depth - 1):
        members = groups[node]
        goes_right, cut = _halve(votes[members] - mean, points[members], random)
        groups += [members[~goes_right], members[goes_right]]
        cuts.append(cut)
    profiles = np.array([votes[members].mean(0) for members in groups])
    return Tree(profiles, unit(profiles - mean), np.array(cuts))


def _halve(centred: Floats, points: Floats, random: np.random.Generator) -> tuple[NDArray[np.bool], float]:
    """Two-means in which the cut is at the median and not midway, which keeps the tree balanced."""
    first = points[random.integers(len(points))]
    margins = points @ (points[np.argmin(points @ first)] - first)
    goes_right, total, half = np.zeros(len(points), bool), centred.sum(0), len(points) // 2
    for _ in range(_MOST_STEPS):
        before, goes_right = goes_right, np.zeros(len(points), bool)
        goes_right[np.argpartition(margins, half)[half:]] = True
        right = goes_right @ centred
        margins = points @ (unit(right) - unit(total - right))
        if np.array_equal(goes_right, before):
            break
    return goes_right, float(np.partition(margins, (half - 1, half))[half - 1 : half + 1].mean())


def correlations(votes: Floats, tree: Tree) -> Floats:
    """Pearson's coefficient with each node's profile, about each topic's mean vote (formula 2)."""
    return tree.directions @ unit(votes - tree.profiles[0])


def place(votes: Floats, tree: Tree) -> int:
    """The reader's leaf, counted from 0."""
    closeness, node = correlations(votes, tree).tolist(), 0
    while node < len(tree.cuts):
        node = 2 * node + (2 if closeness[2 * node + 2] - closeness[2 * node + 1] > tree.cuts[node] else 1)
    return node - len(tree.cuts)


def predict(votes: Floats, tree: Tree) -> Floats:
    """A vote for every topic: the mean of the leaves' typical profiles, each weighed by its correlation."""
    weights = np.maximum(correlations(votes, tree)[-tree.leaves :], 0) + 1e-9
    predicted: Floats = weights @ tree.profiles[-tree.leaves :] / weights.sum()
    return predicted
