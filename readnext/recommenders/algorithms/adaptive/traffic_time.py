"""The clock by which counts fade. It runs slower on a quiet site, so that they rest on enough views."""

from math import sqrt

from msgspec import Struct

from readnext.durations import HOUR, SECOND

_MEMORY = 50
"""How many views the mean gap is taken over."""


class TrafficClock(Struct):
    """It keeps message time at a view a second or more. With a hundredth of that, it runs at a tenth."""

    now: float = 0
    latest: int = 0
    """The message time of the latest view."""
    views: int = 0
    mean_gap: float = 0

    def tick(self, time: int, weight: int) -> int:
        """Takes in a view, and returns its traffic time."""
        gap = max(time - self.latest, 0) if self.views else 0
        self.views, self.latest = self.views + 1, max(self.latest, time)
        self.mean_gap += (min(gap, HOUR) / weight - self.mean_gap) / min(self.views, _MEMORY)
        self.now += gap / sqrt(max(self.mean_gap / SECOND, 1))
        return int(self.now)
