"""Discounts the views that lists caused, or an article would be popular for having been recommended."""

from msgspec import Struct

from readnext.catalogue.history import Reading
from readnext.durations import MINUTE
from readnext.feed.messages import Click

MAX_CLICKS = 4096
_CLICK_TO_VIEW = 5 * MINUTE
IN_FULL = 0.25
"""A view counts in full if its headline was at most this likely to be seen."""


def _key(reader: str | None, page: str | None, article: str | None) -> str:
    return f"{reader or page} {article}"


class CausedViews(Struct):
    clicks: dict[str, list[tuple[int, float]]] = {}
    """The times and shares of those whose views are yet to come. Least recently clicked first."""

    def expect(self, click: Click, propensity: float) -> None:
        """Clipped inverse propensity weighting. `propensity` is the chance that the headline was seen."""
        key = _key(click.reader, click.article, click.clicked)
        self.clicks[key] = [*self.clicks.pop(key, ())[-15:], (click.time, IN_FULL / max(propensity, IN_FULL))]
        if len(self.clicks) > MAX_CLICKS:
            del self.clicks[next(iter(self.clicks))]

    def shares(self, views: list[Reading]) -> list[float]:
        """How much of a view each one counts as. Each click explains one view."""
        return list(map(self._share, views)) if self.clicks else [1.0] * len(views)

    def forget_old(self, now: int) -> None:
        while self.clicks and now - self.clicks[key := next(iter(self.clicks))][-1][0] > _CLICK_TO_VIEW:
            del self.clicks[key]

    def _share(self, view: Reading) -> float:
        key = _key(view.reader, view.previous, view.article)
        if (clicks := self.clicks.get(key)) is None:
            return 1.0
        time, share = clicks.pop()
        if not clicks:
            del self.clicks[key]
        return share if view.time - time <= _CLICK_TO_VIEW else 1.0
