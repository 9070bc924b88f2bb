"""Picks the recommenders that answer a reader, by the placement and its experiment plan."""

import asyncio
import gc
import sys
from collections.abc import Mapping
from concurrent.futures import ThreadPoolExecutor
from functools import lru_cache
from typing import NamedTuple

from readnext.experiments.phases import INTERLEAVED, WITHOUT_LIST, Plan, Split
from readnext.feed.messages import DEFAULT_PLACEMENT
from readnext.gateway.cache import ModelCache
from readnext.process import log
from readnext.recommenders import registry
from readnext.recommenders.base import Chain
from readnext.serving.placements import PLAIN, Placement, Placements
from readnext.settings import Settings

_POLL_SECONDS = 0.05
_MAX_PUBLISHERS = 4096
_SWITCH_INTERVAL_SECONDS = 0.0002


class Arm(NamedTuple):
    chain: Chain
    """Empty for a variant without a list."""
    phase: int = 0
    variant: str = ""
    share: float = 1.0
    label: str = ""
    """What reports call its recommender, unless that is the first of the chain."""
    teams: tuple[str, ...] = ()
    rival: Chain = ()
    """With interleaving: the names of the two variants, and the second one's chain."""

    @property
    def recommender(self) -> str:
        return self.label or self.chain[0][0]


_Place = tuple[str, str]
"""A publisher, and the name of a placement."""


class VariantRouter:
    """A plan is adopted only once all its recommenders are loaded here, so that all start level.

    A new placement's filters hold at once. Until its recommenders are loaded, the publisher's answer.
    """

    def __init__(self, settings: Settings, cache: ModelCache) -> None:
        self._settings, self._cache = settings, cache
        self._configured = lru_cache(maxsize=4096)(self._configured_arm)
        self._placements: dict[str, tuple[Mapping[str, Placement], Placements]] = {}
        self._stored: dict[_Place, Arm] = {}
        self._splits: dict[_Place, tuple[Split, list[Arm]]] = {}
        self._adopted: dict[_Place, tuple[Plan, Placement]] = {}
        self._loader = ThreadPoolExecutor(1, "preparing")
        self._chain = lru_cache(maxsize=4096)(lambda *specs: self._loader.submit(_load, *specs))
        self._following = asyncio.create_task(self._follow())

    def placements_of(self, publisher: str) -> Placements:
        stored = self._cache.state_of(publisher).placements
        known = self._placements.get(publisher)
        if known is None or known[0] is not stored:
            if len(self._placements) >= _MAX_PUBLISHERS:
                self._placements.clear()
            known = stored, Placements(self._settings.of(publisher).placements, stored)
            self._placements[publisher] = known
        return known[1]

    def arm_for(self, publisher: str, reader: str, placement: str = DEFAULT_PLACEMENT) -> Arm:
        if (place := (publisher, placement)) not in self._splits:
            return self._stored.get(place) or self._configured(place)
        split, arms = self._splits[place]
        return arms[split.assign(reader)]

    async def catch_up(self) -> None:
        while not self.adopt_plans():
            await asyncio.sleep(_POLL_SECONDS)

    async def _follow(self) -> None:
        while True:
            await self._cache.has_new_plan.wait()
            self._cache.has_new_plan.clear()
            await self.catch_up()

    def adopt_plans(self) -> bool:
        """False while some plan or placement waits for a recommender."""
        plans = {
            (publisher, name): (plan, self.placements_of(publisher).get(name, PLAIN))
            for publisher, state in self._cache.states.items()
            if state.plan
            for name, plan in state.plan.by_placement().items()
        }
        for place in self._adopted.keys() - plans.keys():
            del self._adopted[place]
            self._splits.pop(place, None)
        for place, plan in plans.items():
            if plan != self._adopted.get(place) and self._adopt(place, *plan):
                self._adopted[place] = plan
        return self._adopt_placements() and self._adopted == plans

    def _adopt_placements(self) -> bool:
        futures = {
            (publisher, name): self._chain(*own.specs(placement))
            for publisher, state in self._cache.states.items()
            for name, placement in state.placements.items()
            if name not in (own := self._settings.of(publisher)).placements
        }
        for place in self._stored.keys() - futures.keys():
            del self._stored[place]
        for place, future in futures.items():
            if future.done():
                self._stored[place] = Arm(chain) if (chain := future.result()) else self._configured(place)
        return all(future.done() for future in futures.values())

    def _adopt(self, place: _Place, plan: Plan, placement: Placement) -> bool:
        phase, (_, fallback) = plan.phase, self._settings.of(place[0]).specs(placement)
        futures = {spec: self._chain(spec, fallback) for spec in phase.recommenders}
        for spec in plan.coming:
            self._chain(spec, fallback)
        if not all(future.done() for future in futures.values()):
            return False
        chains = {spec: future.result() for spec, future in futures.items()}
        if not phase.specs or not all(chains.values()):
            self._splits.pop(place, None)
            return True
        arms = [Arm((), label=spec) if spec in WITHOUT_LIST else Arm(chains[spec]) for spec in phase.specs]
        if phase.variants and phase.is_interleaved:
            label, teams = " + ".join(phase.specs), tuple(variant.name for variant in phase.variants)
            arms = [Arm(arms[0].chain, phase.number, INTERLEAVED, 1.0, label, teams, arms[1].chain)] * 2
        elif phase.variants:
            arms = [
                arm._replace(phase=phase.number, variant=variant.name, share=share)
                for arm, variant, share in zip(arms, phase.variants, phase.shares, strict=True)
            ]
        self._splits[place] = Split(phase), arms
        return True

    def _configured_arm(self, place: _Place) -> Arm:
        own = self._settings.of(place[0])
        return Arm(own.chain(own.placements.get(place[1], PLAIN)))


def _load(spec: str, fallback: tuple[str, ...] | None) -> Chain:
    """Importing and compiling hold the interpreter's lock: quick switches let replies through meanwhile."""
    usual, modules = sys.getswitchinterval(), len(sys.modules)
    sys.setswitchinterval(_SWITCH_INTERVAL_SECONDS)
    try:
        return registry.chain_for(spec, fallback)
    except Exception as error:
        log.warning("%s cannot run here, so the recommender in the settings answers: %s", spec, error)
        return ()
    finally:
        sys.setswitchinterval(usual)
        if len(sys.modules) > modules:
            gc.freeze()  # as at the start: no later collection is to walk the new modules
