"""The record of experiments in MongoDB: one small document for each phase, kept for good."""

import time
from collections.abc import Callable
from operator import attrgetter

import msgspec
from msgspec import structs
from pymongo import IndexModel
from pymongo.errors import DuplicateKeyError

from readnext.errors import UserError
from readnext.experiments.phases import Phase, Plan
from readnext.feed.messages import DEFAULT_PLACEMENT
from readnext.storage.connect import Document, Mongo, Redis
from readnext.storage.formats import refuse_newer
from readnext.storage.redis.lists import read_table
from readnext.storage.redis.state_parts import PLAN

FORMAT = 1
_MAX_PUBLISHER = 200


class ExperimentStore:
    def __init__(self, mongo: Mongo) -> None:
        self._phases = mongo["experiment_phases"]
        self._simulated = mongo["simulated_publishers"]

    def change(
        self, publisher: str, by: str, step: Callable[[Phase], Phase], placement: str = DEFAULT_PLACEMENT
    ) -> Phase:
        """Logs the phase that `step` makes of the placement's latest. The controller will open it."""
        if not 0 < len(publisher) <= _MAX_PUBLISHER:
            raise UserError(f"a publisher's id has between 1 and {_MAX_PUBLISHER} characters")
        self._phases.create_indexes([IndexModel([("publisher", 1), ("number", 1)]), IndexModel("ended")])
        # Read first, so that any change that `step` has not seen has taken this number.
        last = self._phases.find_one({"publisher": publisher}, sort=[("number", -1)])
        phase = step(self.latest(publisher, placement)).numbered(last["number"] + 1 if last else 1)
        phase = structs.replace(phase, by=by, changed=time.time_ns() // 1_000_000)
        try:
            self._phases.insert_one({"_id": _id(phase), "format": FORMAT, **msgspec.to_builtins(phase)})
        except DuplicateKeyError:
            raise UserError("someone else has just changed this experiment: look again") from None
        return phase

    def latest(self, publisher: str, placement: str = DEFAULT_PLACEMENT) -> Phase:
        found = self._phases.find_one(_at(publisher, placement), sort=[("number", -1)])
        return _phase(found) if found else Phase(publisher, placement=placement)

    def log(self, publisher: str | None = None) -> list[Phase]:
        """Each publisher's phases, oldest first."""
        return self._find({} if publisher is None else {"publisher": publisher})

    def serving(self, publisher: str) -> list[Phase]:
        """Oldest first. A placement has two for a moment while its next one is being opened."""
        return self._find({"publisher": publisher, "ended": None, "opened": {"$ne": None}})

    def current(self, ended_since: int) -> list[Phase]:
        """Those that serve, wait to, or did until lately."""
        return self._find({"$or": [{"ended": None}, {"ended": {"$gte": ended_since}}]})

    def with_goals(self, publisher: str, since: int) -> list[Phase]:
        """The fixed splits that had not ended by a time."""
        found = self._find({"publisher": publisher, "$or": [{"ended": None}, {"ended": {"$gte": since}}]})
        return [phase for phase in found if phase.has_goals]

    def open(self, phase: Phase, now: int) -> None:
        """Ends its placement's phases before it. Doing it again changes nothing."""
        self._phases.update_one({"_id": _id(phase), "opened": None, "ended": None}, {"$set": {"opened": now}})
        earlier = _at(phase.publisher, phase.placement) | {"number": {"$lt": phase.number}, "ended": None}
        self._phases.update_many(earlier, {"$set": {"ended": now}})

    def publishers(self) -> list[str]:
        return self._phases.distinct("publisher")

    def mark_simulated(self, publisher: str) -> None:
        self._simulated.replace_one({"_id": publisher}, {"format": FORMAT}, upsert=True)

    def simulated(self) -> list[str]:
        """The publishers whose metrics hold simulated traffic."""
        return self._simulated.distinct("_id")

    def _find(self, query: Document) -> list[Phase]:
        return sorted(map(_phase, self._phases.find(query)), key=attrgetter("publisher", "number"))


def read_plan(redis: Redis, publisher: str, placement: str = DEFAULT_PLACEMENT) -> Plan | None:
    """The one that the gateways have been given."""
    plan = read_table(redis, publisher, PLAN)
    return plan if plan is None or placement == DEFAULT_PLACEMENT else plan.others.get(placement)


def _at(publisher: str, placement: str) -> Document:
    """A phase stored without a placement is the default one's."""
    names = [placement, None] if placement == DEFAULT_PLACEMENT else [placement]
    return {"publisher": publisher, "placement": {"$in": names}}


def _id(phase: Phase) -> str:
    return f"{phase.number}:{phase.publisher}"


def _phase(document: Document) -> Phase:
    refuse_newer("the log of experiments", document["format"], FORMAT)
    return msgspec.convert(document, Phase)
