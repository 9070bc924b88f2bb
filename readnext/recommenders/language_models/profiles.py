"""A reader's private profile, and the threshold that a document's score has to pass."""

from msgspec import Struct, field

from readnext.recommenders.language_models.models import Distribution, DocumentModel, normalised
from readnext.recommenders.text.inverted_index import heaviest

# Terms kept for each one that scores. Without a reserve, no new term could ever gather enough weight.
_RESERVE = 4
_DISLIKE_PRIOR = 5  # with this many dislikes, their model counts half


class Profile(Struct):
    size: int
    """How many terms score."""
    alpha: float = 0.0
    """The weight of the public profile."""
    public: Distribution = {}
    weights: Distribution = {}
    learnt: int = 0

    def learn(self, topic: Distribution, share: float | None = None) -> None:
        """Equation 3, by which all relevant documents weigh the same, unless a constant share is given."""
        self.learnt += 1
        share = 1 / self.learnt if share is None else share
        weights = {term: (1 - share) * p for term, p in (self.weights or self.public).items()}
        for model, weight in (self.public, self.alpha * share), (topic, (1 - self.alpha) * share):
            for term, p in model.items():
                weights[term] = weights.get(term, 0.0) + weight * p
        self.weights = heaviest(weights, _RESERVE * self.size)

    def absorb(self, other: "Profile") -> None:
        """Adds the documents that another has learnt, each still weighing the same."""
        total = self.learnt + other.learnt
        self.learn(other.weights, other.learnt / total)
        self.learnt = total

    def model(self) -> Distribution:
        return normalised(heaviest(self.weights or self.public, self.size))


class Fixed(Struct, tag=str.lower):
    value: float

    def note_mistake(self) -> None:
        """An accepted document was not relevant."""

    def note_decision(self, is_accepted: bool) -> None:
        """A document was accepted or rejected."""


class Lauto(Fixed):
    """Rises by a constant step at each mistake, and falls by another after a run of rejections."""

    rise: float
    fall: float
    patience: int
    rejected: int = 0

    def note_mistake(self) -> None:
        self.value += self.rise

    def note_decision(self, is_accepted: bool) -> None:
        self.rejected = 0 if is_accepted else self.rejected + 1
        if self.rejected == self.patience:
            self.rejected = 0
            self._lower()

    def _lower(self) -> None:
        self.value -= self.fall


class Bauto(Lauto):
    """Doubles its step at each mistake until it overshoots, then halves it at each fall, down to `fall`."""

    step: float = 0.0
    has_overshot: bool = False

    def note_mistake(self) -> None:
        if self.has_overshot:
            self.value += self.rise
        else:
            self.step = 2 * self.step or self.rise
            self.value += self.step

    def _lower(self) -> None:
        self.has_overshot = self.step > 0
        self.step /= 2
        self.value -= max(self.step, self.fall)


class Filter(Struct, dict=True):
    """Accepts or rejects documents for one reader, and learns from their verdicts on those it accepted."""

    profile: Profile
    threshold: Fixed | Lauto | Bauto
    aversion: float = 2.0
    """How far the words that mark disliked documents count against one. In the paper, 0."""
    disliked: Profile = field(default_factory=lambda: Profile(30))

    def __post_init__(self) -> None:
        self._revise()

    def score(self, document: DocumentModel) -> float:
        return document.score(self._model)

    def accepts(self, document: DocumentModel) -> bool:
        is_accepted = self.score(document) > self.threshold.value
        self.threshold.note_decision(is_accepted)
        return is_accepted

    def like(self, document: DocumentModel, share: float | None = None) -> None:
        self.profile.learn(document.topic, share)
        self._revise()

    def dislike(self, document: DocumentModel) -> None:
        self.threshold.note_mistake()
        if self.aversion:
            self.disliked.learn(document.topic)
            self._revise()

    def _revise(self) -> None:
        model, disliked = self.profile.model(), self.disliked
        liked = self.profile.weights or self.profile.public
        confidence = disliked.learnt / (disliked.learnt + _DISLIKE_PRIOR)
        excess = {term: confidence * p - liked.get(term, 0) for term, p in disliked.weights.items()}
        for term, p in heaviest(excess, disliked.size).items():
            if p > 0:
                model[term] = model.get(term, 0) - self.aversion * p
        self._model = model
