"""The newest articles of each category, so that no reply has to search the catalogue for a category."""

import heapq
from collections import defaultdict

from readnext.recommenders.base import LIST_LENGTH, Batch, Changes, Model, Recommender
from readnext.recommenders.readers import VISIT
from readnext.recommenders.reply import SECTION


class SectionsModel(Model):
    newest: dict[str, list[str]] = {}
    """By category; "" is for articles that have none."""

    def learn(self, batch: Batch) -> Changes:
        entries, allowed = batch.catalogue.entries, batch.catalogue.recommendable
        if not (batch.changed or batch.dropped):
            return {}
        members: dict[str, set[str]] = defaultdict(set)
        for entry in batch.changed:
            for category in (entry.categories or ("",)) if entry.id in allowed else ():
                members[category].add(entry.id)
        touched, thinned = {entry.id for entry in batch.changed}.union(batch.dropped), set()
        for category, articles in self.newest.items():
            if category in members or not touched.isdisjoint(articles):
                members[category].update(article for article in articles if article not in touched)
                if len(articles) == LIST_LENGTH and len(members[category]) < LIST_LENGTH:
                    thinned.add(category)
        for article in allowed if thinned else ():  # older articles move up
            for category in thinned.intersection(entries[article].categories or ("",)):
                members[category].add(article)
        changes: dict[str, list[str] | None] = {}
        for category, ids in members.items():
            self.newest[category] = heapq.nlargest(LIST_LENGTH, ids, key=lambda id: (entries[id].born, id))
            changes[SECTION + category] = self.newest[category] or None
            if not ids:
                del self.newest[category]
        return changes


class Sections(Recommender, frozen=True):
    """Publishes the newest articles of each category, and recommends nothing."""

    memory = VISIT

    def model(self) -> Model:
        return SectionsModel()
