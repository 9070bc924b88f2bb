"""Feeds one publisher's messages to models. Workers and offline evaluation both run this class."""

from collections.abc import Collection, Mapping

from msgspec import Struct, structs

from readnext import packing
from readnext.catalogue.aliases import is_address
from readnext.catalogue.catalogue import Catalogue
from readnext.catalogue.history import VISIT, Readers, Reading
from readnext.catalogue.pending import PendingViews
from readnext.durations import MINUTE, SECOND
from readnext.feed.messages import Article, Click, Login, Message, PageMessage, Reply, View
from readnext.recommenders.base import Batch, Changes, Model, Publisher, Recommender
from readnext.recommenders.replay_detector import ReplayDetector

PUBLISH_EVERY = 10 * SECOND
_SWEEP_EVERY = 10 * MINUTE


class _Snapshot(Struct):
    catalogue: Catalogue
    readers: Readers
    models: dict[str, bytes]
    replay: ReplayDetector
    pending: PendingViews


class Learner:
    catalogue: Catalogue
    readers: Readers
    models: dict[str, Model]
    weight = 1
    """For the batch under way: how many readers each one stands for, if it is given only a sample."""
    is_late = False
    """Passed on as `Batch.is_late`."""
    _batch: Batch

    def __init__(
        self,
        publisher: Publisher,
        recommenders: Mapping[str, Recommender],
        publish_every: int = PUBLISH_EVERY,
        memory: int = VISIT,
    ) -> None:
        self.publisher = publisher
        self._recommenders = dict(recommenders)
        self._publish_every, self._least_memory = publish_every, memory
        self._replay = ReplayDetector()
        self.catalogue = Catalogue(publisher.max_age)
        self._swept = 0
        self._start()

    @property
    def memory(self) -> int:
        """How long an idle reader's history is kept."""
        return max([self._least_memory, *(each.memory for each in self._recommenders.values())])

    def is_due(self, time: int, stretch: int = 1) -> bool:
        """Whether to publish before adding a message of this time, if that is done `stretch` times less."""
        every = self._publish_every * stretch
        return time // every > self.catalogue.now // every

    def add(self, message: Message) -> Reading | None:
        """Queues a message for the next batch. Returns its page view, if it is one."""
        if not self._replay.is_decided:
            earlier = self._replay.add(message, self.catalogue.now)
            if earlier is not None:
                self._go_back(self._replay.newest, earlier)
        if message.time > self.catalogue.now and type(message) is not Reply:  # which may come late
            self.catalogue.now = message.time
        if isinstance(message, PageMessage):
            if type(message) is Reply or (type(message) is View and message.shown):
                self._batch.lists.append(message)
            if message.article is not None and message.is_view:
                return self._add_view(message, message.article)
            if isinstance(message, Click) and not message.discounted:
                self._add_click(message)
            elif isinstance(message, Login) and (merge := self.readers.merge(message)):
                self._batch.merges.append(merge)
                self._pending.add_login(message)
        elif isinstance(message, Article) and message.id:
            for id in self.catalogue.add_update(message):
                self._batch.updates.append(message if id == message.id else structs.replace(message, id=id))
        return None

    def publish(self) -> dict[str, Changes]:
        """Has every model learn from the queued messages, and returns what each one changed."""
        batch = self.end_batch()
        return {name: model.learn(batch) for name, model in self.models.items()}

    def end_batch(self) -> Batch:
        """Every model must learn from it before another message is added."""
        for view, is_learnt in self._pending.take(self.catalogue.new_paths):
            if not (is_learnt and self.catalogue.resolve(view.article or "") == view.article):
                self._add_view(view, view.article or "")
        batch, self._batch = self._batch, Batch(self.publisher, self.catalogue)
        batch.weight, batch.is_late, batch.histories = self.weight, self.is_late, self.readers.histories
        batch.changed, dropped = self.catalogue.settle()
        if dropped:
            batch.dropped, known = dropped, self.catalogue.entries
            batch.views = [view for view in batch.views if view.article in known]
            batch.repeats = [view for view in batch.repeats if view.article in known]
            batch.updates = [update for update in batch.updates if update.id in known]
        if self.catalogue.now // _SWEEP_EVERY != self._swept:
            self._swept = self.catalogue.now // _SWEEP_EVERY
            self.readers.forget_idle_since(self.catalogue.now - self.memory - _SWEEP_EVERY)
        return batch

    def move_model(self, name: str, to: "Learner | None") -> None:
        """Between batches, to a learner that has been given the same messages, or to none."""
        recommender, model = self._recommenders.pop(name), self.models.pop(name)
        if to:
            to._recommenders[name], to.models[name] = recommender, model

    def without_models(self) -> "Learner":
        """A copy, made between batches."""
        copy = Learner(self.publisher, {}, self._publish_every, self._least_memory)
        copy.load(self.dump(names=()))
        return copy

    def difference_from(self, former: Catalogue) -> Batch:
        """For a model that comes from another catalogue, which may have begun later in the archive."""

        def seen(catalogue: Catalogue, id: str) -> object:
            entry, is_recommendable = catalogue.entries.get(id), id in catalogue.recommendable
            return entry and (
                entry.update,
                entry.first_seen,
                entry.categories,
                entry.keywords,
                is_recommendable,
            )

        own = self.catalogue
        changed = [entry for id, entry in own.entries.items() if seen(own, id) != seen(former, id)]
        dropped = [id for id in former.entries if id not in own.entries]
        return Batch(self.publisher, own, changed=changed, dropped=dropped)

    def dump(self, names: Collection[str] | None = None) -> bytes:
        """The state, with all models or those named. It is complete just after `publish`."""
        models = {name: self.models[name].dump() for name in (self.models if names is None else names)}
        catalogue = structs.replace(self.catalogue, touched=[])
        return packing.pack(_Snapshot(catalogue, self.readers, models, self._replay, self._pending))

    def load(self, state: bytes) -> None:
        snapshot = packing.unpack(state, _Snapshot)
        self.models = {name: model.load(snapshot.models[name]) for name, model in self.models.items()}
        self.catalogue, self.readers, self._pending = snapshot.catalogue, snapshot.readers, snapshot.pending
        self._replay, self._swept = snapshot.replay, self.catalogue.now // _SWEEP_EVERY
        self._batch = Batch(self.publisher, self.catalogue)

    def _add_view(self, view: PageMessage, name: str) -> Reading | None:
        article = self.catalogue.add_view(view, name)
        if article is None or (is_address(article) and not self.catalogue.entries[article].is_declared):
            self._pending.add(view, is_learnt=article is not None)
        if article is None:
            return None
        reading = self.readers.read(view, article, view.previous and self._active(view.previous))
        if not (type(view) is View and view.discounted):
            (self._batch.views if reading.counts else self._batch.repeats).append(reading)
        return reading

    def _add_click(self, click: Click) -> None:
        self._batch.clicks.append(click)
        if click.reader is None and click.clicked and (page := click.article and self._active(click.article)):
            self.readers.note_click(click.time, page, self._active(click.clicked) or click.clicked)

    def _active(self, name: str) -> str | None:
        """The id of the active article that has this name."""
        article = self.catalogue.resolve(name)
        return article if article in self.catalogue.entries else None

    def _start(self) -> None:
        self._pending = PendingViews()
        self.readers = Readers()
        self.models = {name: recommender.model() for name, recommender in self._recommenders.items()}
        self._batch = Batch(self.publisher, self.catalogue)

    def _go_back(self, time: int, earlier: list[PageMessage]) -> None:
        """Learns everything again at an old log's time, which would otherwise all look expired."""
        self._start()
        self.catalogue.backdate(time)
        self._batch.updates = [
            structs.replace(entry.update, id=entry.id, time=time)
            for entry in self.catalogue.entries.values()
            if entry.update
        ]
        for message in earlier:
            self.add(structs.replace(message, time=min(message.time, time)))
