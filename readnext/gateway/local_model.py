"""A small model in the gateway, which answers ahead of a recommender whose lists have gone stale."""

import time
from bisect import bisect_left
from collections import deque
from collections.abc import Iterable, Mapping
from itertools import islice
from operator import attrgetter

from msgspec import Struct

from readnext.durations import MINUTE
from readnext.feed.messages import PageMessage, View
from readnext.recommenders.algorithms.counting.read_next import ReadNext
from readnext.recommenders.base import Chain, Lists, Publisher, Query, Recommender
from readnext.recommenders.learner import Learner
from readnext.serving.state import Progress, PublisherState

LOCAL = "gateway"
"""Its name among a reply's `filled_by`."""

# At about that age, `adaptive` does no better on Globo than a current `read-next`.
_STALE_AFTER, _STALE_SECONDS, _STALE_VIEWS = 20 * MINUTE, 2, 200
_MAX_UNLEARNED = 10_000
_WARM_UP = 1000
_BATCH = 25
_RECOMMENDER = ReadNext()


class _Seen(Struct, gc=False):
    time: int
    at: float
    """By the monotonic clock."""
    reader: str | None
    article: str
    previous: str | None


class _WithLists(Recommender, frozen=True):
    lists: Lists

    def recommend(self, query: Query, lists: Lists) -> Iterable[str]:
        return _RECOMMENDER.recommend(query, self.lists)


class LocalModel:
    """One publisher's. While the workers keep up, it only notes each view until they have learned it."""

    def __init__(self, publisher: str) -> None:
        self._publisher = publisher
        self._unlearned: deque[_Seen] = deque(maxlen=_MAX_UNLEARNED)
        self._new = 0
        self._stale: set[str] = set()
        self._learner: Learner | None = None
        self._state = PublisherState()

    def add(self, view: PageMessage, stamp: int, progress: Mapping[str, Progress]) -> None:
        self._unlearned.append(_Seen(stamp, time.monotonic(), view.reader, view.article or "", view.previous))
        self._new += 1
        if self._new == _BATCH:
            self._new, self._stale = 0, {name for name, each in progress.items() if self._is_stale(each)}
            if self._stale:
                self._learn()
            elif self._learner:
                self._learner, self._state = None, PublisherState()
            learned = min(each.time for each in progress.values())
            while self._unlearned and self._unlearned[0].time < learned:
                self._unlearned.popleft()

    def ahead_of_stale(self, chain: Chain) -> Chain:
        if self._stale:
            for at, (name, link) in enumerate(chain):
                if name in self._stale and link.follows_trends:
                    local = _WithLists(lists=self._state.models[LOCAL])
                    return [*chain[:at], (LOCAL, local), *chain[at:]]
        return chain

    def _is_stale(self, progress: Progress) -> bool:
        """Whether a model lacks enough views to learn from, and has lacked them for long by both clocks."""
        seen = self._unlearned
        if len(seen) < _STALE_VIEWS or seen[-1].time - progress.time < _STALE_AFTER:
            return False
        first = bisect_left(seen, progress.time, key=attrgetter("time"))
        is_long = first < len(seen) and time.monotonic() - seen[first].at >= _STALE_SECONDS
        return len(seen) - first >= _STALE_VIEWS and (is_long or (not first and len(seen) == seen.maxlen))

    def _learn(self) -> None:
        count = _BATCH if self._learner else _WARM_UP
        learner = self._learner = self._learner or Learner(Publisher(self._publisher), {LOCAL: _RECOMMENDER})
        for each in reversed([*islice(reversed(self._unlearned), count)]):
            view = View(self._publisher, each.time, reader=each.reader, article=each.article)
            view.previous = each.previous
            learner.add(view)
        self._state.update_model(LOCAL, learner.publish()[LOCAL])


class LocalModels:
    def __init__(self, states: Mapping[str, PublisherState]) -> None:
        self._states = states
        self._models: dict[str, LocalModel] = {}

    def add(self, view: PageMessage, stamp: int) -> None:
        """Views that teach no worker teach nothing here."""
        state = self._states.get(view.publisher)
        if state and state.progress and view.article and not (type(view) is View and view.discounted):
            if view.publisher not in self._models:
                self._models = {id: model for id, model in self._models.items() if id in self._states}
                self._models[view.publisher] = LocalModel(view.publisher)
            self._models[view.publisher].add(view, stamp, state.progress)

    def ahead_of_stale(self, publisher: str, chain: Chain) -> Chain:
        """The chain, with the local model before the first link that it would now do better than."""
        model = self._models.get(publisher)
        return model.ahead_of_stale(chain) if model else chain
