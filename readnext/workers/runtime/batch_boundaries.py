"""Where a worker's batches end. The stream alone decides, so that whoever replays it gets the same lists."""

import time
from collections.abc import Callable

from readnext.durations import MINUTE, SECOND
from readnext.feed.messages import Message
from readnext.process import log
from readnext.recommenders.learner import Learner
from readnext.storage.redis.streams import time_at
from readnext.workers.runtime.sampler import Sampler

TICK = 250
QUIET_SECONDS = 10
"""After this long without a message, a worker looks less often."""
SHORT_OF_CPU = "the models of %r are short of CPU, and learn in larger batches meanwhile"

_TICKS_A_SECOND = SECOND // TICK
_RECENT_TICKS = 5 * MINUTE // TICK
_MAX_WAITING = 10_000
_AFFORDABLE_SECONDS = TICK / SECOND / 2


class BatchBoundaries:
    """A batch ends with each tick in which a message was appended, with each second, and when it is due.

    Ticks are passed over in what is more than a few minutes old, so that the archive is learned quickly,
    and while the models are too slow for them, so that they do not fall behind. Only then, and in heavy
    traffic, do the lists depend on more than the stream.
    """

    def __init__(self, learner: Learner, learn: Callable[[], float], now: int = 0) -> None:
        """`learn` ends a batch, by having the learner publish, and returns the seconds that the models took.

        `now` is the stream's time, if it is known.
        """
        self.tick = 0
        """The one under way, or 0 before the first message."""
        self.waiting: list[tuple[int, Message]] = []
        """Its messages and their positions, kept from the learner so that it can be saved meanwhile."""
        self.passed_on = 0
        """The position of the last message that the learner has been given."""
        self.is_open = False
        """Whether the learner is in the middle of a batch."""
        self.sampler = Sampler()
        self._learner, self._learn = learner, learn
        self._first_recent = (now or time.time_ns() // 1_000_000) // TICK - _RECENT_TICKS
        self._usual_seconds = 0.0
        self._has_passed_over = False

    def add(self, position: int, message: Message) -> None:
        tick = time_at(position) // TICK
        self.tick = self.tick or tick
        if tick > self.tick:
            self._move_to(tick)
        elif len(self.waiting) == _MAX_WAITING:
            self._pass_on()
        self.waiting.append((position, message))

    def advance(self, watermark: int) -> None:
        """All that was appended before this time has been added.

        A time before the tick under way means that Redis's clock has been put back.
        """
        tick = watermark // TICK
        if 0 < self.tick < tick:
            self._move_to(tick)
        elif tick < self.tick:  # the lists cannot wait for the clock
            self._pass_on()
            if tick < self.tick - _RECENT_TICKS:
                self.tick = tick
        if self.is_open:
            self._end()

    def _move_to(self, to: int) -> None:
        self._pass_on()
        for tick in range(max(self.tick + 1, self._first_recent, to - _RECENT_TICKS), to + 1):
            self.is_open |= tick % _TICKS_A_SECOND == 0
            if not self.is_open:
                continue
            if self._usual_seconds < _AFFORDABLE_SECONDS and not self.sampler.is_late:
                self._end()
            elif not self._has_passed_over:
                self._has_passed_over = True
                log.info(SHORT_OF_CPU, self._learner.publisher.id)
        self.tick = to

    def _pass_on(self) -> None:
        waiting, self.waiting = self.waiting, []
        sampler, is_due, add = self.sampler, self._learner.is_due, self._learner.add
        sampler.adapt(len(waiting), (self.tick + 1) * TICK)
        if waiting and sampler.weight != self._learner.weight:
            if self.is_open:
                self._end()
            self._learner.weight = sampler.weight
        self._learner.is_late = sampler.is_late or (self.is_open and self._learner.is_late)
        for position, message in waiting:
            if sampler.weight == 1 or sampler.keeps(message):
                if is_due(message.time, sampler.stretch):
                    self._end()
                add(message)
            self.is_open, self.passed_on = True, position

    def _end(self) -> None:
        self.is_open = False
        took = min(self._learn(), 5 * _AFFORDABLE_SECONDS)  # one stall is not slowness
        self._usual_seconds += (took - self._usual_seconds) / 16
