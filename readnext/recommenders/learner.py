"""Feeds one publisher's messages to models. Workers and offline evaluation both run this class."""

from collections.abc import Mapping

from msgspec import Struct, structs

from readnext.durations import DAY, MINUTE, SECOND
from readnext.feed.messages import Article, Click, Message, PageMessage, View
from readnext.recommenders import packing
from readnext.recommenders.base import Batch, Changes, Model, Publisher, Recommender
from readnext.recommenders.catalogue import Catalogue
from readnext.recommenders.readers import VISIT, Readers, Reading

PUBLISH_EVERY = 10 * SECOND
_SWEEP_EVERY = 10 * MINUTE


class _Snapshot(Struct):
    catalogue: Catalogue
    readers: Readers
    models: dict[str, bytes]
    has_clock: bool


class Learner:
    catalogue: Catalogue
    readers: Readers
    models: dict[str, Model]
    _batch: Batch

    def __init__(
        self,
        publisher: Publisher,
        recommenders: Mapping[str, Recommender],
        publish_every: int = PUBLISH_EVERY,
        memory: int = VISIT,
        has_readers: bool = True,
    ) -> None:
        """Without readers, views only keep the catalogue up to date, and no model is given them."""
        self.publisher = publisher
        self._recommenders = recommenders
        self._publish_every = publish_every
        self._memory = max([memory, *(recommender.memory for recommender in recommenders.values())])
        self._has_readers, self._has_clock = has_readers, False
        self._swept = 0
        self._start()

    def is_due(self, time: int) -> bool:
        """Whether to publish before adding a message of this time."""
        return time // self._publish_every > self.catalogue.now // self._publish_every

    def add(self, message: Message) -> Reading | None:
        """Queues a message for the next batch. Returns its page view, if it is one."""
        if message.timed and not self._has_clock:
            self._set_clock(message.time)
        if message.time > self.catalogue.now:
            self.catalogue.now = message.time
        if isinstance(message, PageMessage):
            if message.article is not None and message.is_view:
                self.catalogue.add_view(message, message.article)
                if self._has_readers:
                    reading = self.readers.read(message, message.article)
                    if not (type(message) is View and message.discounted):
                        (self._batch.views if reading.counts else self._batch.repeats).append(reading)
                    return reading
            elif isinstance(message, Click) and not message.discounted:
                self._batch.clicks.append(message)
        elif isinstance(message, Article) and message.id:
            self.catalogue.add_update(message)
            self._batch.updates.append(message)
        return None

    def publish(self) -> dict[str, Changes]:
        """Has every model learn from the queued messages, and returns what each one changed."""
        batch, self._batch = self._batch, Batch(self.publisher, self.catalogue)
        batch.changed, dropped = self.catalogue.settle()
        if dropped:
            batch.dropped, known = dropped, self.catalogue.entries
            batch.views = [view for view in batch.views if view.article in known]
            batch.repeats = [view for view in batch.repeats if view.article in known]
            batch.updates = [update for update in batch.updates if update.id in known]
        if self.catalogue.now // _SWEEP_EVERY != self._swept:
            self._swept = self.catalogue.now // _SWEEP_EVERY
            self.readers.forget_idle_since(self.catalogue.now - self._memory - _SWEEP_EVERY)
        return {name: model.learn(batch) for name, model in self.models.items()}

    def dump(self) -> bytes:
        """The whole state, which is complete just after `publish`."""
        models = {name: model.dump() for name, model in self.models.items()}
        catalogue = structs.replace(self.catalogue, renewed=[])
        return packing.pack(_Snapshot(catalogue, self.readers, models, self._has_clock))

    def load(self, state: bytes) -> None:
        snapshot = packing.unpack(state, _Snapshot)
        self.models = {name: model.load(snapshot.models[name]) for name, model in self.models.items()}
        self.catalogue, self.readers = snapshot.catalogue, snapshot.readers
        self._has_clock, self._swept = snapshot.has_clock, self.catalogue.now // _SWEEP_EVERY
        self._batch = Batch(self.publisher, self.catalogue)

    def _start(self) -> None:
        self.catalogue = Catalogue(self.publisher.max_age)
        self.readers = Readers()
        self.models = {name: recommender.model() for name, recommender in self._recommenders.items()}
        self._batch = Batch(self.publisher, self.catalogue)

    def _set_clock(self, time: int) -> None:
        """Until a feed says what time it is, stamps are a guess: today.

        If it turns out to be an old log, that guess would make all of the log look expired.
        So start again at the log's time, keeping the articles.
        """
        self._has_clock = True
        if time < self.catalogue.now - DAY:
            entries = self.catalogue.entries.values()
            self._start()
            for entry in entries:
                if entry.update:
                    self.add(structs.replace(entry.update, time=time))
                else:
                    self.catalogue.add_view(
                        PageMessage("", time, withdrawn=entry.viewed_as_withdrawn), entry.id
                    )
