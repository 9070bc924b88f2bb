"""A fixed split on every goal: the one that decides it, and the others as guardrails."""

from collections.abc import Mapping, Sequence

from readnext.analytics.outcomes import MAX_SECONDS, MAX_VIEWS
from readnext.analytics.reports.tables import Column, Table, columns_of, ratio, show
from readnext.experiments.goals import CONVERSION, CTR, GOALS
from readnext.experiments.phases import HOLDOUT, Phase
from readnext.experiments.verdict import Moments, Verdict, dominated, lifts

Totals = Mapping[str, float]
"""One variant's columns of a phase."""

_FORMATS = {"views": "{:,.2f}", "reading-time": "{:,.1f} s"}


def moments_of(goal: str, totals: Totals) -> Moments:
    if goal == CTR:
        return Moments(*(totals[name] for name in Moments._fields))
    readers, total = totals["enrolled"], totals[goal]
    return Moments(readers, readers, total, readers, totals[f"{goal}_squared"], total)


def label_of(phase: Phase, goal: str) -> str:
    return f"Conversion: {phase.conversion}" if goal == CONVERSION and phase.conversion else GOALS[goal].label


def goals_table(phase: Phase, totals: Sequence[Totals]) -> Table:
    """The goal first. A guardrail that nobody has reported is left out."""
    rows = []
    for goal in sorted(GOALS, key=lambda goal: goal != phase.goal):
        moments = [moments_of(goal, each) for each in totals]
        if goal != phase.goal and not any(each.m for each in moments):
            continue
        found = lifts(phase, moments)
        for variant, each in zip(phase.variants, moments, strict=True):
            mean, lift = ratio(each.m, each.d), found.get(variant.name, (None, None, None))
            row = {"goal": label_of(phase, goal), "role": "goal" if goal == phase.goal else "guardrail"}
            result = show(mean) if mean is None else _FORMATS.get(goal, "{:.2%}").format(mean)
            rows.append(
                row
                | {"variant": variant.name, "readers": each.readers, "result": result}
                | dict(zip(("lift", "low", "high"), lift, strict=True))
            )
    columns = columns_of("text", goal="Measure", role="Role", variant="Variant")
    columns += [Column("readers", "Readers", "count"), Column("result", "Result")]
    columns += columns_of("lift", lift="Lift", low="From", high="To")
    note = (
        "Only the goal decides. Each guardrail's interval has a 5% risk of its own. "
        f"A reader weighs at most {MAX_VIEWS} page views and {MAX_SECONDS:,} seconds."
    )
    return Table("goals", "Goal and guardrails", columns, rows, note=note, shown=len(rows))


def with_guardrails(phase: Phase, verdict: Verdict, totals: Sequence[Totals]) -> Verdict:
    """Adds a warning for each variant that is clearly worse than the control on another goal."""
    warnings: list[str] = []
    holdouts = {each.name for each in phase.variants if each.recommender == HOLDOUT}
    for key, goal in GOALS.items():
        if key != phase.goal and verdict.kind != "broken":
            moments = [moments_of(key, each) for each in totals]
            worse = dict.fromkeys(dominated(phase, moments), "far")
            worse |= {
                n: f"{-lift.estimate:.1%}" for n, lift in lifts(phase, moments).items() if lift.high < 0
            }
            warnings += (
                f"Guardrail: {name} has {much} fewer {goal.events} per {goal.per} than the control."
                for name, much in worse.items()
                if not (key == CTR and name in holdouts)
            )
    return verdict._replace(reason=" ".join([verdict.reason, *warnings]))
