"""The comparisons of the language-model filtering paper, on Reuters."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from itertools import product
from pathlib import Path
from random import Random
from statistics import fmean, median
from time import process_time
from typing import Any

from msgspec import json

from readnext.lab.studies import reuters
from readnext.lab.studies.filtering_task import FilteringTask, FilterSetup, means
from readnext.lab.studies.tables import Row, StudyTable, margin
from readnext.recommenders.language_models import public
from readnext.recommenders.language_models.filter_protocol import Sketch
from readnext.recommenders.language_models.models import DocumentModel
from readnext.recommenders.language_models.profiles import Bauto, Fixed, Lauto

_ALPHA = 0.3
_PATIENCE = 200
_PUBLIC_PROFILES = 100_000


def _fixed(values: Sequence[float]) -> list[FilterSetup]:
    return [FilterSetup(partial(Fixed, value), _ALPHA) for value in values]


def _moving(
    kind: type[Lauto], starts: Sequence[float], step: float, alphas: Sequence[float] = (_ALPHA,)
) -> list[FilterSetup]:
    choices = product(starts, (step, 2 * step), alphas)
    return [FilterSetup(partial(kind, start, rise, step, _PATIENCE), alpha) for start, rise, alpha in choices]


def _with(grid: Sequence[FilterSetup], **changes: Any) -> list[FilterSetup]:
    return [setup._replace(**changes) for setup in grid]


def study(path: Path) -> Iterator[StudyTable]:
    task = FilteringTask(reuters.read(path))
    lauto = _moving(Lauto, (0.5, 0.7), 0.01)
    as_published = partial(_with, aversion=0.0, is_absolute=True)
    grids = {
        "LAUTO": lauto,
        "Rocchio, LAUTO": _with(_moving(Lauto, (0.12, 0.15), 0.002, (0.15, 0.3)), is_rocchio=True),
        "Rocchio, fixed": _with(_fixed((0.1, 0.125, 0.15, 0.175)), is_rocchio=True),
        "BAUTO": _moving(Bauto, (0.5, 0.7), 0.01),
        "fixed": _fixed((0.5, 0.7, 0.9, 1.2)),
        "LAUTO, no negative feedback": _with(lauto, aversion=0.0),
        "as published, LAUTO": as_published(_moving(Lauto, (-6, -5), 0.05)),
        "as published, BAUTO": as_published(_moving(Bauto, (-6, -5), 0.05)),
        "as published, fixed": as_published(_fixed((-6, -5, -4))),
    }
    tuned = task.tune(lauto)

    def row(name: str, setups: list[FilterSetup]) -> Row:
        outcomes = task.outcomes(setups)
        gaps = [own.f1 - usual.f1 for own, usual in zip(outcomes, task.outcomes(tuned), strict=True)]
        halves = {f"F1 of half {n + 1}": fmean(each.f1 for each in outcomes[n::2]) for n in (0, 1)}
        return {"": name, **means(outcomes), **halves, "against LAUTO": fmean(gaps), "95% +/-": margin(gaps)}

    title = f"Thresholds ({len(task.topics)} topics, {len(task.stream):,} stories)"
    yield StudyTable(title, [row(name, task.tune(grid)) for name, grid in grids.items()])
    constant = [row(f"constant {share}", _with(tuned, share=share)) for share in (0.0, 0.05, 0.2, 0.5)]
    yield StudyTable("Feedback weight", [row("dynamic (equation 3)", tuned), *constant])
    yield StudyTable("Profile size", [row(f"{n} terms", _with(tuned, size=n)) for n in (5, 10, 20, 50, 100)])
    yield StudyTable("Sketches, sent only for stories that match the public profile", _sketches(task, tuned))
    yield StudyTable(
        f"Matching a story against {_PUBLIC_PROFILES:,} simulated public profiles", [_matching(task)]
    )


def _sketches(task: FilteringTask, tuned: list[FilterSetup]) -> list[Row]:
    models = {topic: public.public_model(words) for topic, words in task.topics.items()}
    matches: dict[str, list[DocumentModel]] = {topic: [] for topic in models}
    profiles = public.PublicProfiles()
    for topic, model in models.items():
        profiles.add(topic, model)
    for document, _ in task.stream:
        for topic in profiles.matching(document):
            matches[topic].append(document)

    def row(name: str, size: Callable[..., int]) -> Row:
        outcomes = []
        sketches: list[Sketch] = []
        for (topic, documents), setup in zip(matches.items(), tuned, strict=True):
            sent = {}
            for whole in documents:
                counts = public.top_terms(whole, size(whole, models[topic]))
                sketches.append(Sketch(len(sketches) + 1, whole.length, counts))
                sent[whole] = DocumentModel(counts, whole.length, whole.background)
            outcomes.append(task.run(topic, setup, sent))
        terms = round(sum(len(sketch.counts) for sketch in sketches) / max(len(sketches), 1))
        size_in_bytes = len(json.encode(sketches)) // max(len(sketches), 1)
        return {"": name, **means(outcomes), "terms": terms, "bytes each": size_in_bytes}

    return [
        *(row(f"error {error}", partial(public.sketch_size, error=error)) for error in (0, 0.3, 0.6, 1)),
        *(row(f"top {size}", lambda *_, size=size: size) for size in (40, 20, 10)),
    ]


def _matching(task: FilteringTask) -> Row:
    """Each profile is up to five words of some story, so common words are common in profiles too."""
    random, profiles = Random(0), public.PublicProfiles()
    for name in range(_PUBLIC_PROFILES):
        counts = random.choice(task.stream)[0].counts
        words = random.choices(list(counts), list(counts.values()), k=random.randint(2, 5))
        profiles.add(str(name), public.public_model(words))
    times, matched = [], []
    for document, story in random.choices(task.stream, k=300):
        start = process_time()
        matched.append(len(profiles.matching(DocumentModel.of(story.terms(), document.background))))
        times.append((process_time() - start) * 1000)
    return {"median CPU ms": median(times), "slowest": max(times), "mean matches": round(fmean(matched))}
