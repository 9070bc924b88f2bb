"""The verdict on an interleaved phase: a sign test of readers' votes, valid however often one looks."""

from collections.abc import Sequence

from readnext.experiments.phases import Phase
from readnext.experiments.verdict import ALPHA, MIN_READERS, Lift, Verdict, half_width

VOTERS = 0.1
"""The share of the expected readers who are taken to click, and so to vote."""


def preferences(phase: Phase, votes: Sequence[float]) -> dict[str, Lift]:
    """The second variant's lead, as a share of all votes: 0.2 is 60 to 40."""
    if (total := sum(votes)) < MIN_READERS:
        return {}
    lead = (votes[1] - votes[0]) / total
    # A vote is 1 or -1, so its variance is at most 1.
    margin = half_width(1 / total, total / (VOTERS * phase.horizon), ALPHA)
    return {phase.variants[1].name: Lift(lead, max(lead - margin, -1), min(lead + margin, 1))}


def judge_votes(phase: Phase, votes: Sequence[float]) -> Verdict:
    if not (found := preferences(phase, votes)):
        reason = f"It needs {MIN_READERS} readers who clicked one variant more, and has {sum(votes):,.0f}."
        return Verdict("early", "It ended too early to tell" if phase.ended else "Too early to tell", reason)
    control, other = (variant.name for variant in phase.variants)
    lead, low, high = found[other]
    reason = (
        f"Of {sum(votes):,.0f} readers who clicked one variant more, {(1 + lead) / 2:.1%} preferred {other}. "
        f"Its true lead is between {low:+.1%} and {high:+.1%} of the votes ({1 - ALPHA:.0%} confidence)."
    )
    if low <= 0 <= high:
        return Verdict("open", f"No clear winner{'' if phase.ended else ' yet'}", reason, found)
    winner, loser = (other, control) if low > 0 else (control, other)
    return Verdict("winner", f"{winner} beats {loser}", reason, found, winner)
