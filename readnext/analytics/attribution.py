"""Which replies count, and which of them earned each click.

Messages come in any order, so no decision is final: when a late one changes the answer, the attributor
retracts what it has told its listener, and reports the new answer.
"""

from bisect import insort
from collections.abc import Iterator, Sequence
from functools import lru_cache
from operator import attrgetter
from typing import Any, Protocol, TypeVar

from readnext.analytics.address_quota import AddressQuota
from readnext.analytics.attribution_state import (
    AttributedClick,
    AttributionState,
    Dimensions,
    Impression,
    ServedList,
    expired,
)
from readnext.durations import DAY, MINUTE, SECOND
from readnext.experiments.phases import EXTERNAL
from readnext.feed.messages import Article, Click, Message, PageMessage, Reply, Request, Shown, View
from readnext.feed.orp import MAX_LIMIT

SKEW = 5 * SECOND
"""How far a reply's stamp may be ahead of what followed it, since the two come from different clocks."""
RENDER_DELAY = 30 * SECOND
"""An impression is matched with the replies given to its page up to this long before."""
LATENESS = 2 * MINUTE

MAX_ON_PAGE = 256
"""Unknown readers all share their page or, with a public key, all those of one address."""

T = TypeVar("T")
_time = attrgetter("time")


class AttributionListener(Protocol):
    """A sign of -1 retracts an earlier call."""

    def count_request(self, served: ServedList, sign: int) -> None: ...
    def count_click(self, click: AttributedClick, served: ServedList | None, sign: int) -> None:
        """Without a list, the click is not ours."""


class ClickAttributor:
    def __init__(
        self, window: int, listener: AttributionListener, state: AttributionState | None = None
    ) -> None:
        self.state = state or AttributionState()
        self._window, self._listener = int(window), listener  # a Duration could not be saved
        self._lists_on: dict[str, list[ServedList]] = {}
        self._clicks_on: dict[str, list[AttributedClick]] = {}
        for served in self.state.lists.values():
            insort(self._lists_on.setdefault(served.page, []), served, key=_time)
        for click in self.state.clicks.values():
            if click.page is not None:
                insort(self._clicks_on.setdefault(click.page, []), click, key=_time)

    def add(self, message: Message, arrived: int) -> bool:
        """False for a second reply to one delivery, which two gateways may both have answered."""
        if arrived // SECOND != self.state.swept:
            self.state.swept = arrived // SECOND
            self._sweep(arrived)
        if message.time > self.state.clock:
            self.state.clock = message.time
        if type(message) is Request:  # its reply says all that matters
            return True
        if isinstance(message, Reply) and message.request in self.state.lists:
            return False
        if isinstance(message, (View, Reply)) and message.categories and message.article:
            self.state.categories[message.article] = message.categories[0]
        if isinstance(message, View):
            if message.shown:
                self._add_impression(message, Impression(message.time, arrived, message.shown, RENDER_DELAY))
        elif isinstance(message, Reply):
            self._add_reply(message, arrived)
        elif isinstance(message, Click):
            self._add_click(message, arrived)
        elif isinstance(message, Shown):  # it comes when the reader has scrolled that far
            impression = Impression(message.time, arrived, message.shown, self._window, sender=message.sender)
            impression.is_only_list = False
            if message.reply:
                self._confirm(message.reply, impression)
            elif message.shown:
                self._add_impression(message, impression)
        elif isinstance(message, Article) and message.categories:
            self.state.categories[message.id] = message.categories[0]
        return True

    def _add_reply(self, reply: Reply, arrived: int) -> None:
        category = reply.categories[0] if reply.categories else self.state.categories.get(reply.article or "")
        about = reply.device or "", reply.region or "", reply.widget or "", category or ""
        context = _interned(
            Dimensions(
                reply.recommender, reply.phase, reply.variant, reply.share, *about, reply.placement or ""
            )
        )
        page, own_page = _page_of(reply), _own_page(reply.request)
        slots = _interned(reply.articles), _interned(reply.filled_by)
        served = ServedList(
            reply.time, arrived, reply.request, page, reply.reader, context, *slots, reply.reports_shown
        )
        served.sender, served.phase_sender = reply.sender, reply.phase_sender
        served.teams = reply.teams and _interned(reply.teams)
        self.state.lists[served.id] = served
        insort(lists := self._lists_on.setdefault(page, []), served, key=_time)
        if own_page in self.state.impressions:
            served.was_shown = True
            _charge_to(self.state.impressions[own_page][0].sender, served)
            self._add_external(served, self.state.impressions[own_page][0].articles)
        for impression in reversed(self.state.impressions.get(page, ())):
            if served.was_shown:
                break
            if served.was_shown is None or impression.articles[0] in served.articles:
                self._match(served, impression)
        since = served.time - SKEW
        for click in self._clicks_on.pop(own_page, ()):
            self._add_external(served, [click.article])
            self._index_click(click, page)
            since = min(since, click.time)
        if page in self._clicks_on:
            self._reattribute(page, since)
        self._recount(served)
        if len(lists) > MAX_ON_PAGE:
            self._move_to_own_page(lists[0])

    def _add_impression(self, message: PageMessage, impression: Impression) -> None:
        page = _page_of(message)
        self._store_impression(page, impression)
        changed, earliest, first = [], impression.time - impression.lookback, impression.articles[0]
        for served in reversed(self._lists_on.get(page, ())):
            if served.time < earliest:
                break
            # A reply that seems not to have been shown can only be proved shown, and it seldom is.
            is_open = served.was_shown is None or (not served.was_shown and first in served.articles)
            if is_open and self._match(served, impression):
                changed.append(served)
        if changed:
            self._reattribute(page, changed[-1].time - SKEW)
            for served in changed:
                self._recount(served)

    def _confirm(self, id: str, impression: Impression) -> None:
        if served := self.state.lists.get(id):
            served.was_shown = True
            _charge_to(impression.sender, served)
            self._add_external(served, impression.articles)
            self._reattribute(served.page, served.time - SKEW)
            self._recount(served)
        else:
            self._store_impression(_own_page(id), impression)

    def _match(self, served: ServedList, impression: Impression) -> bool:
        """Unknown readers share a page, so only an event that names their reply can give it a list."""
        if (
            impression.is_only_list
            and served.reader
            and not served.articles
            and -SKEW <= impression.time - served.time <= impression.lookback
        ):
            self._add_external(served, impression.articles)
        return _match(served, impression)

    def _add_external(self, served: ServedList, articles: Sequence[str]) -> None:
        """The articles of the site's own list are known only from the events about it."""
        if served.context.recommender != EXTERNAL:
            return
        if served.counts:
            self._listener.count_request(served, -1)
        served.articles = tuple(dict.fromkeys((*served.articles, *articles)))[:MAX_LIMIT]
        served.filled_by = (EXTERNAL,) * len(served.articles)
        if served.counts:
            self._listener.count_request(served, 1)

    def _store_impression(self, page: str, impression: Impression) -> None:
        kept = self.state.impressions[page] = self.state.impressions.pop(page, [])
        kept.append(impression)
        del kept[:-MAX_ON_PAGE]

    def _add_click(self, event: Click, arrived: int) -> None:
        page, article = _own_page(event.reply) if event.reply else _page_of(event), event.clicked or ""
        key = f"{page}\0{article}\0{event.time}"
        if key in self.state.clicks:
            return
        if event.reply in self.state.lists:
            page = self.state.lists[event.reply].page
            self._add_external(self.state.lists[event.reply], [article])
        category, is_known = self.state.categories.get(article, ""), event.reader is not None
        click = AttributedClick(event.time, arrived, page, is_known, article, category, event.reply)
        click.sender = event.sender
        self.state.clicks[key] = click
        self._index_click(click, page)
        self._reattribute(page, click.time)
        if len(clicks := self._clicks_on[page]) > MAX_ON_PAGE:
            self._finalise(clicks[0])

    def _index_click(self, click: AttributedClick, page: str) -> None:
        click.page = page
        insort(self._clicks_on.setdefault(page, []), click, key=_time)

    def _reattribute(self, page: str, since: int) -> None:
        """Attributes the page's clicks afresh, from a time on. Each slot of a reply earns at most one."""
        taken: set[tuple[str | None, str]] = set()
        for click in self._clicks_on.get(page, ()):
            if click.time >= since:
                lists = self._candidates(click, page)
                first = served = next(lists, None)
                if not click.is_known:  # others may have had the same list, and clicked the same article
                    while served and (served.id, click.article) in taken:
                        served = next(lists, None)
                id = chosen.id if (chosen := served or first) else None
                is_repeat = (id, click.article) in taken and bool(id or click.is_known or click.reply)
                if (id, is_repeat) != (click.list_id, click.is_repeat):
                    self._report_click(click, -1)
                    click.list_id, click.is_repeat = id, is_repeat
                    self._report_click(click, 1)
            taken.add((click.list_id, click.article))

    def _candidates(self, click: AttributedClick, page: str) -> Iterator[ServedList]:
        """The latest first; then those that only seem to have come after the click."""
        lists, earliest = self._lists_on.get(page, ()), click.time - self._window
        holding = [served for served in lists if click.article in served.articles and served.time >= earliest]
        if click.reply:
            yield from (served for served in holding if served.id == click.reply)
            return
        holding = [served for served in holding if served.was_shown is not False]
        yield from (served for served in reversed(holding) if served.time <= click.time)
        yield from (served for served in holding if click.time < served.time <= click.time + SKEW)

    def _report_click(self, click: AttributedClick, sign: int) -> None:
        if click.is_repeat:
            return
        served = self.state.lists[click.list_id] if click.list_id else None
        if served:
            served.clicks += sign
            _charge_to(click.sender, served)
            self._recount(served)
            if sign > 0:
                click.is_set_aside = served.is_set_aside or not self._quota(click.sender).take_click()
            elif not click.is_set_aside:
                self._quota(click.sender).clicks += 1
        self._listener.count_click(click, served, sign)

    def _recount(self, served: ServedList) -> None:
        was_shown = not served.reports_shown if served.was_shown is None else served.was_shown
        if served.counts != (counts := was_shown or served.clicks > 0):
            served.counts = counts
            if served.is_set_aside is None:
                served.is_set_aside = bool(served.sender) and not self._quota(served.sender).take_request()
            self._listener.count_request(served, 1 if counts else -1)

    def _quota(self, sender: str | None) -> AddressQuota:
        """The publisher's own messages have no sender, and get a new one each time."""
        quota = AddressQuota(self.state.swept * SECOND)
        return self.state.quotas.setdefault(sender, quota) if sender else quota

    def _move_to_own_page(self, served: ServedList) -> None:
        """Moves a reply and its clicks off a page. From then on, only a click that names it can reach it."""
        clicks = self._unindex(served)
        served.page = _own_page(served.id)
        self._lists_on[served.page] = [served]
        for click in clicks:
            self._index_click(click, served.page)

    def _finalise(self, click: AttributedClick) -> None:
        """An attributed click takes its list with it, whose slot would otherwise be free again."""
        if click.page is not None:
            if click.list_id and not click.is_repeat:
                self._drop(self.state.lists[click.list_id])
            else:
                _remove(self._clicks_on, click.page, click)
                click.page = None

    def _drop(self, served: ServedList) -> None:
        del self.state.lists[served.id]
        for click in self._unindex(served):
            click.page = None

    def _unindex(self, served: ServedList) -> list[AttributedClick]:
        clicks = [click for click in self._clicks_on.get(served.page, ()) if click.list_id == served.id]
        _remove(self._lists_on, served.page, served)
        for click in clicks:
            _remove(self._clicks_on, served.page, click)
        return clicks

    def _sweep(self, now: int) -> None:
        state = self.state

        def has_expired(entry: Any, life: int = self._window + LATENESS) -> bool:
            # By both clocks, since neither a fast replay nor an outage should cut the window short.
            return bool(entry.arrived < now - life and entry.time < state.clock - life)

        for id in expired(state.lists, has_expired):
            self._drop(state.lists[id])
        for key in expired(state.clicks, has_expired):
            self._finalise(state.clicks.pop(key))
        for page in expired(state.impressions, lambda kept: has_expired(kept[-1], LATENESS)):
            del state.impressions[page]
        for article in expired(state.categories, lambda _: False):
            del state.categories[article]
        oldest = now - DAY - self._window - LATENESS
        for sender in expired(state.quotas, lambda quota: quota.since < oldest):
            del state.quotas[sender]


def _match(served: ServedList, impression: Impression) -> bool:
    """Applies an impression to a list not known to have been shown. True if that changes anything."""
    delay = impression.time - served.time
    if not -SKEW <= delay <= impression.lookback:
        return False
    if not impression.is_matched and _is_subsequence(impression.articles, served.articles):
        served.was_shown = True
        _charge_to(impression.sender, served)
        impression.is_matched = (
            served.reader is None
        )  # it confirms one of the many who may have had this list
        return True
    if impression.is_only_list and served.was_shown is None and delay <= RENDER_DELAY:
        served.was_shown = False
        return True
    return False


def _charge_to(sender: str | None, served: ServedList) -> None:
    """A list that the publisher's server fetched may count only through an event sent with a public key."""
    if served.reports_shown and served.sender is None:
        served.sender = sender


def _is_subsequence(shown: Sequence[str], served: Sequence[str]) -> bool:
    """A platform may leave articles out, but a list with others, or in another order, is another team's."""
    rest = iter(served)
    return all(article in rest for article in shown)


def _remove(index: dict[str, list[T]], page: str, entry: T) -> None:
    index[page].remove(entry)
    if not index[page]:
        del index[page]


def _page_of(message: PageMessage) -> str:
    """A public key's caller can say nothing of the lists that other unknown readers got."""
    page = f"{message.reader or ''}\0{message.article or ''}\0{message.widget or ''}"
    sender = None if message.reader else getattr(message, "sender", None)
    return f"{page}\0{sender}" if sender else page


def _own_page(id: str) -> str:
    return f"\0\0\0{id}"


@lru_cache(maxsize=2**15)
def _interned(value: T) -> T:
    """One copy serves the many replies that are alike, in a third of the memory."""
    return value
