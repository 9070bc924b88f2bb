"""How many more readers a verdict is likely to need, if the true effect is the one measured so far."""

import math
from collections.abc import Sequence

from readnext.experiments.phases import Phase
from readnext.experiments.preference import VOTERS
from readnext.experiments.verdict import (
    ALPHA,
    MIN_CLICKERS,
    MIN_READERS,
    Moments,
    Verdict,
    half_width,
    served,
)

_POWER_Z = 0.8416  # the normal quantile of 80%
_MAX_GROWTH = 100
_STEP = 1.02


def with_more_readers(phase: Phase, verdict: Verdict, moments: Sequence[Moments]) -> Verdict:
    own = dict(served(phase, moments))
    readers, control = sum(each.readers for each in own.values()), next(iter(own.values()))
    if verdict.kind == "early" and not phase.ended and all(each.clickers for each in own.values()):
        growth = max(max(MIN_READERS / each.readers, MIN_CLICKERS / each.clickers) for each in own.values())
        more = _rounded(readers * (growth - 1))
        reason = f"{verdict.reason} That takes about {more:,} more readers, and a verdict may take more."
        return verdict._replace(reason=reason, more_readers=more) if more else verdict
    if verdict.kind != "open" or phase.ended or not verdict.lifts:
        return verdict
    alpha, growths = ALPHA / (len(own) - 1), {}
    for name, (estimate, low, _) in verdict.lifts.items():
        progress = (control.readers + own[name].readers) / phase.horizon
        variance = ((estimate - low) / half_width(1, progress, alpha)) ** 2
        growths[name] = _growth(estimate, variance, progress, alpha)
    # One variant that beats the control decides it. Otherwise the control has to beat them all.
    ahead = [growth for name, growth in growths.items() if verdict.lifts[name].estimate > 0]
    return _told(verdict, readers, min(ahead) if ahead else max(growths.values()), "readers")


def with_more_votes(phase: Phase, verdict: Verdict, votes: float) -> Verdict:
    if verdict.kind != "open" or phase.ended:
        return verdict
    [lead] = verdict.lifts.values()
    growth = _growth(lead.estimate, 1 / votes, votes / (VOTERS * phase.horizon), ALPHA)
    return _told(verdict, votes, growth, "readers who click")


def _growth(effect: float, variance: float, progress: float, alpha: float) -> float:
    """The factor by which the sample must grow for an 80% chance that the interval excludes 0."""
    growth = _STEP
    while growth < _MAX_GROWTH:
        spread = math.sqrt(variance * (growth - 1)) / growth  # only the new readers are still uncertain
        if abs(effect) - _POWER_Z * spread > half_width(variance / growth, progress * growth, alpha):
            return growth
        growth *= _STEP
    return math.inf


def _told(verdict: Verdict, size: float, growth: float, unit: str) -> Verdict:
    if math.isinf(growth):
        advice = f"A difference this small would take over {_MAX_GROWTH} times the readers so far."
        return verdict._replace(reason=f"{verdict.reason} {advice}")
    more = _rounded(size * (growth - 1))
    advice = f"If the difference stays as it is, a verdict is likely to need about {more:,} more {unit}."
    return verdict._replace(reason=f"{verdict.reason} {advice}", more_readers=more)


def _rounded(number: float) -> int:
    return max(0, math.ceil(float(f"{number:.2g}")))
