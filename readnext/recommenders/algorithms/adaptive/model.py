"""The worker's half: keeps the ledger and the trainer, and publishes what changed."""

import heapq
from operator import attrgetter
from typing import Any

import numpy as np
from msgspec import field

from readnext.catalogue.entry import Entry
from readnext.durations import DAY, MINUTE, SECOND
from readnext.recommenders import Batch, Changes, Model
from readnext.recommenders.algorithms.adaptive import candidates
from readnext.recommenders.algorithms.adaptive.article_tables import ArticleTables
from readnext.recommenders.algorithms.adaptive.hashed_terms import HashedTerms
from readnext.recommenders.algorithms.adaptive.trainer import Trainer

DEBUT = DAY
"""How long an article without views is offered."""
_TOP, _LOCAL, _UNSEEN = 72, 20, 200
_SURVEY_EVERY, _SURVEYED = 15 * MINUTE, 600
_RECORDS_AT_ONCE, _RECORDS_A_SECOND = 24, 12


class AdaptiveModel(Model):
    trainer: Trainer
    ledger: ArticleTables = field(default_factory=ArticleTables)
    wording: HashedTerms = field(default_factory=HashedTerms)
    lists: dict[str, Any] = {}
    """As the gateways have them, so that training sees just what serving does."""
    unsent: dict[str, int] = {}
    """The articles whose records have changed, and how often."""
    top: list[int] = []
    unseen: list[str] = []
    """The latest articles without views, newest first."""
    sent_at: int = 0
    surveyed: int = 0

    def learn(self, batch: Batch) -> Changes:
        if not (batch.views or batch.changed or batch.dropped or self.unsent):
            return {}
        champion = self.trainer.champion
        self.trainer.watch(batch.views, self.lists)
        changes: dict[str, Any] = {}
        self._file(batch, changes)
        self.ledger.count(batch.views)
        self._send_records(batch, changes)
        self._send_candidates(batch, changes)
        if self.trainer.champion is not champion or candidates.RANKER not in self.lists:
            changes[candidates.RANKER] = self.trainer.champion
        # Last, and numbered: a gateway takes it as the sign that a new publication is whole.
        self.ledger.site["key"] += 1
        changes[candidates.SITE] = self.ledger.site.tobytes()
        for name, value in changes.items():
            if value is None:
                self.lists.pop(name, None)
            else:
                self.lists[name] = value
        return changes

    def _file(self, batch: Batch, changes: dict[str, Any]) -> None:
        """Gives a row to each article in the batch."""
        rows, unsent = self.ledger.rows, self.unsent
        for article in batch.dropped:
            if article in rows:
                self._forget(article, changes)
        for entry in batch.changed:
            if entry.id in rows:
                self._describe(entry, batch, changes)
        self._file_unseen(batch, changes)
        for view in batch.views:
            if view.article not in rows:
                self._describe(batch.catalogue.entries[view.article], batch, changes)
            rows[view.article] = rows.pop(view.article)
            unsent[view.article] = unsent.get(view.article, 0) + 1
            if view.previous in rows:
                unsent[view.previous] = unsent.get(view.previous, 0) + 1

    def _file_unseen(self, batch: Batch, changes: dict[str, Any]) -> None:
        """Only so many have a row, so that an imported archive cannot push out what is being read."""
        catalogue = batch.catalogue
        watched = {id: catalogue.entries[id] for id in self.unseen if id in catalogue.entries}
        watched |= {entry.id: entry for entry in batch.changed}
        entries = [entry for entry in watched.values() if not entry.last_viewed]
        fresh = [e for e in entries if catalogue.now - e.born < DEBUT and e.id in catalogue.recommendable]
        newest = {entry.id: entry for entry in heapq.nlargest(_UNSEEN, fresh, key=attrgetter("born"))}
        for entry in entries:
            if entry.id in newest and entry.id not in self.ledger.rows:
                self._describe(entry, batch, changes)
            elif entry.id not in newest and entry.id in self.ledger.rows:
                self._forget(entry.id, changes)
        self.unseen = list(newest)
        changes[candidates.UNSEEN] = [candidates.RECORD + article for article in newest]

    def _describe(self, entry: Entry, batch: Batch, changes: dict[str, Any]) -> None:
        ledger = self.ledger
        if entry.id not in ledger.rows:
            if ledger.is_full:
                self._forget(next(iter(ledger.rows)), changes)
            ledger.open(entry.id)
        record = ledger.articles[ledger.rows[entry.id]]
        record["born"] = entry.born
        self.wording.write(record, entry, batch.publisher.language)
        self.unsent[entry.id] = self.unsent.get(entry.id, 0) + 1

    def _forget(self, article: str, changes: dict[str, Any]) -> None:
        self.ledger.close(article)
        self.unsent.pop(article, None)
        changes |= dict.fromkeys(
            prefix + article for prefix in (candidates.RECORD, candidates.LINKS_OF, candidates.NEAR)
        )

    def _send_records(self, batch: Batch, changes: dict[str, Any]) -> None:
        """Under heavy traffic the most changed go first, and the rest wait for a later batch."""
        ledger, now = self.ledger, batch.catalogue.now
        room = _RECORDS_AT_ONCE + _RECORDS_A_SECOND * min(now - self.sent_at, 5 * MINUTE) // SECOND
        self.sent_at = now
        # These are candidates already, and have no views to bring them to the head of the queue.
        newest = filter(self.unsent.__contains__, self.unseen[: candidates.NEWEST])
        for article in dict.fromkeys(
            [*newest, *heapq.nlargest(room, self.unsent, key=self.unsent.__getitem__)]
        ):
            del self.unsent[article]
            row = ledger.rows[article]
            changes[ledger.names[row]] = ledger.articles[row : row + 1].tobytes()
            changes[candidates.LINKS_OF + article] = ledger.links[row : row + 1].tobytes()
            changes[candidates.NEAR + article] = ledger.near(row)
        changes[candidates.CONTEXTS] = ledger.contexts.copy()
        if ledger.slots != self.lists.get(candidates.SLOT_OF):
            changes[candidates.SLOT_OF] = [dict(known) for known in ledger.slots]

    def _send_candidates(self, batch: Batch, changes: dict[str, Any]) -> None:
        ledger, now, allowed = self.ledger, batch.catalogue.now, batch.catalogue.recommendable
        is_survey = now // _SURVEY_EVERY != self.surveyed
        if is_survey or batch.changed or batch.dropped:
            articles = (
                ledger.rows if is_survey else map(candidates.article_of, self.lists.get(candidates.TOP, ()))
            )
            kept = [ledger.rows[id] for id in articles if id in allowed and id in ledger.rows]
        else:
            kept = self.top
        viewed = [ledger.rows.get(view.article, 0) for view in batch.views if view.article in allowed]
        rows = np.fromiter(dict.fromkeys(kept + viewed), np.int64)
        top = ledger.hottest(rows, _TOP)
        self.top, changes[candidates.TOP] = top.tolist(), ledger.names_of(top)
        if is_survey:
            self.surveyed = now // _SURVEY_EVERY
            rows = ledger.hottest(rows, _SURVEYED)
            for slot in ledger.slots[0].values():
                changes[f"{candidates.LOCAL}{slot}"] = ledger.names_of(ledger.hottest(rows, _LOCAL, slot))
