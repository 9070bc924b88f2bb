"""The publishers' clocks as last read from Redis, for when it cannot be asked or has lost them."""

from collections.abc import Sequence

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

    def update(self, partitions: Sequence[Partition]) -> None:
        # Until a wiped Redis has its clocks back, those known here stand in.
        known = self.admission.remembered.items()
        kept = {id: at for id, at in known if partitions[keys.partition_of(id)].rebuilt is None}
        read = {id: "" if at is None else at for each in partitions for id, at in each.clocks.items()}
        self.admission.remembered = self._configured | kept | read
