"""Picks the recommenders that answer a reader, by the publisher's experiment plan."""

import asyncio
import gc
import sys
from concurrent.futures import Future, ThreadPoolExecutor
from functools import lru_cache
from typing import NamedTuple

from readnext.experiments.phases import Plan, Split
from readnext.gateway.cache import ModelCache
from readnext.process import log
from readnext.recommenders import registry
from readnext.recommenders.base import Chain
from readnext.settings import Settings

_POLL_SECONDS = 0.05
_SWITCH_INTERVAL_SECONDS = 0.0002


class Arm(NamedTuple):
    chain: Chain
    phase: int = 0
    variant: str = ""
    share: float = 1.0


class VariantRouter:
    """A plan is adopted only once all its recommenders are loaded here, so that all start level."""

    def __init__(self, settings: Settings, cache: ModelCache) -> None:
        self._settings, self._cache = settings, cache
        self._default = lru_cache(maxsize=4096)(lambda publisher: Arm(settings.of(publisher).chain()))
        self._splits: dict[str, tuple[Split, list[Arm]]] = {}
        self._adopted: dict[str, Plan] = {}
        self._loader = ThreadPoolExecutor(1, "preparing")
        self._chain = lru_cache(maxsize=4096)(self._prepare)
        self._following = asyncio.create_task(self._follow())

    def arm_for(self, publisher: str, reader: str) -> Arm:
        if publisher not in self._splits:
            return self._default(publisher)
        split, arms = self._splits[publisher]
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
        """False while some plan waits for a recommender."""
        plans = {publisher: state.plan for publisher, state in self._cache.states.items() if state.plan}
        for publisher in self._adopted.keys() - plans.keys():
            del self._adopted[publisher]
            self._splits.pop(publisher, None)
        for publisher, plan in plans.items():
            if plan is not self._adopted.get(publisher) and self._adopt(publisher, plan):
                self._adopted[publisher] = plan
        return self._adopted == plans

    def _adopt(self, publisher: str, plan: Plan) -> bool:
        phase = plan.phase
        futures = [self._chain(publisher, spec) for spec in phase.recommenders]
        for spec in plan.coming:
            self._chain(publisher, spec)
        if not all(future.done() for future in futures):
            return False
        chains = [future.result() for future in futures]
        if not chains or not all(chains):
            self._splits.pop(publisher, None)
            return True
        parts = zip(chains, phase.variants, phase.shares, strict=False)
        arms = [Arm(chain, phase.number, variant.name, share) for chain, variant, share in parts]
        self._splits[publisher] = Split(phase), arms or [Arm(chains[0])]
        return True

    def _prepare(self, publisher: str, spec: str) -> Future[Chain]:
        return self._loader.submit(_load, spec, self._settings.of(publisher).fallback)


def _load(spec: str, fallback: list[str] | None) -> Chain:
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
