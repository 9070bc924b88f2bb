"""Trains the ranker on what readers went on to read, and promotes it once it has won on later traffic."""

from collections import Counter
from itertools import takewhile

import numpy as np
from msgspec import Struct, field

from readnext.catalogue.history import VISIT, Reading
from readnext.durations import DAY, SECOND
from readnext.recommenders import Lists
from readnext.recommenders.algorithms.adaptive import candidates
from readnext.recommenders.algorithms.adaptive.features import WIDTH
from readnext.recommenders.algorithms.adaptive.ranker import network
from readnext.recommenders.algorithms.adaptive.ranker.stacking import StackedRegression
from readnext.recommenders.algorithms.adaptive.records import Array, compiled, spread

MAX_PENDING = MAX_REPLAY_BUFFER = 2048
_REPLAYS = 2
_WHEN_LATE = 0.25
"""The share of views that a late worker makes examples of. Stale counts would cost far more hits."""
_MAX_ALIKE = 5
"""Of one transition in one batch. A burst that the lists know nothing of would teach that counts mislead."""
_WAIT_FOR_PREVIOUS = DAY
_FIRST_TRIAL, _LONGEST_TRIAL = 20, 1000
_SHOWN = 6
_LIMIT = np.float32(127)
_STEP = np.float32(1 / 16)
"""Features are stored as multiples of this, a byte each."""


class TrainingBudget(Struct):
    """Limits work by message time, so that it is the same however the messages are batched."""

    every: int
    burst: int
    used_until: int = 0

    def take(self, now: int) -> bool:
        if self.used_until > now:
            return False
        self.used_until = max(self.used_until, now - self.burst * self.every) + self.every
        return True


class PendingExample(Struct, array_like=True, gc=False):
    """A request's candidates and features, until its reader's next view labels them."""

    time: int
    article: str
    previous: str | None
    names: list[str]
    features: Array


class Trial(Struct):
    """A frozen copy of the weights in training, against those that serve, on reads that are new to both."""

    challenger: Array
    length: int
    evaluated: int = 0
    loss_saved: float = 0
    hits_gained: int = 0

    def evaluate(self, champion: Array, features: Array, chosen: int) -> None:
        old_loss, old_rank = network.evaluate(champion, features, chosen)
        new_loss, new_rank = network.evaluate(self.challenger, features, chosen)
        self.evaluated += 1
        self.loss_saved += old_loss - new_loss
        self.hits_gained += (new_rank < _SHOWN) - (old_rank < _SHOWN)

    @property
    def is_won(self) -> bool:
        return self.loss_saved > 0 and self.hits_gained >= 0


def _initial_state() -> Array:
    state = np.zeros((5, len(weights := network.initial_weights())), np.float32)
    state[:2] = weights
    return state


def _initial_regression() -> StackedRegression:
    """Whatever trust it puts in the network, at first a fifth, it takes from the linear prior.

    Its last input is a sample's offset, whose weight stays 1.
    """
    linear, to_network = np.append(network.linear_prior(), (0, 1)), np.append(-network.linear_prior(), (1, 0))
    covariance = np.diag([0.035**2] * WIDTH + [0, 0]) + 0.4**2 * np.outer(to_network, to_network)
    return StackedRegression.starting_at(linear + to_network / 5, covariance)


def _key(view: Reading, article: str) -> str:
    """Unknown readers are told apart only by their page and context."""
    message = view.message
    return view.reader or f"\0{article} {message.region} {message.device} {message.os}"


class Trainer(Struct):
    without: str = ""
    champion: Array = field(default_factory=network.initial_weights)
    state: Array = field(default_factory=_initial_state)
    regression: StackedRegression = field(default_factory=_initial_regression)
    trial: Trial | None = None
    pending: dict[str, PendingExample] = {}
    """By `_key`, oldest first."""
    replay_buffer: list[tuple[Array, int]] = []
    """Recent examples, which a quiet site has the time to learn from again."""
    example_budget: TrainingBudget = field(default_factory=lambda: TrainingBudget(SECOND, 1000))
    gradient_budget: TrainingBudget = field(default_factory=lambda: TrainingBudget(SECOND // 2, 1500))
    labels: int = 0
    examples: int = 0
    gradients: int = 0
    anonymous_until: int = 0
    """Unknown readers' requests are kept only on a site whose views tell where they came from."""

    def observe(self, views: list[Reading], shares: list[float], lists: Lists, is_late: bool) -> None:
        """`lists` are what the gateways had when these views were made.

        A view's share is its chance of labelling an example.
        """
        labelled = Counter[tuple[str, str]]()
        for view, share in zip(views, shares, strict=True):
            if view.reader is None:
                if view.previous:
                    self.anonymous_until = view.time + _WAIT_FOR_PREVIOUS
                elif view.time > self.anonymous_until:
                    continue
            example = self.pending.pop(_key(view, view.previous or ""), None)
            if example and example.article == view.previous and view.time - example.time <= VISIT:
                labelled[example.article, view.article] += 1
                self.labels += 1
                if labelled[example.article, view.article] <= _MAX_ALIKE and spread(self.labels) < share:
                    self._label(example, view)
            if (not is_late or spread(view.time) < _WHEN_LATE) and self.example_budget.take(view.time):
                self._add_pending(_key(view, view.article), view, lists)

    def _add_pending(self, key: str, view: Reading, lists: Lists) -> None:
        pending = self.pending
        pending.pop(key, None)
        for gone in list(takewhile(lambda each: view.time - pending[each].time > VISIT, pending)):
            del pending[gone]
        if len(pending) == MAX_PENDING:
            return
        if offered := candidates.gather(view.message, view.history, lists, self.without):
            features = _quantised(offered.features)
            pending[key] = PendingExample(view.time, view.article, view.previous, offered.names, features)

    def _label(self, example: PendingExample, view: Reading) -> None:
        names, name = example.names, candidates.RECORD + view.article
        if name not in names or view.article == example.previous:
            return
        read = {
            candidates.RECORD + id for id in (*view.history, example.previous) if id and id != view.article
        }
        is_eligible = np.ones(len(names), bool)
        is_eligible[list(map(names.index, read.intersection(names)))] = False
        packed = example.features[is_eligible]
        chosen = int(np.count_nonzero(is_eligible[: names.index(name)]))
        rows, chosen = network.sample(self.champion, features := packed * _STEP, chosen)
        packed, features = packed[rows], features[rows]
        self._run_trial(features, chosen)
        # First, as the example must be new to the network.
        self.regression.learn(self.state[1], features, chosen, network.OFFSETS[: len(rows), None])
        place = self.examples % MAX_REPLAY_BUFFER
        self.replay_buffer[place : place + 1] = [(packed, chosen)]
        self.examples += 1
        self.gradient_budget.take(view.time)  # a new example is learnt in any case
        self._learn(features, chosen)
        for _ in range(_REPLAYS):
            if self.gradient_budget.take(view.time):
                packed, chosen = self.replay_buffer[int(spread(self.gradients) * len(self.replay_buffer))]
                self._learn(packed * _STEP, chosen)

    def _learn(self, features: Array, chosen: int) -> None:
        network.add_gradient(self.state[0], self.state[2], features, chosen)
        self.gradients += 1
        if self.gradients % network.BATCH == 0:
            network.adam_step(self.state, self.gradients // network.BATCH)

    def _run_trial(self, features: Array, chosen: int) -> None:
        if trial := self.trial:
            trial.evaluate(self.champion, features, chosen)
            if trial.evaluated < trial.length:
                return
            if trial.is_won:
                self.champion = trial.challenger
        self.trial = Trial(
            self.regression.folded_into(self.state[1]),
            min(_FIRST_TRIAL + self.examples // 64, _LONGEST_TRIAL),
        )


@compiled
def _quantised(features: Array) -> Array:
    packed = np.empty(features.shape, np.int8)
    for row in range(len(features)):
        for column in range(features.shape[1]):
            packed[row, column] = min(max(np.rint(features[row, column] / _STEP), -_LIMIT), _LIMIT)
    return packed
