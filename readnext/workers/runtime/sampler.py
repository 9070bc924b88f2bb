"""How a model stays current in heavy traffic: it publishes less often, trains less, then samples readers."""

from zlib import crc32

from readnext.durations import SECOND
from readnext.feed.messages import Login, Message, PageMessage

MAX_WEIGHT = 64
_STEP = SECOND // 4
_STRETCH = 12  # two minutes by default, which costs next to nothing in hit rate
_SHOWN_FOR = 10 * SECOND
_LIGHT_RATE, _LIGHT_BURST, _SHORT_BURST = 400, 20_000, 3000
_LOSING_FOR, _LOSING_MESSAGES = 5 * SECOND, 2000
_OVERLOADED_FOR = 30 * SECOND


class Sampler:
    """Each quarter of a second of lag halves the work, so stale traffic is passed over almost unread.

    Light traffic is cheap to catch up on, and a small site needs all of it. So it is sampled only if the
    model keeps losing ground.
    """

    def __init__(self) -> None:
        self.now = 0
        """The stream's time, or 0 for as long as everything must be learned."""
        self.weight = 1
        """One reader in this many is kept."""
        self.stretch = 1
        """By how much `publish_every` is multiplied. That matters in a fast replay, where it is often due."""
        self.is_late = False
        """Whether heavy traffic has left the models behind."""
        self._allowance, self._counted_at = float(_LIGHT_BURST), 0
        self._late_since = self._first_lag = self._late_messages = self._overloaded_until = 0
        self._unknown = 0
        self._highest, self._highest_until = 1, 0

    @property
    def recent_weight(self) -> int:
        """The highest of the last few seconds, which is steady enough to show."""
        return self._highest if self.now < self._highest_until else 1

    def adapt(self, count: int, appended: int) -> None:
        """Sets the pace for this many messages, which were appended by that time."""
        lag = self.now - appended
        is_heavy, is_overloaded = self._is_heavy(count, appended), self._is_overloaded(count, lag)
        steps = lag // _STEP if is_heavy or is_overloaded else 0
        self.weight = min(1 << min(max(steps - 2, 0), MAX_WEIGHT), MAX_WEIGHT)
        # These lose so little that they begin early in a burst, which may then need no sampling.
        is_bursting = self._allowance < _LIGHT_BURST - _SHORT_BURST
        self.stretch = _STRETCH if self.now and (is_bursting or is_overloaded) else 1
        self.is_late = count > 0 and self.stretch > 1 and lag >= _STEP
        if count and self.weight >= self.recent_weight:
            self._highest, self._highest_until = self.weight, self.now + _SHOWN_FOR

    def keeps(self, message: Message) -> bool:
        """Readers are kept whole, so that their visits are, and a thinner sample is part of a fuller one."""
        # A login moves all that was learned before, and its two ids need not be in the same sample.
        if not isinstance(message, PageMessage) or type(message) is Login:
            return True
        if message.reader is not None:
            return not crc32(message.reader.encode()) % self.weight
        # Not every nth, which could fall always on a request's reply.
        self._unknown += 1
        return not crc32(b"%d" % self._unknown) % self.weight

    def _is_heavy(self, count: int, appended: int) -> bool:
        """A token bucket, in the stream's time."""
        earned = max(0, appended - self._counted_at) * _LIGHT_RATE / SECOND
        self._allowance = max(0, min(self._allowance + earned, _LIGHT_BURST) - count)
        self._counted_at = appended
        return not self._allowance

    def _is_overloaded(self, count: int, lag: int) -> bool:
        if lag < _STEP:
            self._late_since = self._late_messages = 0
            return False
        if not self._late_since:
            self._late_since, self._first_lag = self.now, lag
        self._late_messages += count
        has_lasted = self.now - self._late_since >= _LOSING_FOR and self._late_messages >= _LOSING_MESSAGES
        if self.now < self._overloaded_until or (has_lasted and lag > self._first_lag):
            self._overloaded_until = self.now + _OVERLOADED_FOR
        return self.now < self._overloaded_until
