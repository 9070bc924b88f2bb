"""A job: matches each of a publisher's new articles against its readers' public profiles."""

import time
from pathlib import Path
from typing import cast

from readnext.catalogue.entry import Entry, embargo_of
from readnext.catalogue.full_text import FullText
from readnext.durations import DAY, MINUTE
from readnext.feed.messages import Article, Message
from readnext.recommenders.language_models.filter_protocol import SharedBackground
from readnext.recommenders.language_models.public import PublicProfiles
from readnext.recommenders.text.tokenizer import text_of
from readnext.settings import Settings
from readnext.storage.mongo.profiles import LIMITS, MatchedArticle, ProfileStore
from readnext.storage.redis.streams import position_at
from readnext.storage.stores import Stores
from readnext.workers.runtime.job import Job

MATCHER = "the matcher of public profiles"

_MAX_AGE = 7 * DAY
_CHECKPOINT_SECONDS = 10


class ProfileMatcher(Job):
    """Unlike other jobs it waits on MongoDB as it runs, which holds up only other publishers' matchers."""

    def __init__(self, stores: Stores, settings: Settings, publisher: str) -> None:
        self.publisher = publisher
        self._stores, self._matches = stores, ProfileStore(stores.mongo, publisher)
        self._background = SharedBackground.load(cast(Path, settings.of(publisher).filter_background))
        self._profiles, self._known_up_to = PublicProfiles(), 0
        self._known: set[str] = set()
        self._waiting: dict[str, Article] = {}
        self._embargoed: dict[str, Article] = {}
        self._checkpoint_at = self._count_at = 0.0

    def restore(self) -> None:
        self.position = self._matches.position() or position_at(self._stores.registry.now() - MINUTE)

    def add(self, position: int, message: Message) -> None:
        self.position = position
        if isinstance(message, Article) and message.id:
            self._embargoed.pop(message.id, None)
            if message.withdrawn:
                self._waiting.pop(message.id, None)
            elif embargo_of(message):
                self._waiting.pop(message.id, None)
                self._embargoed[message.id] = message
            elif message.time - (message.created_at or message.time) <= _MAX_AGE:
                self._waiting[message.id] = message
                if len(self._waiting) > LIMITS.ring:
                    del self._waiting[next(iter(self._waiting))]

    def flush(self) -> None:
        now = time.time_ns() // 1_000_000
        for id in [id for id, article in self._embargoed.items() if embargo_of(article) <= now]:
            self._waiting[id] = self._embargoed.pop(id)
        if self._waiting:
            self._load_profiles()
        for article in list(self._waiting.values()):
            text = text_of(Entry(article.id, article.time, article.time, article))
            document = self._background.document(text)
            offer = MatchedArticle(
                article.id, dict(document.counts), FullText(article.title, article.url, text)
            )
            self._matches.offer(offer, self._profiles.matching(document))
            del self._waiting[article.id]

    def checkpoint(self, is_last: bool = False) -> int | None:
        """The position is the only state."""
        if self._waiting or not (is_last or time.monotonic() >= self._checkpoint_at):
            return None
        self._checkpoint_at = time.monotonic() + _CHECKPOINT_SECONDS
        return self.position

    def save(self, snapshot: int) -> None:
        self._matches.save_position(snapshot)

    def _load_profiles(self) -> None:
        if time.monotonic() >= self._count_at:
            if len(self._known) > self._matches.count_profiles() * 5 // 4:  # many have left
                self._profiles, self._known, self._known_up_to = PublicProfiles(), set(), 0
            self._count_at = time.monotonic() + _CHECKPOINT_SECONDS
        for number, name, profile in self._matches.profiles_after(self._known_up_to):
            self._known_up_to = max(self._known_up_to, number)
            if name not in self._known:
                self._known.add(name)
                self._profiles.add(name, profile.model)
