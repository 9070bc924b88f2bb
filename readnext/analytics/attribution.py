"""Which replies count, and which of them earned each click.

Messages come in any order, so no decision is final: when a late one changes the answer, the ledger
takes back what it has told its listener, and tells the new answer.
"""

from bisect import insort
from collections.abc import Callable, Iterator, Sequence
from functools import lru_cache
from itertools import islice, takewhile
from operator import attrgetter
from typing import Any, Protocol, TypeVar

from msgspec import Struct

from readnext.analytics.address_quota import AddressQuota
from readnext.durations import DAY, MINUTE, SECOND
from readnext.feed.messages import Article, Click, Message, PageMessage, Reply, Shown, View

SKEW = 5 * SECOND
"""How far a reply's stamp may be ahead of what followed it, since the two come from different clocks."""
RENDERING = 30 * SECOND
"""An impression speaks of the replies given to its page up to this long before."""
LATENESS = 2 * MINUTE

MAX_KEPT = 300_000
MAX_ON_PAGE = 256
"""Unknown readers all share their page or, with a public key, all those of one address."""

T = TypeVar("T")
_time = attrgetter("time")


class Context(Struct, array_like=True, frozen=True, gc=False):
    """What the figures are broken down by."""

    recommender: str
    phase: int
    variant: str
    share: float
    device: str
    region: str
    widget: str
    category: str


class ServedList(Struct, array_like=True, gc=False):
    """A reply, as long as it can still earn a click."""

    time: int
    arrived: int
    id: str
    page: str
    reader: str | None
    context: Context
    articles: tuple[str, ...]
    filled_by: tuple[str, ...]
    reports_shown: bool
    was_shown: bool | None = None
    clicks: int = 0
    counts: bool = False
    sender: str | None = None
    phase_sender: str | None = None
    is_set_aside: bool | None = None
    """Whether it is over its sender's allowance. That is decided for good when it first counts."""


class AttributedClick(Struct, array_like=True, gc=False, eq=False):
    """A click, and what has been made of it so far."""

    time: int
    arrived: int
    page: str | None
    """None once it is settled for good, and kept only so that a resent copy is recognised."""
    is_known: bool
    article: str
    category: str
    reply: str | None
    offer: str | None = None
    is_repeat: bool = True
    sender: str | None = None
    is_set_aside: bool = False


class Impression(Struct, array_like=True, gc=False):
    time: int
    arrived: int
    articles: tuple[str, ...]
    reach: int
    is_spent: bool = False
    sender: str | None = None


class Listener(Protocol):
    """A sign of -1 takes back an earlier call."""

    def count_request(self, offer: ServedList, sign: int) -> None: ...
    def count_click(self, claim: AttributedClick, offer: ServedList | None, sign: int) -> None:
        """Without an offer, the click is not ours."""


class AttributionState(Struct):
    """All of a ledger's state. Each part is in order of arrival."""

    clock: int = 0
    swept: int = 0
    offers: dict[str, ServedList] = {}
    claims: dict[str, AttributedClick] = {}
    showings: dict[str, list[Impression]] = {}
    categories: dict[str, str] = {}
    allowances: dict[str, AddressQuota] = {}


class ClickAttributor:
    def __init__(self, window: int, listener: Listener, memory: AttributionState | None = None) -> None:
        self.state = memory or AttributionState()
        self._window, self._listener = window, listener
        self._offers_on: dict[str, list[ServedList]] = {}
        self._claims_on: dict[str, list[AttributedClick]] = {}
        for offer in self.state.offers.values():
            insort(self._offers_on.setdefault(offer.page, []), offer, key=_time)
        for claim in self.state.claims.values():
            if claim.page is not None:
                insort(self._claims_on.setdefault(claim.page, []), claim, key=_time)

    def add(self, message: Message, arrived: int) -> bool:
        """False for a second reply to one delivery, which two gateways may both have answered."""
        if arrived // SECOND != self.state.swept:
            self.state.swept = arrived // SECOND
            self._sweep(arrived)
        if message.time > self.state.clock:
            self.state.clock = message.time
        if isinstance(message, View):
            if message.categories and message.article:
                self.state.categories[message.article] = message.categories[0]
            if message.shown:
                self._add_showing(message, Impression(message.time, arrived, message.shown, RENDERING))
        elif isinstance(message, Reply):
            if message.request in self.state.offers:
                return False
            if message.categories and message.article:
                self.state.categories[message.article] = message.categories[0]
            self._add_reply(message, arrived)
        elif isinstance(message, Click):
            self._add_click(message, arrived)
        elif isinstance(message, Shown):  # it comes when the reader has scrolled that far
            showing = Impression(message.time, arrived, message.shown, self._window, sender=message.sender)
            if message.reply:
                self._confirm(message.reply, showing)
            elif message.shown:
                self._add_showing(message, showing)
        elif isinstance(message, Article) and message.categories:
            self.state.categories[message.id] = message.categories[0]
        return True

    def _add_reply(self, reply: Reply, arrived: int) -> None:
        category = reply.categories[0] if reply.categories else self.state.categories.get(reply.article or "")
        about = (value or "" for value in (reply.device, reply.region, reply.widget, category))
        context = _shared(Context(reply.recommender, reply.phase, reply.variant, reply.share, *about))
        page, own_page = _page_of(reply), _own_page(reply.request)
        lists = _shared(reply.articles), _shared(reply.filled_by)
        offer = ServedList(
            reply.time, arrived, reply.request, page, reply.reader, context, *lists, reply.reports_shown
        )
        offer.sender, offer.phase_sender = reply.sender, reply.phase_sender
        self.state.offers[offer.id] = offer
        insort(offers := self._offers_on.setdefault(page, []), offer, key=_time)
        if own_page in self.state.showings:
            offer.was_shown = True
            _charge_to(self.state.showings[own_page][0].sender, offer)
        for showing in reversed(self.state.showings.get(page, ())):
            if offer.was_shown:
                break
            if offer.was_shown is None or showing.articles[0] in offer.articles:
                _compare(offer, showing)
        since = offer.time - SKEW
        for claim in self._claims_on.pop(own_page, ()):
            self._file(claim, page)
            since = min(since, claim.time)
        self._review(page, since)
        self._recount(offer)
        if len(offers) > MAX_ON_PAGE:
            self._set_apart(offers[0])

    def _add_showing(self, message: PageMessage, showing: Impression) -> None:
        page = _page_of(message)
        self._keep(page, showing)
        changed, earliest, first = [], showing.time - showing.reach, showing.articles[0]
        for offer in reversed(self._offers_on.get(page, ())):
            if offer.time < earliest:
                break
            # A reply that seems not to have been shown can only be proved shown, and it seldom is.
            is_open = offer.was_shown is None or (not offer.was_shown and first in offer.articles)
            if is_open and _compare(offer, showing):
                changed.append(offer)
        if changed:
            self._review(page, changed[-1].time - SKEW)
            for offer in changed:
                self._recount(offer)

    def _confirm(self, id: str, showing: Impression) -> None:
        if offer := self.state.offers.get(id):
            offer.was_shown = True
            _charge_to(showing.sender, offer)
            self._review(offer.page, offer.time - SKEW)
            self._recount(offer)
        else:
            self._keep(_own_page(id), showing)

    def _keep(self, page: str, showing: Impression) -> None:
        kept = self.state.showings[page] = self.state.showings.pop(page, [])
        kept.append(showing)
        del kept[:-MAX_ON_PAGE]

    def _add_click(self, click: Click, arrived: int) -> None:
        page, article = _own_page(click.reply) if click.reply else _page_of(click), click.clicked or ""
        key = f"{page}\0{article}\0{click.time}"
        if key in self.state.claims:
            return
        if click.reply in self.state.offers:
            page = self.state.offers[click.reply].page
        category = self.state.categories.get(article, "")
        claim = AttributedClick(
            click.time, arrived, page, click.reader is not None, article, category, click.reply
        )
        claim.sender = click.sender
        self.state.claims[key] = claim
        self._file(claim, page)
        self._review(page, claim.time)
        if len(claims := self._claims_on[page]) > MAX_ON_PAGE:
            self._settle(claims[0])

    def _file(self, claim: AttributedClick, page: str) -> None:
        claim.page = page
        insort(self._claims_on.setdefault(page, []), claim, key=_time)

    def _review(self, page: str, since: int) -> None:
        """Credits the page's clicks afresh, from a time on. Each slot of a reply earns at most one."""
        taken: set[tuple[str | None, str]] = set()
        for claim in self._claims_on.get(page, ()):
            if claim.time >= since:
                offers = self._candidates(claim, page)
                first = offer = next(offers, None)
                if not claim.is_known:  # others may have had the same list, and clicked the same article
                    while offer and (offer.id, claim.article) in taken:
                        offer = next(offers, None)
                id = earner.id if (earner := offer or first) else None
                is_repeat = (id, claim.article) in taken and bool(id or claim.is_known or claim.reply)
                if (id, is_repeat) != (claim.offer, claim.is_repeat):
                    self._tell(claim, -1)
                    claim.offer, claim.is_repeat = id, is_repeat
                    self._tell(claim, 1)
            taken.add((claim.offer, claim.article))

    def _candidates(self, claim: AttributedClick, page: str) -> Iterator[ServedList]:
        """The latest first; then those that only seem to have come after the click."""
        offers, earliest = self._offers_on.get(page, ()), claim.time - self._window
        holding = [offer for offer in offers if claim.article in offer.articles and offer.time >= earliest]
        if claim.reply:
            yield from (offer for offer in holding if offer.id == claim.reply)
            return
        holding = [offer for offer in holding if offer.was_shown is not False]
        yield from (offer for offer in reversed(holding) if offer.time <= claim.time)
        yield from (offer for offer in holding if claim.time < offer.time <= claim.time + SKEW)

    def _tell(self, claim: AttributedClick, sign: int) -> None:
        if claim.is_repeat:
            return
        offer = self.state.offers[claim.offer] if claim.offer else None
        if offer:
            offer.clicks += sign
            _charge_to(claim.sender, offer)
            self._recount(offer)
            if sign > 0:
                claim.is_set_aside = offer.is_set_aside or not self._allowance(claim.sender).take_click()
            elif not claim.is_set_aside:
                self._allowance(claim.sender).clicks += 1
        self._listener.count_click(claim, offer, sign)

    def _recount(self, offer: ServedList) -> None:
        was_shown = not offer.reports_shown if offer.was_shown is None else offer.was_shown
        if offer.counts != (counts := was_shown or offer.clicks > 0):
            offer.counts = counts
            if offer.is_set_aside is None:
                offer.is_set_aside = not self._allowance(offer.sender).take_request()
            self._listener.count_request(offer, 1 if counts else -1)

    def _allowance(self, sender: str | None) -> AddressQuota:
        """The publisher's own messages have no sender, and get a new one each time."""
        allowance = AddressQuota(self.state.swept * SECOND)
        return self.state.allowances.setdefault(sender, allowance) if sender else allowance

    def _set_apart(self, offer: ServedList) -> None:
        """Moves a reply and its clicks off a page. From then on, only a click that names it can reach it."""
        claims = [claim for claim in self._claims_on.get(offer.page, ()) if claim.offer == offer.id]
        _remove(self._offers_on, offer.page, offer)
        for claim in claims:
            _remove(self._claims_on, offer.page, claim)
        offer.page = _own_page(offer.id)
        self._offers_on[offer.page] = [offer]
        for claim in claims:
            self._file(claim, offer.page)

    def _settle(self, claim: AttributedClick) -> None:
        """A click that earned credit takes its reply with it, whose slot would otherwise be free again."""
        if claim.page is not None:
            if claim.offer and not claim.is_repeat:
                self._drop(self.state.offers[claim.offer])
            else:
                _remove(self._claims_on, claim.page, claim)
                claim.page = None

    def _drop(self, offer: ServedList) -> None:
        del self.state.offers[offer.id]
        _remove(self._offers_on, offer.page, offer)
        for claim in [claim for claim in self._claims_on.get(offer.page, ()) if claim.offer == offer.id]:
            _remove(self._claims_on, offer.page, claim)
            claim.page = None

    def _sweep(self, now: int) -> None:
        memory = self.state

        def is_over(entry: Any, life: int = self._window + LATENESS) -> bool:
            # By both clocks, since neither a fast replay nor an outage should cut the window short.
            return bool(entry.arrived < now - life and entry.time < memory.clock - life)

        for id in expired(memory.offers, is_over):
            self._drop(memory.offers[id])
        for key in expired(memory.claims, is_over):
            self._settle(memory.claims.pop(key))
        for page in expired(memory.showings, lambda kept: is_over(kept[-1], LATENESS)):
            del memory.showings[page]
        for article in expired(memory.categories, lambda _: False):
            del memory.categories[article]
        for sender in expired(
            memory.allowances, lambda each: each.since < now - DAY - self._window - LATENESS
        ):
            del memory.allowances[sender]


def expired(kept: dict[str, T], is_over: Callable[[T], bool], limit: int = MAX_KEPT) -> list[str]:
    """The oldest keys: those beyond the limit, and then those whose time is over."""
    keys = iter(kept)
    return [*islice(keys, max(0, len(kept) - limit)), *takewhile(lambda key: is_over(kept[key]), keys)]


def _compare(offer: ServedList, showing: Impression) -> bool:
    """Lets a showing speak of a reply not known to have been shown. True if that changes anything."""
    delay = showing.time - offer.time
    if not -SKEW <= delay <= showing.reach:
        return False
    if not showing.is_spent and _is_part(showing.articles, offer.articles):
        offer.was_shown = True
        _charge_to(showing.sender, offer)
        showing.is_spent = offer.reader is None  # it vouches for one of the many who may have had this list
        return True
    if offer.was_shown is None and delay <= RENDERING:
        offer.was_shown = False
        return True
    return False


def _charge_to(sender: str | None, offer: ServedList) -> None:
    """A list that the publisher's server fetched may count only on the word of a public key's caller."""
    if offer.reports_shown and offer.sender is None:
        offer.sender = sender


def _is_part(shown: Sequence[str], offered: Sequence[str]) -> bool:
    """A platform may leave articles out, but a list with others, or in another order, is another team's."""
    rest = iter(offered)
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
def _shared(value: T) -> T:
    """One copy serves the many replies that are alike, in a third of the memory."""
    return value
