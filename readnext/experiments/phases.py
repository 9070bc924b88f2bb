"""What a publisher serves, as a series of phases: each change opens the next one."""

import math
import re
from bisect import bisect_right
from collections.abc import Mapping, Sequence
from hashlib import blake2b
from itertools import accumulate

from msgspec import Struct, structs

from readnext.errors import UserError, unknown

MAX_VARIANTS = 10
HORIZON = 5000
FLOOR = 0.05

_NAME = re.compile(r"\w[\w.-]{0,39}")
_MAX_SPEC_LENGTH = 500


class Variant(Struct, frozen=True):
    name: str
    recommender: str
    weight: float = 1


class Phase(Struct, frozen=True):
    publisher: str
    number: int = 0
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

    @property
    def shares(self) -> list[float]:
        total = sum(variant.weight for variant in self.variants)
        return [variant.weight / total for variant in self.variants]

    @property
    def recommenders(self) -> list[str]:
        return [variant.recommender for variant in self.variants] or [*filter(None, [self.promoted])]

    def start(
        self, name: str, variants: Sequence[Variant], floor: float | None = None, horizon: int = HORIZON
    ) -> "Phase":
        if self.variants:
            raise UserError(f"the experiment {self.experiment!r} is still running: stop it first")
        _check_name("experiment", name)
        _check_variants(variants)
        if floor is not None and not 0.001 <= floor <= 1 / len(variants):
            raise UserError(f"the floor must be between 0.001 and {1 / len(variants):.3g}")
        if not 100 <= horizon <= 10**9:
            raise UserError("the expected number of readers must be between 100 and a billion")
        # The number is part of the seed, so that starting again under one name assigns the readers afresh.
        seed = f"{self.publisher}:{name}:{self.number + 1}"
        return self._next(
            "start", experiment=name, seed=seed, variants=tuple(variants), floor=floor, horizon=horizon
        )

    def reweight(self, weights: Mapping[str, float]) -> "Phase":
        """Variants not named keep their weights. A bandit becomes a fixed split."""
        self._require_experiment()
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
        fresh = {"number": self.number + 1, "action": action, "opened": None, "ended": None}
        return structs.replace(self, **fresh, **changes)

    def _require_experiment(self) -> None:
        if not self.variants:
            raise UserError(f"publisher {self.publisher!r} has no experiment running")

    def _variant(self, name: str) -> Variant:
        variants = {variant.name: variant for variant in self.variants}
        if name not in variants:
            raise unknown("variant", name, variants)
        return variants[name]


class Plan(Struct):
    """A publisher's experiment, as the gateways get it."""

    phase: Phase
    """The one to serve. A bandit's weights are the current ones."""
    coming: list[str] = []
    """The recommenders of a phase that is still warming up."""


class Split:
    """Assigns readers to variants by a hash, so that every gateway agrees without any state."""

    def __init__(self, phase: Phase) -> None:
        self._prefix = f"{phase.seed}:"
        self._edges = [round(edge * 2**53) for edge in accumulate(phase.shares[:-1])]

    def assign(self, reader: str) -> int:
        """The index of the reader's variant."""
        digest = blake2b((self._prefix + reader).encode(), digest_size=8).digest()
        return bisect_right(self._edges, int.from_bytes(digest) >> 11)


def read_number(what: str, text: str) -> float:
    try:
        return float(text)
    except ValueError:
        raise UserError(f"{what} must be a number, not {text!r:.50}") from None


def _check_name(what: str, name: str) -> None:
    if not _NAME.fullmatch(name):
        raise UserError(f"{name!r:.50} cannot name the {what}: use up to 40 letters, digits, '.', '-' or '_'")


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
