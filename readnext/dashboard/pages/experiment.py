"""One publisher's experiment: the verdict, the counts behind it, and the means to change it."""

from collections.abc import Callable
from itertools import pairwise
from operator import attrgetter
from typing import Any

from readnext.analytics.reports.phase_results import PhaseResults, log_table, state_of, tested_phase
from readnext.analytics.reports.tables import ratio
from readnext.dashboard.charts import Chart, Line
from readnext.dashboard.page import Page
from readnext.durations import SECOND
from readnext.errors import UserError, unknown
from readnext.experiments.goals import CONVERSION, CTR, GOALS
from readnext.experiments.phases import FLOOR, HORIZON, WITHOUT_LIST, Phase, Variant, read_number
from readnext.feed.messages import DEFAULT_PLACEMENT
from readnext.recommenders import registry
from readnext.serving.placements import PLAIN
from readnext.storage.mongo.experiments import read_plan


class ExperimentPage(Page):
    path, title, order = "/experiment", "Experiment", 20
    filters = ("publisher",)

    @property
    def placement(self) -> str:
        return self.param("placement") or DEFAULT_PLACEMENT

    def template_values(self) -> dict[str, Any]:
        if self.publisher is None:
            return {}
        log = self.experiments.log(self.publisher)
        if self.placement not in self.known_placements:
            raise unknown("placement", self.placement[:60], self.known_placements)
        elsewhere = {each.number for each in log if each.placement != self.placement}
        log = [each for each in log if each.placement == self.placement]
        number = self.param("phase")
        if number and not (number.isdecimal() and len(number) < 10):
            raise UserError(f"{number!r:.50} is not the number of a phase")
        # A change of placement keeps the phase in the address.
        phase = tested_phase(log, int(number) if number and int(number) not in elsewhere else None)
        results = PhaseResults(self.metrics, phase) if phase else None
        latest = log[-1] if log else Phase(self.publisher)
        return {
            "latest": latest,
            "serving": next((each for each in reversed(log) if each.opened), Phase(self.publisher)),
            "weights": self._weights(latest),
            "configured": self.config.of(self.publisher).specs(self.placements.get(self.placement, PLAIN))[0],
            "placements": self.known_placements,
            "goals": GOALS,
            "tested": [each for each in reversed(log) if each.variants],
            "results": results,
            "state": phase and state_of(phase),
            "history": results and _chart(results),
            "tables": results.tables() if results else [],
            "log": log_table(log),
            "recommenders": [*registry.names(), *WITHOUT_LIST],
            "defaults": {"floor": FLOOR, "horizon": HORIZON},
        }

    def change(self) -> None:
        field = self.get_body_argument
        steps: dict[str, Callable[[Phase], Phase]] = {
            "start": self._start,
            "reweight": self._reweight,
            "promote": lambda phase: phase.promote(field("variant", "")),
            "stop": Phase.stop,
            "reset": Phase.reset,
        }
        if (action := field("action", "")) not in steps:
            raise unknown("action", action[:50], steps)

        def step(phase: Phase) -> Phase:
            if field("after", "") != str(phase.number):
                raise UserError("the experiment has changed since this page was opened: look again")
            return steps[action](phase)

        self.experiments.change(self.param("publisher") or "", self.actor, step, self.placement)

    def _weights(self, phase: Phase) -> list[float]:
        """A bandit's are its shares at present, in percent: its log has only those that it began with."""
        plan = None if phase.floor is None else read_plan(self.stores.redis, phase.publisher, phase.placement)
        if plan and plan.phase.number == phase.number:
            return [round(100 * share, 1) for share in plan.phase.shares]
        return [variant.weight for variant in phase.variants]

    def _start(self, phase: Phase) -> Phase:
        field = self.get_body_argument
        rows = zip(*map(self.get_body_arguments, ("variant", "recommender", "weight")), strict=False)
        variants = []
        for number, (name, spec, weight) in enumerate(rows, 1):
            if not (name or spec) and weight in ("", "1"):
                continue
            if not (spec and weight):
                missing = "a weight" if spec else "a recommender"
                raise UserError(f"row {number} needs {missing}: fill it in, or empty the row")
            variants.append(Variant(name or spec.partition(":")[0], spec, read_number("a weight", weight)))
        floor = read_number("the floor", field("floor", "")) if field("mode", "") == "bandit" else None
        horizon = field("horizon", str(HORIZON))
        if not (horizon.isdecimal() and len(horizon) < 12):
            raise UserError("the expected number of readers must be a whole number")
        self.placements.named(self.placement)
        if (goal := field("goal", CTR)) == CONVERSION:
            goal += f":{field('conversion', '')}"
        is_interleaved = field("mode", "") == "interleaved"
        phase = phase.start(field("name", ""), variants, floor, int(horizon), is_interleaved, goal)
        for spec in phase.recommenders:
            self.check_recommender(spec)
            registry.create(spec)  # refuses a wrong name or setting
        return phase

    def _reweight(self, phase: Phase) -> Phase:
        pairs = zip(self.get_body_arguments("variant"), self.get_body_arguments("weight"), strict=False)
        return phase.reweight({name: read_number(f"the weight of {name}", weight) for name, weight in pairs})


def _chart(results: PhaseResults) -> Chart | None:
    history, names = results.history(), [variant.name for variant in results.phase.variants]
    # In the order of their recommenders, so that each has the colour that it has on the overview.
    colours = [variant.name for variant in sorted(results.phase.variants, key=attrgetter("recommender"))]
    if results.phase.floor is not None:
        steps = [[b - a for a, b in zip(old[2], new[2], strict=True)] for old, new in pairwise(history)]
        lines = [
            Line(name, [ratio(step[at], sum(step)) for step in steps], colours.index(name))
            for at, name in enumerate(names)
        ]
        times = [time / SECOND for time, *_ in history[1:]]
        return Chart("history", "Share of the traffic", "rate", times, lines)
    if not results.verdict.lifts:
        return None
    history, lines = [step for step in history if step[1]], []
    for name in results.verdict.lifts:
        estimates, lows, highs = zip(*(lifts.get(name, (None,) * 3) for _, lifts, _ in history), strict=True)
        lines.append(Line(name, [*estimates], colours.index(name), [*lows], [*highs]))
    times = [time / SECOND for time, *_ in history]
    title = f"The {'lead' if results.phase.is_interleaved else 'lift'}, as it stood over time"
    return Chart("history", title, "lift", times, lines, rule=0)
