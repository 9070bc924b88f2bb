"""MongoDB, for the few calls of the API that need it. No recommendation or event comes this way."""

import asyncio
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import cached_property
from typing import TypeVar

from readnext.gateway.http.router import Refusal
from readnext.process import log
from readnext.settings import Settings
from readnext.storage.connect import OUTAGES
from readnext.storage.stores import Stores

T = TypeVar("T")

_THREADS = 4
_SECONDS = 10


class Database:
    """Works in threads of its own, so that a slow MongoDB holds up neither the event loop nor the spool."""

    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._executor = ThreadPoolExecutor(_THREADS, "database")

    async def run(self, work: Callable[[Stores], T]) -> T:
        """After a 503, the work may or may not have been done."""
        try:
            async with asyncio.timeout(_SECONDS):
                return await asyncio.wrap_future(self._executor.submit(lambda: work(self._stores)))
        except OUTAGES as error:  # a TimeoutError is one
            log.warning("an API call could not reach the stores: %.200r", error)
            raise Refusal(503, "MongoDB or Redis did not answer: send it again") from None

    @cached_property
    def _stores(self) -> Stores:
        return Stores(self._settings.redis, self._settings.mongodb)
