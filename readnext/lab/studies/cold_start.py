"""The cold-start challenge on a news log: rank articles whose views are hidden, for one that is warm."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from pathlib import Path
from random import Random
from statistics import fmean, median
from time import process_time
from typing import cast
from zlib import crc32

import numpy as np

from readnext.catalogue.catalogue import Catalogue
from readnext.catalogue.history import Readers
from readnext.errors import UserError
from readnext.feed.messages import Article, Message, PageMessage
from readnext.lab.studies.logs import one_publisher
from readnext.lab.studies.tables import Row, StudyTable, margin
from readnext.recommenders.algorithms.cold_start import ColdStart, ColdStartModel
from readnext.recommenders.algorithms.cold_start.features import FEATURES, FeaturePool
from readnext.recommenders.algorithms.cold_start.regression import read_with
from readnext.recommenders.base import Batch, Publisher
from readnext.recommenders.learner import Learner
from readnext.recommenders.text.inverted_index import best_rows

_LEVELS = range(5, 31, 5)
_MIN_READERS = 2
_PAPERS_CANDIDATES = 1122


def r_precision(ranked: Sequence[str], true: set[str]) -> float:
    """Averaged over the list lengths 5 to 30. Its mean over lists is the MARp."""
    return fmean(len(true.intersection(ranked[:z])) / min(z, len(true)) for z in _LEVELS)


def _is_held_out(article: str) -> bool:
    return crc32(article.encode()) % 3 == 0


def _read_together(messages: list[Message]) -> dict[str, set[str]]:
    """For each article, the held-out ones that enough readers read within half an hour of it."""
    readers, pairs = Readers(), set()
    for message in messages:
        if isinstance(message, PageMessage) and message.article and message.is_view:
            view = readers.read(message, message.article)
            for other in read_with(view):
                pairs |= {(view.article, other, view.reader), (other, view.article, view.reader)}
    together = defaultdict(set)
    for (source, other), count in Counter(pair[:2] for pair in pairs).items():
        if count >= _MIN_READERS and _is_held_out(other):
            together[source].add(other)
    return together


def study(path: Path) -> Iterator[StudyTable]:
    messages = one_publisher(path)
    together = _read_together(messages)
    learner = Learner(Publisher("1"), {"model": ColdStart()})
    model, entries = cast(ColdStartModel, learner.models["model"]), learner.catalogue.entries
    results: dict[str, list[float]] = defaultdict(list)
    random, done = np.random.default_rng(0), 0
    for message in messages:
        if learner.is_due(message.time):
            learner.publish()
            for source in list(model.warm)[done:]:
                for name, value in _ranked_now(model, learner.catalogue, source, together[source], random):
                    results[name].append(value)
            done = len(model.warm)
        if isinstance(message, PageMessage) and message.article and _is_held_out(message.article):
            if message.article not in entries:
                learner.add(Article(message.publisher, message.time, id=message.article))
        else:
            learner.add(message)
    if len(results["random order"]) < 2:
        raise UserError("too few articles in this log were read together with a held-out one")
    rows: list[Row] = [
        {"": name, "MARp": fmean(values), "95% +/-": margin(values)} for name, values in results.items()
    ]
    yield StudyTable(
        f"Held-out articles ranked for {len(results['random order']):,} that had just turned warm", rows
    )
    weights = zip(FEATURES, model.regression.weights, strict=True)
    yield StudyTable("Weights at the end", [{"": name, "weight": weight} for name, weight in weights])
    yield StudyTable("Making a list of 30", [_timing(model, learner.catalogue)])


def _ranked_now(
    model: ColdStartModel, catalogue: Catalogue, source: str, together: set[str], random: np.random.Generator
) -> Iterator[tuple[str, float]]:
    """The candidates are the held-out articles published so far. Their order owes nothing to the future."""
    pool, entry = model.pool, catalogue.entries[source]
    rows = {row: article for article, row in pool.rows.items() if _is_held_out(article)}
    if not (true := together.intersection(rows.values())):
        return
    features = dict(zip(FEATURES, pool.features(entry, catalogue.now), strict=True))
    chance = random.random(len(pool.ids))
    for name, scores in {
        "random order": chance,
        "text similarity alone": features["text"] + chance * 1e-9,
        "newest first": features["freshness"],
        "regression": model.predict(entry, catalogue.now),
    }.items():
        candidates = list(rows.values())
        ranked = [candidates[at] for at in best_rows(scores[list(rows)], max(_LEVELS))]
        yield name, r_precision(ranked, true)


def _timing(model: ColdStartModel, catalogue: Catalogue) -> Row:
    """From the source's raw text to the list, with every candidate cold."""
    entries = list(catalogue.entries.values())
    model.pool = FeaturePool(_PAPERS_CANDIDATES)
    model.pool.update(Batch(Publisher("1"), catalogue, changed=entries))
    times = []
    for source in Random(0).choices(entries, k=1000):
        start = process_time()
        model.ranked_cold(model.predict(source, catalogue.now))
        times.append((process_time() - start) * 1000)
    return {
        "candidates": len(model.pool.ids),
        "median CPU ms": median(times),
        "99th centile": sorted(times)[989],
    }
