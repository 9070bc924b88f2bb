"""The record of the placements that are made while readnext runs."""

from collections.abc import Iterable, Mapping
from datetime import UTC, datetime
from typing import Any, Protocol

import msgspec

from readnext.durations import SECOND
from readnext.errors import UserError, unknown
from readnext.experiments.phases import Phase
from readnext.feed.messages import DEFAULT_PLACEMENT
from readnext.serving.placements import PLAIN, Placement, Placements, check_conflicts
from readnext.storage.mongo.api_keys import check_publisher
from readnext.storage.mongo.editorial import RuleStore
from readnext.storage.mongo.experiments import ExperimentStore
from readnext.storage.redis.state_parts import PLACEMENTS
from readnext.storage.replicated_table import ENDED_KEPT, FORMAT, ReplicatedTable, Row
from readnext.storage.stores import Stores

MAX_PLACEMENTS = 1000
MAX_RECOMMENDERS = 20
"""Different ones, since each is a model that the workers must run."""


class NoSuchPlacement(UserError):
    pass


class OwnSettings(Protocol):
    @property
    def placements(self) -> Mapping[str, Placement]: ...
    def chain(self, placement: Placement) -> object: ...


class PlacementStore(ReplicatedTable[dict[str, Placement]]):
    collection = "placements"
    """One document for each. It expires 30 days after the placement is removed."""
    table = PLACEMENTS

    def __init__(self, stores: Stores) -> None:
        super().__init__(stores)
        self._stores = stores

    def of(self, publisher: str, own: OwnSettings) -> Placements:
        """Those in its settings too."""
        return Placements(own.placements, self._stored(publisher))

    def everyones(self) -> list[tuple[str, str, Placement]]:
        return [
            (each["publisher"], each["name"], _placement(each))
            for each in self._find({})
            if not each["removed"]
        ]

    def put(self, publisher: str, own: OwnSettings, name: str, placement: Placement) -> None:
        check_publisher(publisher)
        placement.check(name)
        _refuse_configured(own, name)
        stored = self._stored(publisher) | {name: placement}
        specs = {
            spec for each in stored.values() for spec in (each.recommender, *(each.fallback or ())) if spec
        }
        if len(stored) > MAX_PLACEMENTS or len(specs) > MAX_RECOMMENDERS:
            raise UserError(
                f"besides those in its settings, a publisher can have {MAX_PLACEMENTS:,} placements "
                f"with {MAX_RECOMMENDERS} different recommenders"
            )
        check_conflicts(Placements(own.placements, stored))
        own.chain(placement)  # so that a recommender that cannot run is refused
        self._documents.create_index("removed", expireAfterSeconds=ENDED_KEPT // SECOND)
        document = {
            "format": FORMAT,
            "publisher": publisher,
            "name": name,
            "settings": msgspec.to_builtins(placement),
            "created": datetime.now(UTC),
            "removed": None,
        }
        self._documents.replace_one(_by_id(publisher, name), document, upsert=True)
        self._publish(publisher)

    def change(self, publisher: str, own: OwnSettings, name: str, values: Mapping[str, Any]) -> None:
        """Makes the placement or changes these settings of it. An empty value takes a setting away."""
        merged = msgspec.to_builtins(self._stored(publisher).get(name, PLAIN)) | dict(values)
        kept = {key: value for key, value in merged.items() if key not in values or value not in ("", [])}
        self.put(publisher, own, name, Placement.read(kept))

    def remove(self, publisher: str, own: OwnSettings, name: str) -> None:
        """Its rules and experiment end with it, unless it is the default placement, which stays."""
        _refuse_configured(own, name)
        if name not in (stored := self._stored(publisher)):
            reason = "the default placement has no settings to remove"
            raise NoSuchPlacement(
                reason if name == DEFAULT_PLACEMENT else str(unknown("placement", name[:60], stored))
            )
        self._documents.update_one(_by_id(publisher, name), {"$set": {"removed": datetime.now(UTC)}})
        self._publish(publisher)
        if name != DEFAULT_PLACEMENT:
            RuleStore(self._stores, name).remove_all(publisher)
            experiments = ExperimentStore(self._stores.mongo)
            if experiments.latest(publisher, name).specs:
                experiments.change(publisher, "its placement's removal", Phase.reset, name)

    def serving(self, publisher: str) -> dict[str, str]:
        """For each placement whose recommender an experiment or a promotion overrides, what serves."""
        phases = {each.placement: each for each in ExperimentStore(self._stores.mongo).serving(publisher)}
        return {
            name: f"{', '.join(phase.specs)} ({'in an experiment' if phase.variants else 'promoted'})"
            for name, phase in phases.items()
            if phase.specs
        }

    def to_table(self, documents: Iterable[Row]) -> dict[str, Placement]:
        return {each["name"]: _placement(each) for each in documents if not each["removed"]}

    def _stored(self, publisher: str) -> dict[str, Placement]:
        return self.to_table(self._find({"publisher": publisher}))


def _placement(document: Row) -> Placement:
    return msgspec.convert(document["settings"], Placement)


def _by_id(publisher: str, name: str) -> Row:
    return {"_id": f"{name}:{publisher}"}


def _refuse_configured(own: OwnSettings, name: str) -> None:
    if name in own.placements:
        raise UserError(f"the placement {name} is in the settings file: change it there, and restart")
