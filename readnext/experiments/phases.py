"""What a placement serves, as a series of phases: each change opens the next one."""

import math
import re
from bisect import bisect_right
from collections.abc import Mapping, Sequence
from hashlib import blake2b
from itertools import accumulate

from msgspec import Struct, structs

from readnext.errors import UserError, unknown
from readnext.experiments.goals import CTR, read_goal
from readnext.feed.messages import DEFAULT_PLACEMENT

MAX_VARIANTS = 10
HORIZON = 5000
FLOOR = 0.05
HOLDOUT, EXTERNAL = WITHOUT_LIST = "none", "external"
"""In place of a recommender: the reader gets no list, or the site's own."""
INTERLEAVED = "interleaved"
"""The variant of a reply that two variants filled."""

_NAME = re.compile(r"\w[\w.-]{0,39}")
_MAX_SPEC_LENGTH = 500


class Variant(Struct, frozen=True):
    name: str
    recommender: str
    weight: float = 1


class Phase(Struct, frozen=True):
    publisher: str
    number: int = 0
    """Counts the changes to all of the publisher's placements."""
    action: str = ""
    """The change that opened it: start, reweight, stop, promote or reset."""
    experiment: str = ""
    seed: str = ""
    variants: tuple[Variant, ...] = ()
    """None between experiments. The first that has a weight is the control."""
    floor: float | None = None
    """Set for a bandit: the least share that a variant gets."""
    horizon: int = HORIZON
    """The number of readers at which the intervals are tightest."""
    promoted: str | None = None
    """The recommender that serves between experiments, in place of the one in the settings."""
    by: str = ""
    changed: int = 0
    opened: int | None = None
    """When its models were all warm, and it began to serve."""
    ended: int | None = None
    placement: str = DEFAULT_PLACEMENT
    is_interleaved: bool = False
    goal: str = CTR
    conversion: str | None = None
    """The name of the conversion that counts. Without one, any does."""

    @property
    def shares(self) -> list[float]:
        total = sum(variant.weight for variant in self.variants)
        return [variant.weight / total for variant in self.variants]

    @property
    def has_goals(self) -> bool:
        """Only a fixed split keeps each reader in one variant."""
        return bool(self.variants) and self.floor is None and not self.is_interleaved

    @property
    def specs(self) -> list[str]:
        """What each variant serves, or else what was promoted."""
        return [variant.recommender for variant in self.variants] or [*filter(None, [self.promoted])]

    @property
    def recommenders(self) -> list[str]:
        return [spec for spec in self.specs if spec not in WITHOUT_LIST]

    def start(
        self,
        name: str,
        variants: Sequence[Variant],
        floor: float | None = None,
        horizon: int = HORIZON,
        is_interleaved: bool = False,
        goal: str = CTR,
    ) -> "Phase":
        if self.variants:
            raise UserError(f"the experiment {self.experiment!r} is still running: stop it first")
        _check_name("experiment", name)
        _check_variants(variants)
        if floor is not None and not 0.001 <= floor <= 1 / len(variants):
            raise UserError(f"the floor must be between 0.001 and {1 / len(variants):.3g}")
        if not 100 <= horizon <= 10**9:
            raise UserError("the expected number of readers must be between 100 and a billion")
        goal, conversion = read_goal(goal)
        if goal != CTR and (is_interleaved or floor is not None):
            raise UserError("a bandit and interleaving go by clicks: another goal needs a fixed split")
        if goal == CTR and not is_interleaved and any(variant.recommender == HOLDOUT for variant in variants):
            raise UserError(f"{HOLDOUT} has no list to click: choose another goal, such as views")
        phase = self._next(
            "start",
            goal=goal,
            conversion=conversion,
            experiment=name,
            variants=tuple(variants),
            floor=floor,
            horizon=horizon,
            is_interleaved=is_interleaved,
        )
        if is_interleaved:
            _check_interleaving(phase)
        return phase

    def numbered(self, number: int) -> "Phase":
        """A start's number is part of the seed, so that each experiment assigns the readers afresh."""
        seed = f"{self.publisher}:{self.experiment}:{number}" if self.action == "start" else self.seed
        return structs.replace(self, number=number, seed=seed)

    def reweight(self, weights: Mapping[str, float]) -> "Phase":
        """Variants not named keep their weights. A bandit becomes a fixed split."""
        self._require_experiment()
        if self.is_interleaved:
            raise UserError("an interleaved experiment has no weights: both variants fill every list")
        for name in weights:
            self._variant(name)
        variants = [Variant(v.name, v.recommender, weights.get(v.name, v.weight)) for v in self.variants]
        _check_variants(variants)
        return self._next("reweight", variants=tuple(variants), floor=None)

    def stop(self) -> "Phase":
        self._require_experiment()
        return self._next("stop", variants=(), floor=None)

    def promote(self, variant: str) -> "Phase":
        self._require_experiment()
        return self._next("promote", variants=(), floor=None, promoted=self._variant(variant).recommender)

    def reset(self) -> "Phase":
        if not (self.variants or self.promoted):
            raise UserError("the recommender in the settings is serving already")
        return self._next("reset", variants=(), floor=None, promoted=None)

    def _next(self, action: str, **changes: object) -> "Phase":
        fresh = {"action": action, "opened": None, "ended": None}
        return structs.replace(self, **fresh, **changes).numbered(self.number + 1)

    def _require_experiment(self) -> None:
        if not self.variants:
            raise UserError(f"{place_name(self.publisher, self.placement)} has no experiment running")

    def _variant(self, name: str) -> Variant:
        variants = {variant.name: variant for variant in self.variants}
        if name not in variants:
            raise unknown("variant", name, variants)
        return variants[name]


class Plan(Struct):
    """A placement's experiment, as the gateways get it."""

    phase: Phase
    """The one to serve. A bandit's weights are the current ones."""
    coming: list[str] = []
    """The recommenders of a phase that is still warming up."""
    others: dict[str, "Plan"] = {}
    """The default placement's plan holds those of the other placements."""

    def by_placement(self) -> dict[str, "Plan"]:
        return {DEFAULT_PLACEMENT: structs.replace(self, others={}), **self.others}


class Split:
    """Assigns readers to variants by a hash, so that every gateway agrees without any state."""

    def __init__(self, phase: Phase) -> None:
        self._prefix = f"{phase.seed}:"
        self._edges = [round(edge * 2**53) for edge in accumulate(phase.shares[:-1])]

    def assign(self, reader: str) -> int:
        """The index of the reader's variant."""
        digest = blake2b((self._prefix + reader).encode(), digest_size=8).digest()
        return bisect_right(self._edges, int.from_bytes(digest) >> 11)


def place_name(publisher: str, placement: str) -> str:
    whose = f"publisher {publisher!r}"
    return whose if placement == DEFAULT_PLACEMENT else f"the placement {placement!r} of {whose}"


def read_number(what: str, text: str) -> float:
    try:
        return float(text)
    except ValueError:
        raise UserError(f"{what} must be a number, not {text!r:.50}") from None


def _check_name(what: str, name: str) -> None:
    if not _NAME.fullmatch(name):
        raise UserError(f"{name!r:.50} cannot name the {what}: use up to 40 letters, digits, '.', '-' or '_'")


def _check_interleaving(phase: Phase) -> None:
    if not len(phase.recommenders) == len(phase.variants) == 2:
        raise UserError(f"interleaving takes two recommenders, and neither {HOLDOUT} nor {EXTERNAL}")
    if phase.floor is not None or phase.shares != [0.5, 0.5]:
        raise UserError("interleaving takes no weights and no bandit: both variants fill every list")


def _check_variants(variants: Sequence[Variant]) -> None:
    if not 2 <= len(variants) <= MAX_VARIANTS:
        raise UserError(f"an experiment needs between 2 and {MAX_VARIANTS} variants")
    names = [variant.name for variant in variants]
    for variant in variants:
        _check_name("variant", variant.name)
        if names.count(variant.name) > 1:
            raise UserError(f"two variants are named {variant.name!r}: give each a name of its own")
        if len(variant.recommender) > _MAX_SPEC_LENGTH:
            raise UserError(
                f"the recommender of {variant.name!r} is longer than {_MAX_SPEC_LENGTH} characters"
            )
        if not (math.isfinite(variant.weight) and 0 <= variant.weight <= 10**6):
            raise UserError(f"the weight of {variant.name!r} must be between 0 and a million")
    if sum(variant.weight > 0 for variant in variants) < 2:
        raise UserError("at least two variants need a weight above 0: to serve only one, promote it")
