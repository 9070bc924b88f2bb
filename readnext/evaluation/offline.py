"""The two halves of each recommender, joined in memory in place of Redis."""

from collections.abc import Mapping
from typing import Any

from readnext.catalogue.cards import NEWEST
from readnext.catalogue.history import MEMORY, History
from readnext.errors import UserError
from readnext.feed.messages import Message, Request
from readnext.recommenders.base import Chain, NoteFor, Publisher
from readnext.recommenders.learner import PUBLISH_EVERY, Learner
from readnext.serving.placements import PLAIN, Placement
from readnext.serving.reply import Slots, choose
from readnext.serving.state import PublisherState


class OfflineSite:
    """One publisher, served without servers."""

    def __init__(
        self, publisher: Publisher, chains: Mapping[str, Chain], publish_every: int = PUBLISH_EVERY
    ) -> None:
        self.chains = chains
        running = {name: link for chain in chains.values() for name, link in chain if name != NEWEST}
        self.learner = Learner(publisher, running, publish_every, MEMORY)
        self.state = PublisherState({name: {} for name in running})
        self.notes: dict[str, dict[str, Any]] = {}

    def add(self, message: Message) -> None:
        if self.learner.is_due(message.time):
            self.publish()
        self.learner.add(message)

    def publish(self) -> None:
        for name, changes in self.learner.publish().items():
            if not isinstance(changes, Mapping):
                raise UserError(
                    f"{name}: learn() must return its changed lists by name, or {{}} if there are none"
                )
            lists = {}
            for key, value in changes.items():
                if isinstance(key, NoteFor):
                    self.notes.setdefault(key.reader, {})[name] = value
                else:
                    lists[key] = value
            self.state.update_model(name, lists)
        catalogue = self.learner.catalogue
        self.state.cards.apply({id: catalogue.card(id) for id in catalogue.touched})

    def ask(
        self, request: Request, chain: str, history: History | None = None, placement: Placement = PLAIN
    ) -> Slots:
        """`history` stands in for the reader's own."""
        reader = request.reader or ""
        return choose(
            request,
            history or self.learner.readers.histories.get(reader, {}),
            self.notes.get(reader, {}),
            self.chains[chain],
            self.state,
            self.learner.publisher.max_age,
            placement=placement,
        )
