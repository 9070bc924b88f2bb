"""Which recommenders answer for each publisher, following the mirrored plans."""

import asyncio
import gc
import sys
from concurrent.futures import Future, ThreadPoolExecutor
from functools import lru_cache
from typing import Any, NamedTuple

import msgspec

from readnext.experiments.phases import PLAN, Plan, Split
from readnext.gateway.cache import ModelCache
from readnext.process import log
from readnext.recommenders import registry
from readnext.recommenders.base import Chain
from readnext.settings import Settings

_LOOK_SECONDS = 0.05
_SHORT_TURN_SECONDS = 0.0002


class Arm(NamedTuple):
    chain: Chain
    phase: int = 0
    variant: str = ""
    share: float = 1.0


class VariantRouter:
    """A plan is taken up only once all its recommenders are ready here, so that none starts at a loss."""

    def __init__(self, settings: Settings, mirror: ModelCache) -> None:
        self._settings, self._mirror = settings, mirror
        self._usual = lru_cache(maxsize=4096)(lambda publisher: Arm(settings.of(publisher).chain()))
        self._lineups: dict[str, tuple[Split, list[Arm]]] = {}
        self._taken: dict[str, Any] = {}
        self._aside = ThreadPoolExecutor(1, "preparing")
        self._chain = lru_cache(maxsize=4096)(self._prepare)
        self._following = asyncio.create_task(self._follow())

    def arm_for(self, publisher: str, reader: str) -> Arm:
        lineup = self._lineups.get(publisher)
        if lineup is None:
            return self._usual(publisher)
        split, arms = lineup
        return arms[split.assign(reader)]

    async def catch_up(self) -> None:
        while not self._look():
            await asyncio.sleep(_LOOK_SECONDS)

    async def _follow(self) -> None:
        while True:
            await self._mirror.has_new_plan.wait()
            self._mirror.has_new_plan.clear()
            await self.catch_up()

    def _look(self) -> bool:
        """False while some plan waits for a recommender."""
        is_done = True
        for publisher, shelf in self._mirror.shelves.items():
            published = shelf[PLAN].get(PLAN) if PLAN in shelf else None
            if published is not None and published is not self._taken.get(publisher):
                if self._take(publisher, msgspec.convert(published, Plan)):
                    self._taken[publisher] = published
                else:
                    is_done = False
        return is_done

    def _take(self, publisher: str, plan: Plan) -> bool:
        phase = plan.phase
        futures = [self._chain(publisher, spec) for spec in phase.recommenders]
        for spec in plan.coming:
            self._chain(publisher, spec)
        if not all(future.done() for future in futures):
            return False
        chains = [future.result() for future in futures]
        if not chains or not all(chains):
            self._lineups.pop(publisher, None)
            return True
        parts = zip(chains, phase.variants, phase.shares, strict=False)
        arms = [Arm(chain, phase.number, variant.name, share) for chain, variant, share in parts]
        self._lineups[publisher] = Split(phase), arms or [Arm(chains[0])]
        return True

    def _prepare(self, publisher: str, spec: str) -> Future[Chain]:
        return self._aside.submit(_load, spec, self._settings.of(publisher).fallback)


def _load(spec: str, fallback: list[str] | None) -> Chain:
    """Importing and compiling hold the interpreter's lock: short turns let the replies through meanwhile."""
    usual, modules = sys.getswitchinterval(), len(sys.modules)
    sys.setswitchinterval(_SHORT_TURN_SECONDS)
    try:
        return registry.chain_for(spec, fallback)
    except Exception as error:
        log.warning("%s cannot run here, so the recommender in the settings answers: %s", spec, error)
        return ()
    finally:
        sys.setswitchinterval(usual)
        if len(sys.modules) > modules:
            gc.freeze()  # as at the start: no later collection is to walk the new modules
