"""A job: attributes one publisher's clicks, and keeps its metrics."""

import math
import time
from collections import deque

import msgspec
from gridfs.errors import CorruptGridFile
from msgspec import Struct

from readnext.analytics.attribution import LATENESS, ClickAttributor
from readnext.analytics.attribution_state import AttributedClick, AttributionState, ServedList
from readnext.analytics.frequency_cap import STATISTICS, FrequencyCap
from readnext.analytics.rollups import RollupBuilder, RollupChanges
from readnext.durations import DAY
from readnext.feed.messages import Message, Reply, Request, View
from readnext.process import log
from readnext.serving.editorial import PINNED
from readnext.settings import Settings
from readnext.storage.mongo.api_keys import ApiKeys
from readnext.storage.mongo.metrics import MetricsStore, StaleWriter
from readnext.storage.mongo.snapshots import Snapshot
from readnext.storage.redis.leases import Lease
from readnext.storage.redis.lists import ListWriter
from readnext.storage.redis.streams import encode, position_at, time_at
from readnext.storage.stores import Stores
from readnext.workers.runtime.job import Job, RecentIds

__all__ = ["STATISTICS", "MetricsCounter", "StatisticsJob"]

_VERSION = "1"
_MAX_BATCH_ROWS = 15_000  # keeps a batch well within one MongoDB document
_SNAPSHOT_SECONDS = 300
_SAVE_SECONDS = 1
_PROMPT_SAVES = 12
"""A save costs much the same whatever it holds, so only this many in a row come without a pause."""


class MetricsCounter:
    """From messages to metrics in MongoDB, each counted once."""

    def __init__(self, metrics: MetricsStore, settings: Settings, publisher: str) -> None:
        self.publisher = publisher
        self.position = 0
        self._metrics, self._settings = metrics, settings.of(publisher)
        self._rollups = RollupBuilder(self._settings.timezone, [PINNED])
        self._attributor = ClickAttributor(self._settings.click_window, self)
        self._saved = self._sealed = self._added = self._rows = 0
        self._tested: set[str | None] = set()
        self._batches: deque[tuple[int, bytes]] = deque()

    def count_request(self, served: ServedList, sign: int) -> None:
        self._rollups.count_request(served, sign)

    def count_click(self, click: AttributedClick, served: ServedList | None, sign: int) -> None:
        self._rollups.count_click(click, served, sign)

    def add(self, position: int, message: Message) -> None:
        """Messages that the metrics hold already only rebuild the attributor's state."""
        if self._rows > _MAX_BATCH_ROWS:  # that is the most they could be, and most rows recur
            self._rows = self._rollups.count_rows(len(self._tested))
            if self._rows > _MAX_BATCH_ROWS // 2:
                self.seal()
        if self._rows and self._added <= self._sealed < position:
            self.seal()
        arrived, rows = time_at(position), 1
        if self._attributor.add(message, arrived):
            self._rollups.add_activity(message, arrived)
            if not isinstance(message, (View, Request)):
                self._rollups.add(message)
                rows = 10
        if type(message) is Reply:
            rows += len(message.articles)
            if message.phase:
                self._tested.add(message.placement)
        self._rows += rows + len(self._tested)  # a message may change its reader's outcome in each
        self.position = self._added = position

    def seal(self) -> None:
        """Makes a batch of what has been added."""
        changes, self._rows = self._rollups.take(), 0
        if self._added > self._sealed:
            self._batches.append((self._added, encode(changes)))
            self._sealed = self._added

    def write(self) -> None:
        """Stores the sealed batches. It may run beside `add`, and be tried again after a failure."""
        stored = self._metrics.recover(self.publisher) if self._batches else 0
        while self._batches:
            position, changes = self._batches[0]
            if position != stored:
                self._metrics.add(
                    self.publisher, self._saved, position, msgspec.msgpack.decode(changes, type=RollupChanges)
                )
            self._saved = position
            self._batches.popleft()


class _State(Struct):
    memory: AttributionState
    frequency_cap: FrequencyCap = msgspec.field(name="fatigue")


class _Unsaved(Struct):
    """The sealed batches are to be saved, and now and then a snapshot after them."""

    state: Snapshot | None = None


class StatisticsJob(MetricsCounter, Job):
    def __init__(
        self,
        stores: Stores,
        settings: Settings,
        publisher: str,
        lease: Lease | None = None,
        seen: dict[str, RecentIds] | None = None,
    ) -> None:
        """`seen` outlives the job, since a wipe that repeats deliveries may also cost the job its lease."""
        super().__init__(MetricsStore(stores.mongo), settings, publisher)
        self._writer = ListWriter(stores.redis, publisher, STATISTICS, lease)
        self._snapshots, self._archive = stores.snapshots, stores.archive
        self._keys = ApiKeys(stores)
        self._frequency_cap = FrequencyCap(self._settings.max_showings)
        self._stale: StaleWriter | None = None
        self._seen = {} if seen is None else seen
        self._save_at = -math.inf
        self._snapshot_position, self._snapshot_at = 0, time.monotonic() + _SNAPSHOT_SECONDS

    def count_request(self, served: ServedList, sign: int) -> None:
        super().count_request(served, sign)
        self._frequency_cap.count_request(served, sign)

    def count_click(self, click: AttributedClick, served: ServedList | None, sign: int) -> None:
        super().count_click(click, served, sign)
        self._frequency_cap.count_click(click, served, sign)

    def restore(self) -> None:
        """Resumes from the snapshot or, without one, from far enough back to attribute clicks again."""
        self._metrics.create_indexes()
        window = self._settings.click_window
        self._saved = self._sealed = self._metrics.recover(self.publisher)
        self._recent.take_over(self._seen.get(self.publisher, RecentIds()), self._saved)
        self._seen[self.publisher] = self._recent
        self.position = max(0, self._saved - position_at(2 * (window + LATENESS)))
        try:
            snapshot = self._snapshots.load(self.publisher, STATISTICS, _VERSION)
            if snapshot and snapshot.position <= self._saved:
                state = msgspec.msgpack.decode(snapshot.learner, type=_State)
                self._attributor = ClickAttributor(window, self, state.memory)
                self._frequency_cap.readers = state.frequency_cap.readers
                self.position = self._added = self._snapshot_position = snapshot.position
                return
        except (msgspec.DecodeError, CorruptGridFile) as error:
            log.warning("the snapshot of the statistics of %r is unreadable: %s", self.publisher, error)
        if any(key.scope == "public" for key in self._keys.listed(self.publisher)):
            # An allowance lasts a day, and a day's first clicks are on the lists of the day before.
            self.position = position_at(max(0, time_at(self.position) // DAY - 1) * DAY)
        for position, article in self._archive.between(self.publisher, 0, self.position, only_articles=True):
            self._attributor.add(article, time_at(position))  # for its category

    def flush(self) -> None:
        """Publishes the readers' frequency-capped articles, and how far the stored metrics reach."""
        if self._stale:
            raise self._stale
        if self._frequency_cap.changed:
            self._writer.write_notes(self._frequency_cap.notes())
            self._frequency_cap.changed.clear()
        self._writer.write({}, self.position if self._added <= self._saved else self._saved)

    def checkpoint(self, is_last: bool = False) -> _Unsaved | None:
        """None unless it is time to `save`."""
        began = time.monotonic()
        if began < self._save_at and not (is_last or self._batches):
            return None
        if self._rows:
            # A token bucket: each save uses up a pause, and a lull earns some back.
            used_until = max(self._save_at, began - _PROMPT_SAVES * _SAVE_SECONDS)
            self._save_at = min(used_until, began) + _SAVE_SECONDS
            self.seal()
        self._frequency_cap.sweep(min(self._attributor.state.clock, time.time_ns() // 1_000_000))
        if self._added > self._snapshot_position and (is_last or began >= self._snapshot_at):
            self._snapshot_position, self._snapshot_at = self._added, began + _SNAPSHOT_SECONDS
            return _Unsaved(
                Snapshot(self._added, encode(_State(self._attributor.state, self._frequency_cap)), {})
            )
        return _Unsaved() if self._batches else None

    def save(self, snapshot: _Unsaved) -> None:
        try:
            self.write()
        except StaleWriter as error:
            self._stale = error
            return
        if snapshot.state:
            self._snapshots.save(self.publisher, STATISTICS, _VERSION, snapshot.state)
