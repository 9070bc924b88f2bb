"""The worker process. Each duty, and each recommender, has its own thread and keeps its own pace."""

from collections import defaultdict
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from threading import Thread
from typing import Any

from readnext import process
from readnext.errors import unknown
from readnext.recommenders import registry
from readnext.recommenders.reply import CARDS
from readnext.settings import Settings
from readnext.storage.connect import OUTAGES
from readnext.storage.roster import BEAT_SECONDS, Member
from readnext.storage.stores import Stores
from readnext.workers.archiver import Archiver
from readnext.workers.follower import Follower
from readnext.workers.job import ModelJob
from readnext.workers.matcher import MATCHER, Matcher

DUTIES = ("archive", "catalogue", "models")
_PAUSE_SECONDS = 0.2


class Worker:
    def __init__(self, settings: Settings, duties: list[str]) -> None:
        for duty in duties:
            if duty not in DUTIES:
                raise unknown("duty", duty, DUTIES)
        self._settings, self._duties = settings, duties or list(DUTIES)
        self._stopping = process.begin("worker")
        self._stores = Stores(settings.redis, settings.mongodb)
        self._followers: dict[str, Follower] = {}
        self._publishers: set[str] = set()
        self._threads: list[Thread] = []

    def run(self) -> None:
        if "models" in self._duties:
            self._settings.check_recommenders()
        member, roster = Member("worker", self._duties), self._stores.roster
        with self._stores:
            self._start(
                "the heartbeat", lambda: roster.beat(member), BEAT_SECONDS, lambda: roster.leave(member)
            )
            if "archive" in self._duties:
                archiver = Archiver(self._stores)
                self._start("the archiver", archiver.step, _PAUSE_SECONDS, archiver.drain)
            process.repeat("the worker", self._assign, _PAUSE_SECONDS, self._stopping)
            for thread in self._threads:
                thread.join()

    def _assign(self) -> None:
        """Tells each follower which publishers want it. Only recommenders in use run."""
        self._publishers.update(self._stores.streams.clocks())
        wanted = defaultdict(list)
        for publisher in self._publishers:
            for name in self._jobs_of(publisher):
                wanted[name].append(publisher)
        for name in wanted.keys() - self._followers.keys():
            kind: Any = Matcher if name == MATCHER else partial(ModelJob, name=name)
            create = partial(kind, self._stores, self._settings)
            follower = self._followers[name] = Follower(self._stores, name, create, self._stopping)
            follower.wanted = wanted[name]
            self._start(name, follower.step, _PAUSE_SECONDS, follower.close)
        for name, follower in self._followers.items():
            follower.wanted = wanted[name]

    def _jobs_of(self, publisher: str) -> list[str]:
        names = [CARDS] if "catalogue" in self._duties else []
        if "models" in self._duties:
            names += [name for name, _ in self._settings.of(publisher).chain() if name not in registry.ALWAYS]
            if self._settings.of(publisher).filter_background:
                names.append(MATCHER)
        return names

    def _start(
        self, name: str, step: Callable[[], bool | None], pause: float, end: Callable[[], None]
    ) -> None:
        def work() -> None:
            process.repeat(name, step, pause, self._stopping)
            with suppress(*OUTAGES):
                end()

        self._threads.append(Thread(target=work, name=name))
        self._threads[-1].start()
