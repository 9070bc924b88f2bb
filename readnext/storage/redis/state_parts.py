"""Which part of a `PublisherState` each published hash holds, and how it is decoded.

To publish another table, give `PublisherState` an attribute for it and add a `TablePart` to `TABLES`.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Generic, Protocol, TypeVar

import msgspec

from readnext import packing
from readnext.catalogue.cards import Card
from readnext.experiments.phases import Plan
from readnext.serving.editorial import Rules
from readnext.serving.placements import Placement
from readnext.serving.state import EMPTY, KeyGrant, Progress, PublisherState

T = TypeVar("T")

CARDS = "catalogue"
"""The name of the job that publishes a publisher's cards."""

PROGRESS = "\0progress"
"""The field beside a model's lists that holds its `Progress`."""

Packed = Mapping[str, bytes]
"""Fields of a published hash. An empty value is a deletion."""

_decode_card = msgspec.msgpack.Decoder(Card).decode


class StatePart(Protocol):
    def update(self, state: PublisherState, changes: Packed) -> None: ...

    def replace(self, state: PublisherState, source: PublisherState) -> None: ...


@dataclass(frozen=True)
class TablePart(Generic[T]):
    """A small value that follows no stream. It is one field, so that no gateway holds half of a change."""

    attribute: str
    type: type[T]
    owner: str
    field: str = "all"

    def update(self, state: PublisherState, changes: Packed) -> None:
        if packed := changes.get(self.field):
            setattr(state, self.attribute, packing.unpack(packed, self.type))
        elif self.field in changes:
            self.replace(state, EMPTY)

    def replace(self, state: PublisherState, source: PublisherState) -> None:
        setattr(state, self.attribute, getattr(source, self.attribute))


class _Cards:
    def update(self, state: PublisherState, changes: Packed) -> None:
        state.cards.apply({id: _decode_card(card) if card else None for id, card in changes.items()})

    def replace(self, state: PublisherState, source: PublisherState) -> None:
        state.cards = source.cards


@dataclass(frozen=True)
class _Model:
    recommender: str

    def update(self, state: PublisherState, changes: Packed) -> None:
        lists = {name: packing.unpack_list(value) if value else None for name, value in changes.items()}
        if progress := lists.pop(PROGRESS, None):
            state.progress[self.recommender] = Progress(*progress)
        elif PROGRESS in changes:
            state.progress.pop(self.recommender, None)
        state.update_model(self.recommender, lists)

    def replace(self, state: PublisherState, source: PublisherState) -> None:
        state.models.pop(self.recommender, None)
        state.progress.pop(self.recommender, None)
        state.progress |= source.progress
        if self.recommender in source.models:
            state.models[self.recommender] = source.models[self.recommender]


TABLES: tuple[TablePart[Any], ...] = (
    API_KEYS := TablePart("api_keys", dict[str, KeyGrant], "_keys"),
    RULES := TablePart("rules", Rules, "_editorial"),
    PLACEMENTS := TablePart("placements", dict[str, Placement], "_placements"),
    PLAN := TablePart("plan", Plan, "experiment", "experiment"),
)
_PARTS: dict[str, StatePart] = {CARDS: _Cards(), **{table.owner: table for table in TABLES}}


def part_of(owner: str) -> StatePart:
    return _PARTS.get(owner) or _Model(owner)
