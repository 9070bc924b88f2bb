"""The gateway's copy of every published list."""

import asyncio
from typing import Any

from readnext.experiments.phases import PLAN
from readnext.process import log
from readnext.storage.connect import OUTAGES, AsyncRedis
from readnext.storage.redis import keys, lists


class ModelCache:
    def __init__(self, redis: AsyncRedis) -> None:
        self.shelves: dict[str, dict[str, dict[str, Any]]] = {}
        self.is_loaded = asyncio.Event()
        self.has_new_plan = asyncio.Event()
        self._redis = redis
        self.loading = set(range(keys.PARTITIONS))

    async def run(self) -> None:
        await asyncio.gather(*map(self._follow, range(keys.PARTITIONS)))

    async def _follow(self, partition: int) -> None:
        while True:
            try:
                async for news in lists.follow(self._redis, partition):
                    if news:
                        self._apply(news)
                    else:
                        self.loading.discard(partition)
                        if not self.loading:
                            self.is_loaded.set()
            except Exception as error:  # meanwhile the last lists go on serving
                if not isinstance(error, OUTAGES):
                    log.exception("cannot read the lists of partition %d", partition)
                await asyncio.sleep(0.25)

    def _apply(self, news: lists.ListUpdates) -> None:
        if news.owner == PLAN:
            self.has_new_plan.set()
        shelf = self.shelves.setdefault(news.publisher, {})
        if news.is_whole:
            shelf[news.owner] = news.lists
            return
        if (kept := shelf.get(news.owner)) is None:
            kept = shelf[news.owner] = lists.empty(news.owner)
        lists.apply(kept, news.lists)
        if not kept:
            del shelf[news.owner]
            if not shelf:
                del self.shelves[news.publisher]
