"""A publisher's models in one process, which share one catalogue and one set of reader histories."""

import time
from collections.abc import Iterator
from concurrent.futures import Future, ThreadPoolExecutor, wait
from contextlib import contextmanager
from copy import copy
from dataclasses import dataclass, field
from threading import Lock
from typing import Any

from readnext.errors import UserError
from readnext.feed.messages import Message
from readnext.process import log
from readnext.recommenders.base import Batch, Changes, Model
from readnext.recommenders.learner import Learner
from readnext.storage.redis.leases import Lease
from readnext.workers.runtime.batch_boundaries import BatchBoundaries
from readnext.workers.runtime.job import RecentIds
from readnext.workers.runtime.stamp_guard import StampGuard

_TIMEOUT_SECONDS = 5
_MAX_OVERRUN_SECONDS = 1
_APART_SECONDS = 300
_THREADS = ThreadPoolExecutor(1000, "learning")  # started only as needed, and never queued for


@dataclass
class ModelHealth:
    """Of one model of one publisher. It outlasts the model's restarts."""

    has_failed: bool = False
    """Since its last snapshot."""
    slow_until: float = 0


@dataclass(eq=False)
class Member:
    """A model's place in a group."""

    lease: Lease
    health: ModelHealth
    group: "ModelGroup"
    changes: dict[Any, Any] = field(default_factory=dict)
    """What the model has changed since its job last took them."""
    fault: BaseException | None = None
    """Why it is out of the group, and must start again."""
    learning: Future[tuple[Changes, float]] | None = None
    has_skipped: bool = False
    is_idle: bool = False
    """If so, it is given one of a run of empty batches."""
    learned_at: float = 0
    _caught_up_at: float = 0

    @property
    def name(self) -> str:
        return self.lease.unit.name

    @property
    def is_slow(self) -> bool:
        return time.monotonic() < self.health.slow_until

    @contextmanager
    def locked(self) -> Iterator["ModelGroup"]:
        """Its group, which may become another while it waits."""
        while True:
            with (group := self.group).lock:
                if group is self.group:
                    yield group
                    return

    def spend(self, seconds: float) -> None:
        """A leaky bucket: a model is slow if it keeps taking over half of the time."""
        now = time.monotonic()
        self._caught_up_at = max(self._caught_up_at, now - seconds) + 2 * seconds
        if self._caught_up_at > now + _MAX_OVERRUN_SECONDS:
            self.health.slow_until = now + _APART_SECONDS


class ModelGroup:
    """Each member's job offers it every message, and the first to do so has all the models learn.

    A model catches up in a group of its own, which then merges with the others. A slow one is split off
    with a copy of the state. One that fails, or hangs, is dropped. Hold the lock for every call.
    """

    def __init__(self, learner: Learner, guard: StampGuard, now: int) -> None:
        self.lock = Lock()
        self.members: list[Member] = []
        self.learner, self.guard = learner, guard
        self.batches = BatchBoundaries(learner, self._end_batch, now)
        self.recent = RecentIds()
        self.position = self.watermark = self.import_version = 0

    @property
    def learned(self) -> int:
        """The position up to which the learner has been given the messages."""
        return self.batches.waiting[0][0] - 1 if self.batches.waiting else self.position

    def add(self, position: int, message: Message) -> None:
        # Until it has caught up it has one member, and reads imported messages, which share positions.
        if position > self.position or not self.watermark:
            self.batches.add(position, self.guard.admit(message))
            self.position = position

    def advance(self, position: int, watermark: int) -> None:
        self.position, self.watermark = position, watermark
        self.batches.advance(watermark)
        for member in self.members[:]:
            if member.is_slow and len(self.members) > 1:
                self._split_off(member)

    def merge(self, other: "ModelGroup") -> None:
        """Makes one group of the two, with the fuller histories, if they are level and neither is busy."""
        if other.lock.acquire(blocking=False):
            try:
                if self._is_level_with(other):
                    groups = sorted((self, other), key=lambda group: group._fullness())
                    groups[1]._absorb(groups[0])
            finally:
                other.lock.release()

    def remove(self, member: Member, to: "ModelGroup | None" = None) -> None:
        if member in self.members:
            self.members.remove(member)
            self.learner.move_model(member.name, to.learner if to else None)
            if to:
                to.members.append(member)
                member.group = to

    def _fullness(self) -> tuple[int, int, int]:
        return self.learner.memory, len(self.learner.readers.histories), len(self.members)

    def _is_level_with(self, other: "ModelGroup") -> bool:
        def state(group: ModelGroup) -> tuple[int, ...]:
            guard, now = group.guard, group.learner.catalogue.now
            return group.batches.tick, now, group.import_version, guard.jumped_to, guard.refused

        members = self.members + other.members
        return (
            bool(self.members and other.members)
            and state(self) == state(other)
            and max(self.batches.passed_on, other.batches.passed_on) <= min(self.learned, other.learned)
            and not (self.batches.is_open or other.batches.is_open)
            and self.learner.models.keys().isdisjoint(other.learner.models)
            # A lease may have been lost to `forget`, whose reader those histories still hold.
            and all(member.lease.is_held and not member.is_slow for member in members)
        )

    def _absorb(self, other: "ModelGroup") -> None:
        for position, message in other.batches.waiting:
            self.add(position, message)
        self.position = max(self.position, other.position)
        self.recent.take_over(other.recent)
        joining, batch = other.members[:], self.learner.difference_from(other.learner.catalogue)
        for member in joining:
            other.remove(member, to=self)
        if batch.changed or batch.dropped:
            self._learn(batch, joining)

    def _split_off(self, member: Member) -> None:
        log.info("%s of %r is slow, and learns apart for now", member.name, self.learner.publisher.id)
        own = ModelGroup(self.learner.without_models(), copy(self.guard), self.watermark)
        own.position, own.watermark, own.import_version = self.position, self.watermark, self.import_version
        own.batches.tick, own.batches.passed_on = self.batches.tick, self.batches.passed_on
        own.batches.waiting, own.batches.sampler = self.batches.waiting[:], copy(self.batches.sampler)
        own.recent.take_over(self.recent)
        self.remove(member, to=own)

    def _end_batch(self) -> float:
        batch, recently = self.learner.end_batch(), time.monotonic() - 1
        is_empty = not (batch.views or batch.repeats or batch.lists or batch.clicks or batch.updates)
        is_empty &= not (batch.changed or batch.dropped or batch.merges)
        return self._learn(
            batch, [m for m in self.members if not (is_empty and m.is_idle and m.learned_at > recently)]
        )

    def _learn(self, batch: Batch, members: list[Member]) -> float:
        """Where there are several, each learns in another thread, so that waiting for it can time out."""
        total = 0.0
        for member in members:
            model, member.learned_at = self.learner.models[member.name], time.monotonic()
            try:
                if len(self.members) == 1:
                    changes, seconds = _learn_timed(model, batch)
                else:
                    member.learning = _THREADS.submit(_learn_timed, model, batch)
                    if not wait([member.learning], _TIMEOUT_SECONDS).done:
                        member.fault = RuntimeError(f"{member.name} held up the publisher's other models")
                        self.remove(member)
                        continue
                    changes, seconds = member.learning.result()
                append_changes(member.changes, changes)
                member.is_idle &= not changes
            except Exception as error:
                self._handle_failure(member, error)
                continue
            total += seconds
            if self.watermark:
                member.spend(seconds)
        return total

    def _handle_failure(self, member: Member, error: Exception) -> None:
        """The model starts again from its snapshot. Only if it fails once more is the batch skipped."""
        is_fault = not isinstance(error, UserError)
        if is_fault and not member.health.has_failed:
            # As itself, a model's OSError would pass for an outage.
            member.fault = RuntimeError(f"{member.name} could not learn from a batch")
            member.fault.__cause__, member.health.has_failed = error, True
            self.remove(member)
        elif not member.has_skipped:
            text = "%s failed for %r, and goes on without the batch: %s"
            log.error(text, member.name, self.learner.publisher.id, error, exc_info=is_fault)
            member.has_skipped = True


def _learn_timed(model: Model, batch: Batch) -> tuple[Changes, float]:
    """Waiting for a server or a core counts. Waiting for this process's other threads is not slowness."""
    wall, process, thread = time.monotonic(), time.process_time(), time.thread_time()
    changes = model.learn(batch)
    waited = (time.monotonic() - wall) - (time.process_time() - process)
    return changes, time.thread_time() - thread + max(waited, 0)


def append_changes(earlier: dict[Any, Any], later: Changes) -> None:
    for name in later.keys() & earlier.keys():  # so that they go out in the model's order
        del earlier[name]
    earlier.update(later)
