"""How often a content recommender's six nearest articles share a section or topic, and what they cost."""

import csv
import io
from collections.abc import Sequence
from pathlib import Path
from random import Random
from statistics import fmean
from time import process_time
from typing import NamedTuple

from readnext.durations import DAY, MINUTE
from readnext.errors import UserError
from readnext.evaluation.offline import OfflineSite
from readnext.evaluation.request_log import SLOTS
from readnext.feed.files import decompressing, files_in
from readnext.feed.messages import Article, Request, View
from readnext.lab.studies import reuters
from readnext.lab.studies.tables import Row, StudyTable, margin
from readnext.recommenders import registry
from readnext.recommenders.base import Publisher
from readnext.recommenders.text import transformers
from readnext.recommenders.text.neighbours import Neighbours, NeighboursModel

_START = 20_000 * DAY


class _Labelled(NamedTuple):
    title: str
    text: str
    labels: set[str]


def study(
    path: Path, specs: Sequence[str], language: str | None, characters: int, sample: int | None
) -> StudyTable:
    """All the articles are published at once, so that only their likeness counts."""
    for spec in specs:
        if not isinstance(registry.create(spec), Neighbours):
            raise UserError(f"{spec} does not compare articles: name related, content or one of its variants")
    articles = [each._replace(text=each.text[:characters]) for each in _read(path) if each.labels]
    if sample and sample < len(articles):
        articles = Random(0).sample(articles, sample)
    if len(articles) <= SLOTS:
        raise UserError(f"the study needs more than {SLOTS} labelled articles")
    title = f"The six nearest among {len(articles):,} articles, from {characters} characters of text"
    return StudyTable(title, [_score(spec, articles, language) for spec in specs])


def _read(path: Path) -> list[_Labelled]:
    files = list(files_in([path]))
    if not all(".csv" in file.suffixes for file in files):
        return [_Labelled(story.title, story.text, set(story.topics)) for story in reuters.read(path)]
    articles = []
    for file in files:
        with decompressing(file) as content, io.TextIOWrapper(content, "utf-8", newline="") as lines:
            try:
                articles += [
                    _Labelled("", text, {label})
                    for label, text in csv.reader(lines, delimiter=";", quotechar="'")
                ]
            except (ValueError, csv.Error):
                raise UserError(f"{file}: expected lines of section;text in UTF-8, quoted with '") from None
    return articles


def _score(spec: str, articles: list[_Labelled], language: str | None) -> Row:
    _learnt(spec, articles[:2], language)  # loads any language model
    transformers.clear_results()
    began = process_time()
    site = _learnt(spec, articles, language)
    spent, shares, filled = process_time() - began, [], 0
    for id, article in enumerate(articles):
        nearest = site.ask(Request("", _START + MINUTE, article=str(id)), spec).articles
        shares.append(sum(bool(articles[int(other)].labels & article.labels) for other in nearest) / SLOTS)
        filled += len(nearest)
    return {
        "recommender": spec,
        "same label": fmean(shares),
        "±": margin(shares),
        "slots filled": filled / SLOTS / len(articles),
        "of those, same label": sum(shares) * SLOTS / max(filled, 1),
        "CPU ms an article": f"{1000 * spent / len(articles):.1f}",
    }


def _learnt(spec: str, articles: list[_Labelled], language: str | None) -> OfflineSite:
    """Each article is published, and then viewed, which brings its list up to date."""
    site = OfflineSite(Publisher("", language), {spec: [(spec, registry.create(spec))]})
    model = site.learner.models[spec]
    assert isinstance(model, NeighboursModel)
    updates = [
        Article("", _START, id=str(id), title=each.title, text=each.text) for id, each in enumerate(articles)
    ]
    for messages in (updates, [View("", _START + MINUTE, article=update.id) for update in updates]):
        for message in messages:
            site.learner.add(message)
        site.publish()
        while model.is_behind:
            site.publish()
    return site
