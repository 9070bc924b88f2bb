"""The 2014 system's six popularity recommenders: one ranking on six candidate sets."""

import heapq
from collections.abc import Iterable
from datetime import datetime
from functools import lru_cache
from itertools import chain
from operator import itemgetter
from typing import Any, ClassVar, Literal
from zoneinfo import ZoneInfo

from msgspec import Struct

from readnext.catalogue.history import Reading
from readnext.durations import DAY, MINUTE, Duration
from readnext.feed.messages import PageMessage
from readnext.recommenders import Batch, Changes, Lists, Model, Query, Recommender
from readnext.recommenders.base import LIST_LENGTH
from readnext.recommenders.decayed_counts import best, refresh_top

_STEPS = 96  # the window slides in this many steps
_MAX_SETS = 2000
_ALL = ""

Sets = Literal["all", "region", "category", "weekday", "hour", "fresh"]


class ReaderCounts(Struct):
    """How many readers each article had in the window. An unknown reader counts at every view."""

    window: int
    totals: dict[str, int] = {}
    ties: dict[int, int] = {}
    """How many articles have each total."""
    steps: dict[int, dict[str, int]] = {}
    first_step: int = 0

    def slide(self, now: int) -> bool:
        """Moves the window's end to `now`. True if it moved by a step, so that totals may have fallen."""
        first_step = self._step(now - self.window)
        if first_step == self.first_step:
            return False
        self.first_step = first_step
        for step in [step for step in self.steps if step < first_step]:
            for article, count in self.steps.pop(step).items():
                self._add_total(article, -count)
        return True

    def add(self, view: Reading, weight: int = 1) -> bool:
        """True if the article may now rank above one that it did not."""
        if view.last_read is not None:
            if view.last_read >= view.time:
                return False
            # The same reader, now counted later. They may have weighed less before.
            counted = self.steps.get(self._step(view.last_read), {}).get(view.article, 0)
            self._count(view.article, view.last_read, -min(weight, counted))
        self._count(view.article, view.time, weight)
        total = self.totals.get(view.article, 0)
        return weight > 1 or total == 1 or total - 1 in self.ties

    def _step(self, time: int) -> int:
        return time * _STEPS // self.window

    def _count(self, article: str, time: int, change: int) -> None:
        if (step := self._step(time)) >= self.first_step:
            counts = self.steps.setdefault(step, {})
            counts[article] = counts.get(article, 0) + change
            self._add_total(article, change)

    def _add_total(self, article: str, change: int) -> None:
        total = self.totals.pop(article, 0)
        if total and (others := self.ties.pop(total) - 1):
            self.ties[total] = others
        if total := total + change:
            self.totals[article] = total
            self.ties[total] = self.ties.get(total, 0) + 1


@lru_cache(maxsize=64)
def _local(quarter_hour: int, timezone: str) -> datetime:
    return datetime.fromtimestamp(quarter_hour * 15 * 60, ZoneInfo(timezone))


def _set_of(sets: Sets, page: PageMessage, timezone: str) -> str | None:
    """The candidate set that a view adds to, and that a request draws on."""
    if sets == "region":
        return page.region
    if sets not in ("weekday", "hour"):
        return _ALL
    moment = _local(page.time // (15 * MINUTE), timezone)
    return str(moment.weekday() if sets == "weekday" else moment.hour)


class PopularModel(Model):
    sets: Sets
    counts: ReaderCounts
    fresh_for: int = 0
    members: dict[str, dict[str, None]] = {}
    """Each candidate set's articles."""
    sets_of: dict[str, list[str]] = {}
    tops: dict[str, list[str]] = {}

    def learn(self, batch: Batch) -> Changes:
        has_slid = self.counts.slide(batch.catalogue.now)
        movers = [view.article for view in batch.views + batch.repeats if self.counts.add(view, batch.weight)]
        grown, shrunk = self._sort_into_sets(batch, has_slid)
        changed = [entry.id for entry in batch.changed]
        risen = dict.fromkeys([view.article for view in batch.views] + changed + movers)
        # A category's list carries the counts, so any view changes it.
        affected = self._affected_sets(risen if self.sets == "category" else dict.fromkeys(movers + changed))
        changes: dict[str, Any] = {"timezone": batch.publisher.timezone}
        totals, allowed = self.counts.totals, batch.catalogue.recommendable
        for name in dict.fromkeys(chain(self.tops if has_slid else shrunk, grown, affected)):
            members = self.members.get(name, {})
            if has_slid or name in shrunk:
                top = best(totals, filter(allowed.__contains__, filter(totals.__contains__, members)))
            else:
                top = refresh_top(self.tops.get(name, []), totals, risen, batch, members)
            self.tops[name] = top
            # Only categories are merged by the gateway, which needs their counts for it.
            ranking = {article: totals[article] for article in top} if self.sets == "category" else top
            changes[f"top:{name}"] = ranking or None
            if not members:
                self.members.pop(name, None)
                del self.tops[name]
        return changes

    def _affected_sets(self, articles: Iterable[str]) -> dict[str, None]:
        """The sets whose lists these articles are in, or may enter."""
        totals, affected = self.counts.totals, dict[str, None]()
        for article in articles:
            total = totals.get(article, 0)
            for name in self.sets_of.get(article, ()):
                if name not in affected:
                    top = self.tops.get(name, [])
                    if len(top) < LIST_LENGTH or total >= totals.get(top[-1], 0):
                        affected[name] = None
        return affected

    def _sort_into_sets(self, batch: Batch, has_slid: bool) -> tuple[list[str], dict[str, None]]:
        """Brings the candidate sets up to date. Names those that a view added to, and those that shrank."""
        grown = []
        shrunk: dict[str, None] = {}
        entries, now = batch.catalogue.entries, batch.catalogue.now
        for article in batch.dropped:
            shrunk |= self._place(article, ())
        if self.sets == "category":
            for entry in batch.changed:
                shrunk |= self._place(entry.id, entry.categories)
        elif self.sets == "fresh":
            checked = self.members.get(_ALL, ()) if has_slid else self.tops.get(_ALL, ())
            since = now - self.fresh_for
            stale = [entry for entry in map(entries.get, checked) if entry and entry.edited < since]
            for entry in batch.changed + stale:
                shrunk |= self._place(entry.id, (_ALL,) if entry.edited >= since else ())
        else:
            for view in batch.views:
                name = _set_of(self.sets, view.message, batch.publisher.timezone)
                if name is not None and self._join(view.article, name):
                    grown.append(name)
        return grown, shrunk

    def _join(self, article: str, name: str) -> bool:
        has_room = name in self.members or len(self.members) < _MAX_SETS
        if article in self.members.get(name, ()) or not has_room:
            return False
        self.members.setdefault(name, {})[article] = None
        self.sets_of.setdefault(article, []).append(name)
        return True

    def _place(self, article: str, names: tuple[str, ...]) -> dict[str, None]:
        """Puts an article in these sets only, and names the sets it left."""
        before = self.sets_of.pop(article, [])
        if kept := [name for name in before if name in names]:
            self.sets_of[article] = kept
        for name in names:
            self._join(article, name)
        left = dict.fromkeys(name for name in before if name not in names)
        for name in left:
            del self.members[name][article]
        return left


class Popular(Recommender, frozen=True):
    """The articles with the most readers in the last 24 hours."""

    window: Duration = Duration(DAY)

    sets: ClassVar[Sets] = "all"
    version = 2

    def model(self) -> Model:
        return PopularModel(self.sets, ReaderCounts(self.window))

    def recommend(self, query: Query, lists: Lists) -> Iterable[str]:
        name = _set_of(self.sets, query.request, lists.get("timezone", "UTC"))
        top: list[str] = lists.get(f"top:{name or ''}", [])
        return top

    @property
    def memory(self) -> int:
        return self.window + self.window // _STEPS


class PopularGeo(Popular, frozen=True):
    """Popular articles among those read in the reader's region."""

    needs = "regions"
    sets = "region"


class PopularCategory(Popular, frozen=True):
    """Popular articles among those that share a category with the current one."""

    needs = "categories"
    sets = "category"

    def recommend(self, query: Query, lists: Lists) -> Iterable[str]:
        card = query.cards.get(query.request.article or "")
        categories = query.request.categories or (card.categories if card else ())
        rankings = (lists.get(f"top:{category}", {}).items() for category in categories)
        return map(itemgetter(0), heapq.merge(*rankings, key=itemgetter(1), reverse=True))


class PopularWeekday(Popular, frozen=True):
    """Popular articles among those ever read on this day of the week."""

    sets = "weekday"


class PopularHour(Popular, frozen=True):
    """Popular articles among those ever read in this hour of the day."""

    sets = "hour"


class PopularFresh(Popular, frozen=True):
    """Popular articles among those published or updated in the last 24 hours."""

    fresh_for: Duration = Duration(DAY)

    def model(self) -> Model:
        return PopularModel("fresh", ReaderCounts(self.window), self.fresh_for)
