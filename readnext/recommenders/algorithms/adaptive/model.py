"""The worker's half: keeps the article tables and the trainer, and publishes what changed."""

import heapq
from collections import Counter
from operator import attrgetter
from typing import Any

import numpy as np
from msgspec import field, structs

from readnext.catalogue.entry import Entry
from readnext.durations import DAY, MINUTE, SECOND
from readnext.recommenders import Batch, Changes, Model
from readnext.recommenders.algorithms.adaptive import candidates, exploration
from readnext.recommenders.algorithms.adaptive.article_tables import ArticleTables
from readnext.recommenders.algorithms.adaptive.hashed_terms import HashedTerms
from readnext.recommenders.algorithms.adaptive.meanings import Meanings
from readnext.recommenders.algorithms.adaptive.ranker.click_trainer import ClickTrainer
from readnext.recommenders.algorithms.adaptive.ranker.trainer import Trainer

EXPLORE_FOR = DAY
"""How long an article without views is offered."""
_TOP, _LOCAL, _UNSEEN = 72, 20, 200
_RESCAN_EVERY, _RESCANNED = 15 * MINUTE, 600
_RECORDS_AT_ONCE, _RECORDS_A_SECOND = 24, 12


class AdaptiveModel(Model):
    trainer: Trainer
    click_trainer: ClickTrainer
    meanings: Meanings
    tables: ArticleTables = field(default_factory=ArticleTables)
    terms: HashedTerms = field(default_factory=HashedTerms)
    lists: dict[str, Any] = {}
    """As the gateways have them, so that training sees just what serving does."""
    dirty: dict[str, int] = {}
    """The articles whose records have changed, and how often."""
    rewritten: dict[str, None] = {}
    """In this batch: the articles that got a row, lost it, or have a new version."""
    top: list[int] = []
    unseen: list[str] = []
    """The latest articles without views, newest first."""
    new: dict[str, int] = {}
    """The articles that have just appeared, with the traffic time at which they did."""
    published_at: int = 0
    rescanned: int = 0

    @property
    def is_behind(self) -> bool:
        return bool(self.meanings.embeddings.waiting)

    def learn(self, batch: Batch) -> Changes:
        has_news = batch.views or batch.changed or batch.dropped or batch.lists or batch.clicks
        if not (has_news or self.is_behind or self.dirty):
            return {}
        champion = self.trainer.champion
        exposures = self.click_trainer.exposures(batch)
        self.click_trainer.observe(batch, self.lists, champion)
        shares = self.click_trainer.caused.shares(batch.views)
        self.trainer.observe(batch.views, shares, self.lists, batch.is_late)
        changes: dict[str, Any] = {}
        self._assign_rows(batch, changes)
        self._write_meanings(batch)
        self.tables.count(batch.views, shares, batch.weight)
        if exposures or batch.clicks:
            clicks = Counter(click.clicked for click in batch.clicks if click.clicked)
            for article in self.tables.count_clicks(exposures, clicks, batch.weight):
                self.dirty[article] = self.dirty.get(article, 0) + 1
        self._publish_records(batch, changes)
        self._publish_candidates(batch, changes)
        self._publish_lottery(batch, changes)
        if self.trainer.champion is not champion or batch.clicks or candidates.RANKER not in self.lists:
            changes[candidates.RANKER] = self.click_trainer.regression.folded_into(self.trainer.champion)
        # Last, and numbered: a gateway takes it as the sign that a new publication is whole.
        self.tables.site["key"] += 1
        changes[candidates.SITE] = self.tables.site.tobytes()
        for name, value in changes.items():
            if value is None:
                self.lists.pop(name, None)
            else:
                self.lists[name] = value
        return changes

    def _assign_rows(self, batch: Batch, changes: dict[str, Any]) -> None:
        """Gives a row to each article in the batch."""
        rows, dirty = self.tables.rows, self.dirty
        for article in batch.dropped:
            if article in rows:
                self._forget(article, changes)
        for entry in batch.changed:
            if entry.id in rows:
                self._write_record(entry, batch, changes)
        self._assign_unseen_rows(batch, changes)
        for view in batch.views:
            if view.article not in rows:
                self._write_record(batch.catalogue.entries[view.article], batch, changes)
            rows[view.article] = rows.pop(view.article)
            dirty[view.article] = dirty.get(view.article, 0) + 1
            if view.previous in rows:
                dirty[view.previous] = dirty.get(view.previous, 0) + 1

    def _assign_unseen_rows(self, batch: Batch, changes: dict[str, Any]) -> None:
        """Only so many have a row, so that an imported archive cannot push out what is being read."""
        catalogue = batch.catalogue
        tracked = {id: catalogue.entries[id] for id in self.unseen if id in catalogue.entries}
        tracked |= {entry.id: entry for entry in batch.changed}
        entries = [entry for entry in tracked.values() if not entry.last_viewed]
        fresh = [
            e for e in entries if catalogue.now - e.born < EXPLORE_FOR and e.id in catalogue.recommendable
        ]
        newest = {entry.id: entry for entry in heapq.nlargest(_UNSEEN, fresh, key=attrgetter("born"))}
        for entry in entries:
            if entry.id in newest and entry.id not in self.tables.rows:
                self._write_record(entry, batch, changes)
            elif entry.id not in newest and entry.id in self.tables.rows:
                self._forget(entry.id, changes)
        self.unseen = list(newest)
        changes[candidates.UNSEEN] = [candidates.RECORD + article for article in newest]

    def _write_record(self, entry: Entry, batch: Batch, changes: dict[str, Any]) -> None:
        tables = self.tables
        if entry.id not in tables.rows:
            if tables.is_full:
                self._forget(next(iter(tables.rows)), changes)
            tables.allocate(entry.id)
            if entry.is_declared and batch.catalogue.now - entry.born < EXPLORE_FOR:
                self.new[entry.id] = int(tables.clock.now)
        record = tables.articles[tables.rows[entry.id]]
        record["born"] = entry.born
        self.terms.write(record, entry, batch.publisher.language)
        self.dirty[entry.id] = self.dirty.get(entry.id, 0) + 1
        self.rewritten[entry.id] = None

    def _write_meanings(self, batch: Batch) -> None:
        """Only articles with a row are embedded."""
        rows, entries = self.tables.rows, batch.catalogue.entries
        changed = [entries[id] for id in self.rewritten if id in rows]
        dropped, self.rewritten = [id for id in self.rewritten if id not in rows], {}
        for article, meaning in self.meanings.learn(structs.replace(batch, changed=changed, dropped=dropped)):
            self.tables.articles["meaning"][rows[article]] = meaning
            self.dirty[article] = self.dirty.get(article, 0) + 1

    def _forget(self, article: str, changes: dict[str, Any]) -> None:
        self.tables.release(article)
        self.dirty.pop(article, None)
        self.new.pop(article, None)
        self.rewritten[article] = None
        for prefix in (candidates.RECORD, candidates.LINKS_OF, candidates.NEIGHBOURS):
            changes[prefix + article] = None

    def _publish_records(self, batch: Batch, changes: dict[str, Any]) -> None:
        """Under heavy traffic the most changed go first, and the rest wait for a later batch."""
        tables, now = self.tables, batch.catalogue.now
        budget = _RECORDS_AT_ONCE + _RECORDS_A_SECOND * min(now - self.published_at, 5 * MINUTE) // SECOND
        self.published_at = now
        # These are candidates already, and have no views to bring them to the head of the queue.
        newest = filter(self.dirty.__contains__, self.unseen[: candidates.NEWEST])
        most_changed = heapq.nlargest(budget, self.dirty, key=self.dirty.__getitem__)
        articles = dict.fromkeys([*newest, *most_changed])
        published = tables.published([tables.rows[article] for article in articles])
        for article, (record, links, neighbours) in zip(articles, published, strict=True):
            del self.dirty[article]
            changes[tables.names[tables.rows[article]]] = record
            changes[candidates.LINKS_OF + article] = links
            changes[candidates.NEIGHBOURS + article] = neighbours
        changes[candidates.CONTEXTS] = tables.contexts.copy()
        if tables.slots != self.lists.get(candidates.SLOT_OF):
            changes[candidates.SLOT_OF] = [dict(known) for known in tables.slots]

    def _publish_lottery(self, batch: Batch, changes: dict[str, Any]) -> None:
        if not (self.new or self.unseen or candidates.LOTTERY in self.lists):
            return
        tables, now = self.tables, int(self.tables.clock.now)
        self.new = {id: since for id, since in self.new.items() if now - since < exploration.OVER_AFTER}
        views, allowed = tables.articles["total"], batch.catalogue.recommendable
        new = {
            id: (now - since, float(views[tables.rows[id]]))
            for id, since in self.new.items()
            if id in allowed
        }
        changes[candidates.LOTTERY] = exploration.lottery(new, self.unseen) if new or self.unseen else None

    def _publish_candidates(self, batch: Batch, changes: dict[str, Any]) -> None:
        tables, now, allowed = self.tables, batch.catalogue.now, batch.catalogue.recommendable
        is_rescan = now // _RESCAN_EVERY != self.rescanned
        if is_rescan or batch.changed or batch.dropped:
            listed = map(candidates.article_of, self.lists.get(candidates.TOP, ()))
            articles = tables.rows if is_rescan else listed
            kept = [tables.rows[id] for id in articles if id in allowed and id in tables.rows]
        else:
            kept = self.top
        viewed = [tables.rows.get(view.article, 0) for view in batch.views if view.article in allowed]
        rows = np.fromiter(dict.fromkeys(kept + viewed), np.int64)
        top = tables.most_popular(rows, _TOP)
        self.top, changes[candidates.TOP] = top.tolist(), tables.names_of(top)
        if is_rescan:
            self.rescanned = now // _RESCAN_EVERY
            rows = tables.most_popular(rows, _RESCANNED)
            for slot in tables.slots[0].values():
                local = tables.most_popular(rows, _LOCAL, slot)
                changes[f"{candidates.LOCAL}{slot}"] = tables.names_of(local)
