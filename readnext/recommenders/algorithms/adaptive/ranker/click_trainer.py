"""Learns which article of a list is clicked, apart from the effect of its slot."""

from collections import Counter
from collections.abc import Iterator
from itertools import takewhile

import numpy as np
from msgspec import Struct, field, structs

from readnext.catalogue.history import VISIT, with_previous
from readnext.durations import DAY, SECOND
from readnext.feed.messages import Click, PageMessage, Reply, View
from readnext.recommenders import Batch, Lists
from readnext.recommenders.algorithms.adaptive import candidates
from readnext.recommenders.algorithms.adaptive.features import GROUP_OF
from readnext.recommenders.algorithms.adaptive.ranker.caused_views import CausedViews
from readnext.recommenders.algorithms.adaptive.ranker.stacking import StackedRegression
from readnext.recommenders.algorithms.adaptive.ranker.trainer import TrainingBudget
from readnext.recommenders.algorithms.adaptive.records import Array

SLOTS = 12
"""Lower slots are neither counted nor learnt from: few readers get that far."""
MAX_LISTS = 4096
_MAX_SENDERS = 20_000
_WAIT_FOR_CLICKS = 7 * DAY
_ONE_HOT = np.eye(SLOTS, dtype=np.float32)


def _initial_regression() -> StackedRegression:
    """It starts with the next read's score and the click lift, and expects lower slots to be seen less."""
    lift = np.where(GROUP_OF == "clicks", 0.5, 0)
    mean = np.concatenate([lift, [1], -np.log1p(np.arange(SLOTS)) / 2])
    deviation = np.concatenate([0.05 + lift / 2, [0.3], np.full(SLOTS, 0.3)])
    return StackedRegression.starting_at(mean, np.diag(deviation**2))


def _listed(page: Reply | View) -> tuple[str, ...]:
    return (page.articles if isinstance(page, Reply) else page.shown)[:SLOTS]


class ClickTrainer(Struct):
    without: str = ""
    regression: StackedRegression = field(default_factory=_initial_regression)
    lists: dict[str, Reply | View] = {}
    """A sample of the latest, oldest first: by the reply's id, and by reader and page."""
    counted: dict[str, None] = {}
    """Addresses of a public key's callers, each with an article that it was shown."""
    budget: TrainingBudget = field(default_factory=lambda: TrainingBudget(SECOND // 8, 1000))
    caused: CausedViews = field(default_factory=CausedViews)
    last_click: int = 0
    day: int = 0

    def exposures(self, batch: Batch) -> dict[str, float]:
        """How often each article was shown, with a slot counting by how much it is looked at."""
        self._forget_old(batch.catalogue.now)
        if batch.clicks:
            self.last_click = batch.catalogue.now
        if batch.catalogue.now - self.last_click > _WAIT_FOR_CLICKS:
            return {}  # the site does not report them
        showings: Counter[tuple[str, int]] = Counter()
        for page in batch.lists:
            articles = _listed(page)
            slots = zip(articles, range(SLOTS), strict=False)
            sender = page.sender if isinstance(page, Reply) else None
            showings.update(self._new_to(sender, slots) if sender else slots)
            if len(articles) > 1 and self.budget.take(page.time):
                self._remember(structs.replace(page, keywords={}))
        attention, exposures = self._attention(), dict[str, float]()
        for (article, slot), count in showings.items():
            exposures[article] = exposures.get(article, 0) + count * attention[slot]
        return exposures

    def observe(self, batch: Batch, lists: Lists, ranker: Array) -> None:
        """`lists` must not have counted these clicks yet."""
        for click in batch.clicks:
            propensity = 1.0  # if its list was not kept
            shown = self.lists.get(click.reply or _key(click))
            if shown and click.clicked in _listed(shown) and click.time - shown.time <= VISIT:
                slot = _listed(shown).index(click.clicked)
                explored = dict(shown.explored) if isinstance(shown, Reply) else {}
                propensity = self._attention()[slot] * explored.get(slot, 1)
                self._learn(shown, click, batch, lists, ranker)
            self.caused.expect(click, propensity)

    def _attention(self) -> list[float]:
        """How much each slot is looked at, against the best."""
        biases = self.regression.mean[-SLOTS:]
        return list(np.exp(biases - biases.max()).tolist())

    def _forget_old(self, now: int) -> None:
        self.caused.forget_old(now)
        for key in list(takewhile(lambda key: now - self.lists[key].time > VISIT, self.lists)):
            del self.lists[key]
        if now // DAY != self.day:  # an address gets a new pseudonym each day
            self.day, self.counted = now // DAY, {}

    def _new_to(self, sender: str, slots: Iterator[tuple[str, int]]) -> Iterator[tuple[str, int]]:
        """An address counts once for an article, as its clicks do, so that asking cannot bury one."""
        if len(self.counted) > _MAX_SENDERS:
            self.counted.clear()
        for article, slot in slots:
            if (key := f"{sender} {article}") not in self.counted:
                self.counted[key] = None
                yield article, slot

    def _remember(self, page: Reply | View) -> None:
        for key in filter(None, (_key(page), page.request if isinstance(page, Reply) else None)):
            self.lists.pop(key, None)
            self.lists[key] = page
        while len(self.lists) > MAX_LISTS:
            del self.lists[next(iter(self.lists))]

    def _learn(self, page: Reply | View, click: Click, batch: Batch, lists: Lists, ranker: Array) -> None:
        read = batch.histories.get(page.reader or "", {})
        history = {id: time for id, time in read.items() if time <= page.time and id != click.clicked}
        history = with_previous(history, page.previous, page.article, page.time)
        if (offered := candidates.gather(page, history, lists, self.without, _listed(page))) is None:
            return
        articles = list(map(candidates.article_of, offered.names))
        if len(articles) > 1 and click.clicked in articles:
            slots = _ONE_HOT[list(map(_listed(page).index, articles))]
            self.regression.learn(ranker, offered.features, articles.index(click.clicked), slots)


def _key(page: PageMessage) -> str:
    return f"{page.reader} {page.article} {page.widget}"
