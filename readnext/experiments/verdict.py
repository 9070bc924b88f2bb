"""The statistical comparison of a phase's variants.

Readers are what is randomised, so they are the unit: CTR is a ratio of their totals, its variance comes
from the delta method, and the interval is a confidence sequence, which holds however often one looks.
"""

import math
from collections.abc import Sequence
from operator import add
from typing import NamedTuple

from readnext.experiments.goals import GOALS, Goal
from readnext.experiments.phases import Phase

ALPHA = 0.05
MAX_REQUESTS = 100
"""A heavier reader weighs as this many requests, so that no crawler or outlier decides the result."""
MIN_READERS = 100
MIN_CLICKERS = 20
SPLIT_ALPHA = 0.001
MAX_MIXED = 0.01


class Moments(NamedTuple):
    """Sums over one variant's readers, of their capped requests (d) and clicks (m).

    For another goal, d is 1 and m is the reader's outcome.
    """

    readers: float = 0
    d: float = 0
    m: float = 0
    dd: float = 0
    mm: float = 0
    dm: float = 0
    heavy: float = 0

    @classmethod
    def of_reader(cls, requests: int, clicks: int, max_clicks: float = math.inf) -> "Moments":
        if requests <= 0:
            return cls()
        d = min(requests, MAX_REQUESTS)
        m = min(clicks * d / requests, max_clicks)
        return cls(1, d, m, d * d, m * m, d * m, requests > MAX_REQUESTS or clicks > max_clicks)

    @property
    def ctr(self) -> float:
        return self.m / self.d

    @property
    def clickers(self) -> float:
        """The effective number of clicking readers: few, if one reader made most of them."""
        return self.m**2 / self.mm if self.mm > 1e-6 else 0

    @property
    def variance(self) -> float:
        """Of the CTR."""
        residuals = self.mm - 2 * self.ctr * self.dm + self.ctr**2 * self.dd
        return max(residuals, 0) / self.d**2 * self.readers / (self.readers - 1)


class Lift(NamedTuple):
    """Relative to the control: 0.2 is a fifth more clicks per request."""

    estimate: float
    low: float
    high: float


class Verdict(NamedTuple):
    kind: str
    """One of early, open, winner, broken and bandit."""
    headline: str
    reason: str
    lifts: dict[str, Lift] = {}
    winner: str | None = None
    split_p: float | None = None
    more_readers: int | None = None
    """How many more a verdict is likely to need, where that can be told."""


def lift(control: Moments, other: Moments, horizon: int, alpha: float = ALPHA) -> Lift | None:
    """None until there is enough for the normal approximation."""
    if any(each.readers < MIN_READERS or each.clickers < MIN_CLICKERS for each in (control, other)):
        return None
    ratio = other.ctr / control.ctr
    variance = (other.variance + ratio**2 * control.variance) / control.ctr**2
    margin = half_width(variance, (control.readers + other.readers) / horizon, alpha)
    return Lift(ratio - 1, ratio - 1 - margin, ratio - 1 + margin)


def dominates(strong: Moments, weak: Moments, horizon: int, alpha: float = ALPHA) -> bool:
    """For a variant with too few clicks for a lift, whose spread is taken to be that of the other."""
    if min(strong.readers, weak.readers) < MIN_READERS or weak.clickers >= MIN_CLICKERS:
        return False
    if strong.clickers * min(1, weak.readers / strong.readers) < MIN_CLICKERS:
        return False
    variance = strong.variance * (1 + strong.readers / weak.readers)
    return strong.ctr - weak.ctr > half_width(variance, (strong.readers + weak.readers) / horizon, alpha)


def half_width(variance: float, progress: float, alpha: float) -> float:
    """Half the width of an interval, once there are `progress` times the readers expected."""
    # Waudby-Smith et al., "Time-uniform central limit theory and asymptotic confidence sequences".
    spent = progress * (math.log(1 - 2 * math.log(alpha)) - 2 * math.log(alpha))
    return math.sqrt(variance * 2 * (spent + 1) / spent * math.log(math.sqrt(spent + 1) / alpha))


def lifts(phase: Phase, moments: Sequence[Moments]) -> dict[str, Lift]:
    """Each variant against the control. They share alpha (Bonferroni)."""
    (_, control), *others = served(phase, moments)
    found = {name: lift(control, other, phase.horizon, ALPHA / len(others)) for name, other in others}
    return {name: each for name, each in found.items() if each}


def dominated(phase: Phase, moments: Sequence[Moments]) -> list[str]:
    """The variants that the control `dominates`."""
    (_, control), *others = served(phase, moments)
    return [name for name, each in others if dominates(control, each, phase.horizon, ALPHA / len(others))]


def split_p(shares: Sequence[float], readers: Sequence[float]) -> float | None:
    """The p-value of a sample ratio mismatch (chi-squared), once there are enough readers."""
    from scipy.special import chdtrc  # slow to import, and workers need only `Moments`

    pairs = [
        (observed, share * sum(readers)) for share, observed in zip(shares, readers, strict=True) if share
    ]
    if min(expected for _, expected in pairs) < 5:
        return None
    return float(
        chdtrc(len(pairs) - 1, sum((observed - expected) ** 2 / expected for observed, expected in pairs))
    )


def judge(
    phase: Phase, moments: Sequence[Moments], mixed: float = 0, merged: Sequence[float] = ()
) -> Verdict:
    """`mixed` is the number of readers who were seen in more than one variant.

    `merged` are, by variant, those who were assigned to it and whom a login has taken out of its moments.
    """
    if phase.floor is not None:
        reason = "It moves traffic towards what works, so its variants' readers cannot be compared fairly."
        return Verdict("bandit", "A bandit gives no verdict", reason)
    readers = [each.readers for each in moments]
    chance = split_p(phase.shares, [*map(add, readers, merged)] or readers)
    if chance is not None and chance < SPLIT_ALPHA:
        reason = (
            "Chance does not explain how unevenly the readers are split. Perhaps one variant's lists are "
            "shown less often. Find the cause, and start again."
        )
        return Verdict("broken", "No verdict: the split is off", reason, split_p=chance)
    if mixed > MAX_MIXED * sum(readers):
        reason = (
            f"{mixed:,.0f} readers were seen in several variants. Check that all gateways run one version."
        )
        return Verdict("broken", "No verdict: readers are mixed", reason, split_p=chance)
    return _compare(phase, moments)._replace(split_p=chance)


def served(phase: Phase, moments: Sequence[Moments]) -> list[tuple[str, Moments]]:
    return [(v.name, each) for v, each in zip(phase.variants, moments, strict=True) if v.weight]


def _compare(phase: Phase, moments: Sequence[Moments]) -> Verdict:
    (control, baseline), *others = served(phase, moments)
    goal = GOALS[phase.goal]
    found, test = lifts(phase, moments), (phase.horizon, ALPHA / len(others))
    if above := {name: each.ctr for name, each in others if dominates(each, baseline, *test)}:
        best = max(above, key=above.__getitem__)
        return Verdict("winner", f"{best} beats {control}", _too_few([control], goal), winner=best)
    below = dominated(phase, moments)
    reasons = [_too_few(below, goal)] if below else []
    if found:
        best = max(found, key=lambda name: (found[name].low > 0, found[name].estimate))
        reasons.insert(0, _describe(best, control, found, goal))
        if found[best].low > 0:
            return Verdict("winner", f"{best} beats {control}", " ".join(reasons), found, best)
    if len(below) + sum(each.high < 0 for each in found.values()) == len(others):
        losers = others[0][0] if len(others) == 1 else "every other variant"
        return Verdict("winner", f"{control} beats {losers}", " ".join(reasons), found, control)
    if reasons:
        return Verdict("open", f"No clear winner{'' if phase.ended else ' yet'}", " ".join(reasons), found)
    reason = f"Each variant needs {MIN_READERS} known readers, and {goal.events} from {MIN_CLICKERS} or more."
    return Verdict("early", "It ended too early to tell" if phase.ended else "Too early to tell", reason)


def _describe(best: str, control: str, found: dict[str, Lift], goal: Goal) -> str:
    estimate, low, high = found[best]
    reason = (
        f"{best} has earned {abs(estimate):.1%} {'more' if estimate >= 0 else 'fewer'} {goal.events} "
        f"per {goal.per} than {control}. "
        f"The true lift is between {low:+.1%} and {high:+.1%} ({1 - ALPHA:.0%} confidence)."
    )
    if also := [name for name, each in found.items() if each.low > 0 and name != best]:
        reason += f" Also better than {control}, and not tested against {best}: {', '.join(also)}."
    return reason


def _too_few(names: Sequence[str], goal: Goal) -> str:
    who = " and ".join(names)
    return f"{who} earned far fewer {goal.events} than chance explains: too few to measure a lift."
