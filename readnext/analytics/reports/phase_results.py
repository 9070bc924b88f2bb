"""One phase of an experiment: its counts, its verdict and how the lift came about."""

from collections.abc import Sequence

import numpy as np

from readnext.analytics.address_quota import MAX_READER_CLICKS, MAX_READERS
from readnext.analytics.columnar import OTHERS
from readnext.analytics.outcomes import MERGED
from readnext.analytics.reports.goal_results import goals_table, moments_of, with_guardrails
from readnext.analytics.reports.metrics_query import RollupSource
from readnext.analytics.reports.tables import (
    CLICKS,
    RECOMMENDER,
    TOTALS,
    Column,
    Table,
    columns_of,
    ratio,
    with_ctr,
)
from readnext.analytics.reports.traffic import QUOTA_NOTE
from readnext.analytics.rollups import COLUMNS, COUNTS
from readnext.errors import UserError
from readnext.experiments.goals import CTR
from readnext.experiments.phases import Phase
from readnext.experiments.preference import judge_votes, preferences
from readnext.experiments.sample_size import with_more_readers, with_more_votes
from readnext.experiments.verdict import MAX_REQUESTS, SPLIT_ALPHA, Lift, Moments, judge, lifts
from readnext.feed.messages import DEFAULT_PLACEMENT

_COLUMNS = COLUMNS["phase"]
_SET_ASIDE = ("requests", "clicks")
_MAX_POINTS = 200

_VARIANT = Column("variant", "Variant")


class PhaseResults:
    def __init__(self, metrics: RollupSource, phase: Phase) -> None:
        self.phase = phase
        rollup = metrics.of_phase(phase.publisher, phase.number)
        times = [0 if value == OTHERS else int(value) for value in rollup.values]
        self._times, at = np.unique(times, return_inverse=True)
        indexes = {variant.name: index for index, variant in enumerate(phase.variants)}
        steps = np.zeros((len(self._times) or 1, len(indexes), len(_COLUMNS)))
        if times:
            steps[at, [indexes[owner] for owner in rollup.owners]] = rollup.counts
        self._history = steps.cumsum(0)
        self._totals = [dict(zip(_COLUMNS, row, strict=True)) for row in self._history[-1].tolist()]
        if phase.floor is None:  # so that the counts are those behind the verdict
            self._totals = list(map(_without_surplus, self._totals))
        self.mixed = round(sum(totals["mixed"] for totals in self._totals))
        if phase.is_interleaved:
            votes = self._votes(-1)
            self.verdict = with_more_votes(phase, judge_votes(phase, votes), sum(votes))
        else:
            merged = [] if phase.goal == CTR else [totals[MERGED] for totals in self._totals]
            self.verdict = judge(phase, self._moments(-1), self.mixed, merged)
        if phase.has_goals:
            self.verdict = with_more_readers(phase, self.verdict, self._moments(-1))
            self.verdict = with_guardrails(phase, self.verdict, self._totals)

    def history(self) -> list[tuple[int, dict[str, Lift], list[float]]]:
        """At some times: the lifts as they then stood, and each variant's requests until then."""
        count = len(self._times)
        steps = np.unique(np.linspace(0, count - 1, min(count, _MAX_POINTS)).round().astype(int))
        known, unknown = map(_COLUMNS.index, ("requests", "unknown_requests"))
        requests = self._history[:, :, known] + self._history[:, :, unknown]
        return [
            (int(self._times[step]), self._lifts(step), requests[step].tolist())
            for step in steps
            if self._times[step]
        ]

    def variants(self) -> Table:
        rows = []
        for variant, share, totals in zip(self.phase.variants, self.phase.shares, self._totals, strict=True):
            lift = self.verdict.lifts.get(variant.name, (None, None, None))
            row = {"variant": variant.name, "recommender": variant.recommender, "share": share}
            rows.append(row | with_ctr(totals) | dict(zip(("lift", "low", "high"), lift, strict=True)))
        columns = [_VARIANT, RECOMMENDER]
        if self.phase.is_interleaved:
            columns += [CLICKS, *TOTALS[3:], Column("votes", "Votes", "count")]
            columns += columns_of("lift", lift="Lead", low="From", high="To")
            note = (
                "A reader votes for the variant whose articles they clicked more. Unknown readers count too."
            )
            return Table("variants", "Interleaved lists", columns, rows, note=note)
        if self.phase.floor is not None:
            return Table("variants", "Known readers", [*columns, *TOTALS], rows)
        readers = Column("readers" if self.phase.goal == CTR else "enrolled", "Readers", "count")
        columns += [Column("share", "Weight", "share"), readers, *TOTALS]
        if self.phase.goal == CTR:
            columns += columns_of("lift", lift="Lift", low="From", high="To")
        return Table("variants", "Known readers", columns, rows, note=self._split_note())

    def weighed(self) -> Table | None:
        """The totals behind the lift, where they differ from the exact ones."""
        if self.phase.floor is not None or not any(totals["heavy"] for totals in self._totals):
            return None
        rows = [
            totals
            | {"variant": variant.name, "ctr": ratio(totals["m"], totals["d"])}
            | {"weighed_requests": totals["d"], "weighed_clicks": totals["m"]}
            for variant, totals in zip(self.phase.variants, self._totals, strict=True)
        ]
        columns = [_VARIANT, *columns_of("count", heavy="Heavy readers", weighed_requests="Requests")]
        columns += [Column("weighed_clicks", "Clicks", "number"), Column("ctr", "CTR", "rate")]
        note = (
            f"The lift compares these: a reader with over {MAX_REQUESTS} requests weighs as {MAX_REQUESTS}. "
            f"With a public key, a reader weighs at most {MAX_READER_CLICKS} clicks."
        )
        return Table("weighed", "With heavy readers scaled down", columns, rows, note=note)

    def unknown(self) -> Table:
        rows = [
            {"variant": variant.name} | with_ctr({key: totals[f"unknown_{key}"] for key in COUNTS})
            for variant, totals in zip(self.phase.variants, self._totals, strict=True)
        ]
        note = "They are assigned afresh with each request, and have no part in the verdict."
        return Table("unknown", "Unknown readers", [_VARIANT, *TOTALS], rows, note=note)

    def set_aside(self) -> Table | None:
        rows = [
            {"variant": variant.name} | {key: totals[f"set_aside_{key}"] for key in _SET_ASIDE}
            for variant, totals in zip(self.phase.variants, self._totals, strict=True)
        ]
        if not any(row["requests"] or row["clicks"] for row in rows):
            return None
        note = QUOTA_NOTE
        if self.phase.floor is None:
            note += f" The verdict takes only its first {MAX_READERS} readers."
        return Table("set_aside", "Set aside", [_VARIANT, *TOTALS[:2]], rows, note=note)

    def tables(self) -> list[Table]:
        details = () if self.phase.is_interleaved else (self.weighed(), self.unknown())
        goals = goals_table(self.phase, self._totals) if self.phase.has_goals else None
        first = (self.variants(), goals) if self.phase.goal == CTR else (goals, self.variants())
        return [*filter(None, (*first, *details, self.set_aside()))]

    def _lifts(self, step: int) -> dict[str, Lift]:
        if self.phase.is_interleaved:
            return preferences(self.phase, self._votes(step))
        return lifts(self.phase, self._moments(step))

    def _votes(self, step: int) -> list[float]:
        return [*map(float, self._history[step][:, _COLUMNS.index("votes")])]

    def _moments(self, step: int) -> list[Moments]:
        rows = (dict(zip(_COLUMNS, row, strict=True)) for row in self._history[step].tolist())
        return [moments_of(self.phase.goal, totals) for totals in rows]

    def _split_note(self) -> str:
        chance = self.verdict.split_p
        if chance is None:
            return "There are too few readers to check the split."
        fit = "does not fit" if chance < SPLIT_ALPHA else "fits"
        mixed = f"Readers seen in several variants: {self.mixed:,}."
        return f"The split {fit} the weights (p = {chance:.2g}). {mixed}"


def tested_phase(log: Sequence[Phase], number: int | None, placement: str | None = None) -> Phase | None:
    """The phase of that number or else the placement's latest that served an experiment, or is about to."""
    tested = [phase for phase in log if phase.variants]
    if number is None:
        tested = [phase for phase in tested if placement in (None, phase.placement)]
        return next((phase for phase in reversed(tested) if phase.opened or not phase.ended), None)
    for phase in tested:
        if phase.number == number:
            return phase
    raise UserError(f"no experiment ran in phase {number}")


def state_of(phase: Phase) -> str:
    if phase.ended:
        return "ended" if phase.opened else "never served"
    return "serving" if phase.opened else "warming up"


def log_table(log: Sequence[Phase]) -> Table:
    def serves(phase: Phase) -> str:
        if phase.floor is not None:
            return f"a bandit over {', '.join(variant.name for variant in phase.variants)}"
        if phase.variants and phase.is_interleaved:
            return f"{' and '.join(variant.name for variant in phase.variants)}, interleaved"
        shares = zip(phase.variants, phase.shares, strict=True)
        split = ", ".join(f"{variant.name} {share:.0%}" for variant, share in shares)
        return split or phase.promoted or "the recommender in the settings"

    rows = [
        {"phase": phase.number, "serves": serves(phase), "state": state_of(phase)}
        | {
            key: getattr(phase, key)
            for key in ("publisher", "changed", "by", "action", "experiment", "placement")
        }
        for phase in reversed(log)
    ]
    columns = [Column("phase", "Phase"), Column("changed", "Time", "time")]
    columns += [Column(key, key.capitalize()) for key in ("by", "action", "experiment", "serves", "state")]
    if any(phase.placement != DEFAULT_PLACEMENT for phase in log):
        columns.insert(4, Column("placement", "Placement"))
    return Table("log", "Log of changes", columns, rows)


def _without_surplus(totals: dict[str, float]) -> dict[str, float]:
    kept = {key: totals[key] - totals[f"surplus_{key}"] for key in COUNTS}
    aside = {f"set_aside_{key}": totals[f"set_aside_{key}"] + totals[f"surplus_{key}"] for key in _SET_ASIDE}
    return totals | kept | aside
