"""Opens each phase once its models are warm, reweights bandits, and keeps the gateways' plans up to date."""

import time
from collections import defaultdict
from collections.abc import Sequence
from itertools import count

import numpy as np
from msgspec import structs

from readnext.analytics.columnar import OTHERS, ColumnarRollup
from readnext.analytics.rollups import COLUMNS, EVIDENCE
from readnext.catalogue.cards import NEWEST
from readnext.durations import SECOND
from readnext.experiments import bandit
from readnext.experiments.phases import Phase, Plan
from readnext.feed.messages import DEFAULT_PLACEMENT
from readnext.process import log
from readnext.recommenders import registry
from readnext.serving.placements import PLAIN, Placement
from readnext.settings import Settings
from readnext.storage.mongo.experiments import ExperimentStore
from readnext.storage.mongo.metrics import MetricsStore
from readnext.storage.mongo.placements import PlacementStore
from readnext.storage.redis import lists, shards
from readnext.storage.redis.state_parts import PLAN
from readnext.storage.stores import Stores

_GRACE = 15 * SECOND  # a phase's models outlive it, for gateways that have yet to move on
_FRESH = 10 * SECOND
_REWEIGHT_SECONDS = 2


class ExperimentController:
    """Several may run at once: they all work from what MongoDB holds."""

    def __init__(self, stores: Stores, settings: Settings) -> None:
        self._stores, self._settings = stores, settings
        self._experiments, self._metrics = ExperimentStore(stores.mongo), MetricsStore(stores.mongo)
        self._variants: dict[str, list[str]] = {}
        self._placed: dict[str, list[str]] = {}
        self._writers: dict[str, lists.TableWriter[Plan]] = {}
        self._placements: dict[tuple[str, str], Placement] = {}
        self._weighted: dict[tuple[str, str], tuple[float, Phase]] = {}
        self._unusable: set[str] = set()

    def recommenders_of(self, publisher: str) -> list[str]:
        """All that must run. The settings' own always do, since they answer whenever no plan is at hand."""
        own = [name for name in self._settings.recommenders_of(publisher) if name != NEWEST]
        return list(
            dict.fromkeys([*own, *self._placed.get(publisher, ()), *self._variants.get(publisher, ())])
        )

    def step(self) -> None:
        now = self._stores.registry.now()
        placed: dict[str, list[str]] = defaultdict(list)
        stored = {}
        for publisher, name, placement in PlacementStore(self._stores).everyones():
            stored[publisher, name] = placement
            specs = self._settings.of(publisher).specs(placement)
            placed[publisher] += self._models_of(*specs, f"a placement of publisher {publisher!r}") or ()
        self._placed, self._placements = dict(placed), stored
        variants: dict[str, list[str]] = defaultdict(list)
        phases: dict[str, dict[str, list[Phase]]] = defaultdict(lambda: defaultdict(list))
        for phase in self._experiments.current(now - _GRACE):
            variants[phase.publisher] += self._needs(phase) or ()
            if phase.ended is None:
                phases[phase.publisher][phase.placement].append(phase)
        self._variants = dict(variants)

        def publish(publisher: str) -> None:
            plans = {name: self._plan(its, now) for name, its in phases[publisher].items()}
            default = plans.pop(DEFAULT_PLACEMENT, Plan(Phase(publisher)))
            if publisher not in self._writers:
                self._writers[publisher] = lists.TableWriter(self._stores.redis, publisher, PLAN)
            self._writers[publisher].write(structs.replace(default, others=plans))

        shards.for_each(self._stores.redis, phases, publish)

    def _plan(self, phases: list[Phase], now: int) -> Plan:
        latest = phases[-1]
        if latest.opened is None and not self._is_warm(latest, now):
            serving = next((phase for phase in reversed(phases) if phase.opened), Phase(latest.publisher))
            return Plan(self._with_bandit_weights(serving), latest.recommenders)
        if latest.opened is None or len(phases) > 1:
            self._experiments.open(latest, now)
        return Plan(self._with_bandit_weights(latest))

    def _needs(self, phase: Phase) -> list[str] | None:
        """Its recommenders and their fallbacks; None if one of them cannot run here."""
        own = self._settings.of(phase.publisher)
        stored = self._placements.get((phase.publisher, phase.placement), PLAIN)
        _, fallback = own.specs(own.placements.get(phase.placement, stored))
        names = []
        for spec in phase.recommenders:
            models = self._models_of(spec, fallback, f"phase {phase.number} of publisher {phase.publisher!r}")
            if models is None:
                return None
            names += models
        return names

    def _models_of(self, spec: str, fallback: Sequence[str] | None, user: str) -> list[str] | None:
        try:
            return registry.with_models(registry.chain_for(spec, fallback))
        except Exception as error:  # the other publishers' models must go on
            if spec not in self._unusable:
                self._unusable.add(spec)
                log.warning("%s cannot run: %s", user, error)
            return None

    def _is_warm(self, phase: Phase, now: int) -> bool:
        """A model publishes nothing until it has caught up."""
        statuses = lists.statuses(self._stores.redis, phase.publisher)
        warm = {status.owner for status in statuses if abs(now - status.published_at) < _FRESH}
        needs = self._needs(phase)
        return needs is not None and warm.issuperset(needs)

    def _with_bandit_weights(self, phase: Phase) -> Phase:
        if phase.floor is None:
            return phase
        place = phase.publisher, phase.placement
        due, weighted = self._weighted.get(place, (0, phase))
        if weighted.number != phase.number or time.monotonic() >= due:
            shares = _bandit_shares(phase, phase.floor, self._metrics.of_phase(phase.publisher, phase.number))
            variants = (structs.replace(v, weight=w) for v, w in zip(phase.variants, shares, strict=True))
            weighted = structs.replace(phase, variants=tuple(variants))
            self._weighted[place] = time.monotonic() + _REWEIGHT_SECONDS, weighted
        return weighted


def _bandit_shares(phase: Phase, floor: float, rollup: ColumnarRollup) -> list[float]:
    totals = np.zeros((len(phase.variants), len(EVIDENCE)))
    rows = [
        (at, owner, int(time))
        for at, owner, time in zip(count(), rollup.owners, rollup.values)
        if time != OTHERS
    ]
    latest, first = max((time for _, _, time in rows), default=0), COLUMNS["phase"].index(EVIDENCE[0])
    for index, variant in enumerate(phase.variants):
        if own := {at: latest - time for at, owner, time in rows if owner == variant.name}:
            totals[index] = bandit.decayed_sum(
                [*own.values()], rollup.counts[[*own], first : first + len(EVIDENCE)]
            )
    return bandit.shares(totals, floor, phase.shares)
