"""The publishers' clocks as last read from Redis, for when it cannot be asked or has lost them."""

from collections.abc import Mapping

from readnext.settings import Settings
from readnext.storage.redis import keys
from readnext.storage.redis.streams.appending import Admission
from readnext.storage.redis.streams.store import Partition


class PublisherClocks:
    def __init__(self, settings: Settings) -> None:
        self._configured: dict[str, int | str] = dict.fromkeys(settings.publishers, "")
        self.admission = Admission(settings.publishers_per_partition, self._configured)

    def __contains__(self, publisher: str) -> bool:
        return publisher in self.admission.remembered

    def offset(self, publisher: str) -> int:
        """How far the publisher's clock is ahead of the wall clock."""
        return int(self.admission.remembered.get(publisher) or 0)

    def update(self, partitions: Mapping[int, Partition]) -> None:
        # Until a wiped Redis or a lost shard has its clocks back, those known here stand in.
        known = self.admission.remembered.items()
        whole = {partition for partition, state in partitions.items() if state.rebuilt is not None}
        kept = {id: at for id, at in known if keys.partition_of(id) not in whole}
        read = {
            id: "" if at is None else at for each in partitions.values() for id, at in each.clocks.items()
        }
        self.admission.remembered = self._configured | kept | read
