"""An offline site that runs one recommender, without fallbacks."""

import csv
import gzip

from readnext.durations import SECOND
from readnext.evaluation.offline import OfflineSite
from readnext.feed.messages import Article, Request, View
from readnext.recommenders import registry
from readnext.recommenders.base import Publisher

START = 1_700_000_000 * SECOND


class Harness:
    def __init__(self, spec, **publisher):
        self.spec, self.now = spec, START
        self.site = OfflineSite(Publisher("1", **publisher), {spec: [(spec, registry.create(spec))]})

    def write(self, id, text="", **fields):
        self.site.learner.add(Article("1", self.now, id=id, text=text, **fields))

    def view(self, article, **fields):
        self.site.learner.add(View("1", self.now, article=article, **fields))

    def ask(self, article, limit=6, **fields):
        """What the recommender itself offers, after the worker's next batch."""
        self.site.publish()
        return self.served(article, limit, **fields)

    def served(self, article, limit=6, **fields):
        return self.site.ask(
            Request("1", self.now, article=article, limit=limit, **fields), self.spec
        ).articles

    @property
    def model(self):
        return self.site.learner.models[self.spec]


def german_articles(shared):
    """Each article's section and text."""
    with gzip.open(shared / "german" / "10kgnad-test.csv.gz", "rt", encoding="utf-8") as file:
        return list(csv.reader(file, delimiter=";", quotechar="'"))
