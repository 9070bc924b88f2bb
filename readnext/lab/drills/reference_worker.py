"""What a worker that was never disturbed would publish, for drills to hold the real lists against."""

from collections.abc import Mapping
from typing import Any

from readnext import packing
from readnext.recommenders import registry
from readnext.recommenders.base import NoteFor
from readnext.recommenders.learner import Learner
from readnext.settings import Settings
from readnext.storage.redis import keys, lists
from readnext.storage.redis.streams import time_at
from readnext.storage.redis.streams.end_offsets import end_offsets
from readnext.storage.stores import Stores
from readnext.workers.jobs.model import site_of
from readnext.workers.runtime.batch_boundaries import BatchBoundaries


class ReferenceWorker:
    """One job of one publisher. Create it within a few minutes of that publisher's first message."""

    def __init__(self, stores: Stores, settings: Settings, publisher: str, job: str) -> None:
        self._stores, self.publisher, self._position = stores, publisher, 0
        self._learner = Learner(
            site_of(publisher, settings), {job: registry.create(job)}, settings.publish_every
        )
        self._batches = BatchBoundaries(self._learner, self._learn)
        self._lists: dict[str, dict[Any, Any]] = {owner: {} for owner in self._learner.models}

    def agrees(self) -> bool:
        """Call it while nothing is sent and all is archived. A model may take seconds to come to rest."""
        for position, message in self._stores.archive.between(self.publisher, self._position, None):
            self._batches.add(position, message)
            self._position, self._batches.sampler.now = position, time_at(position)  # it is never late
        self._batches.advance(end_offsets(self._stores.redis)[keys.partition_of(self.publisher)].time)
        published = lists.read_state(self._stores.redis, self.publisher).models
        return all(_packed(published.get(owner, {})) == _packed(own) for owner, own in self._lists.items())

    def _learn(self) -> float:
        for owner, changes in self._learner.publish().items():
            self._lists[owner].update(changes)
        return 0  # it is never too slow for a tick


def _packed(own: Mapping[Any, Any]) -> dict[str, bytes]:
    return {k: packing.pack(v) for k, v in own.items() if v is not None and not isinstance(k, NoteFor)}
