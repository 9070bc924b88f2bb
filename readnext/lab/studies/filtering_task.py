"""The filtering task: a profile for each topic, told the truth only of the stories that it accepts."""

from collections.abc import Callable, Sequence
from functools import cache
from statistics import fmean
from typing import NamedTuple, Protocol

from readnext.errors import UserError
from readnext.lab.studies import reuters
from readnext.lab.studies.rocchio import Rocchio, TfIdf
from readnext.recommenders.language_models import public
from readnext.recommenders.language_models.models import Background, DocumentModel
from readnext.recommenders.language_models.profiles import Filter, Fixed, Profile


class AdaptiveFilter(Protocol):
    def accepts(self, document: DocumentModel) -> bool: ...
    def like(self, document: DocumentModel) -> None: ...
    def dislike(self, document: DocumentModel) -> None: ...


class FilterOutcome(NamedTuple):
    f1: float
    precision: float
    recall: float


class FilterSetup(NamedTuple):
    """One way to run a filter."""

    threshold: Callable[[], Fixed]
    alpha: float
    size: int = 50
    share: float | None = None
    aversion: float = 2.0
    is_rocchio: bool = False
    is_absolute: bool = False


class ComparedFilter(Filter):
    """The filter, with what the paper compares it against."""

    share: float | None = None
    absolute_on: Background | None = None

    def score(self, document: DocumentModel) -> float:
        return super().score(document) - self._offset

    def like(self, document: DocumentModel, share: float | None = None) -> None:
        super().like(document, self.share)

    def _revise(self) -> None:
        super()._revise()
        self._offset = self.absolute_on.divergence(self._model) if self.absolute_on else 0.0


class FilteringTask:
    """The first twelfth of the stories makes the background model. The rest are filtered."""

    def __init__(self, stories: list[reuters.Story]) -> None:
        self.topics = reuters.topics(stories)
        if len(self.topics) < 2:
            raise UserError(f"the study needs two topics with {reuters.MIN_STORIES} stories or more")
        texts, start = [story.terms() for story in stories], len(stories) // 12
        self.background = background = Background()
        for text in texts[:start]:
            background.add(text)
        self.tf_idf = TfIdf(texts[:start])
        later = zip(texts[start:], stories[start:], strict=True)
        self.stream = [(DocumentModel.of(text, background), story) for text, story in later if text]
        self.outcome = cache(self.run)

    def new_filter(self, words: list[str], setup: FilterSetup) -> AdaptiveFilter:
        if setup.is_rocchio:
            return Rocchio(words, self.tf_idf, setup.threshold(), setup.size, setup.alpha)
        profile = Profile(setup.size, setup.alpha, public.public_model(words))
        absolute_on = self.background if setup.is_absolute else None
        return ComparedFilter(
            profile, setup.threshold(), setup.aversion, share=setup.share, absolute_on=absolute_on
        )

    def run(
        self, topic: str, setup: FilterSetup, sent: dict[DocumentModel, DocumentModel] | None = None
    ) -> FilterOutcome:
        """If `sent` is given, the filter decides on those sketches and hears of no other story."""
        reader = self.new_filter(self.topics[topic], setup)
        hits = accepted = relevant = 0
        for document, story in self.stream:
            is_relevant = topic in story.topics
            relevant += is_relevant
            seen = document if sent is None else sent.get(document)
            if seen is not None and reader.accepts(seen):
                accepted += 1
                hits += is_relevant
                (reader.like if is_relevant else reader.dislike)(document)
        return FilterOutcome(
            2 * hits / max(accepted + relevant, 1), hits / max(accepted, 1), hits / max(relevant, 1)
        )

    def tune(self, grid: Sequence[FilterSetup]) -> list[FilterSetup]:
        """For each topic, the best setup on the other half of the topics. Halves alternate by size."""
        topics = list(self.topics)
        best = [
            max(grid, key=lambda setup: fmean(self.outcome(topic, setup).f1 for topic in other))
            for other in (topics[1::2], topics[::2])
        ]
        return [best[number % 2] for number in range(len(self.topics))]

    def outcomes(self, setups: Sequence[FilterSetup]) -> list[FilterOutcome]:
        """Given each topic's own setup."""
        return [self.outcome(*pair) for pair in zip(self.topics, setups, strict=True)]


def means(outcomes: list[FilterOutcome]) -> dict[str, float]:
    f1, precision, recall = map(fmean, zip(*outcomes, strict=True))
    return {"macro F1": f1, "precision": precision, "recall": recall}
