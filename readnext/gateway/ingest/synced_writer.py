"""Writes deliveries to a spool, and passes them on only once they would survive a power cut."""

import asyncio
import os
from collections.abc import Callable
from functools import partial

from readnext.gateway.ingest.batcher import Batch, OnStored
from readnext.gateway.ingest.spool import Spool
from readnext.process import log
from readnext.storage.redis.streams import Delivery, ReaderContext


class SyncedWriter:
    def __init__(
        self,
        spool: Spool,
        on_synced: Callable[[Batch], None],
        refuse: Callable[[OnStored, str], None],
    ) -> None:
        self._spool, self._on_synced, self._refuse = spool, on_synced, refuse
        self._waiting: list[tuple[Delivery, OnStored]] = []
        self._writer: asyncio.Task[None] | None = None

    @property
    def is_idle(self) -> bool:
        """Only then may another use the spool's current file."""
        return self._writer is None

    def add(self, delivery: Delivery, on_stored: OnStored) -> None:
        """Deliveries that come during one sync share the next. They are passed on in order."""
        self._waiting.append((delivery, on_stored))
        self._writer = self._writer or asyncio.create_task(self._write())

    async def _write(self) -> None:
        try:
            while self._waiting:
                (deliveries, callbacks), self._waiting = zip(*self._waiting, strict=True), []
                try:
                    appends, lock = await asyncio.to_thread(self._spool.add_synced, deliveries)
                except Exception as error:  # every sender must be answered
                    if not isinstance(error, OSError):
                        log.exception("articles could not be spooled")
                    cause = getattr(error, "strerror", None) or error
                    for on_stored in callbacks:
                        self._refuse(on_stored, f"the article cannot be written to disk: {cause}")
                else:
                    self._pass_on(list(zip(appends, callbacks, strict=True)), lock)
                    self._spool.seal_if_due()
        finally:
            self._writer = None

    def _pass_on(self, batch: Batch, lock: int) -> None:
        """The file stays locked until all are answered, or a gateway would take them for lost."""
        unanswered = len(batch)

        def answer(on_stored: OnStored, is_stored: bool, context: ReaderContext | None) -> None:
            nonlocal unanswered
            if not (unanswered := unanswered - 1):
                os.close(lock)
            on_stored(is_stored, context)

        self._on_synced([(append, partial(answer, on_stored)) for append, on_stored in batch])
