"""MongoDB's copy of each partition's publishers and their clocks, for when Redis has lost them."""

from readnext.storage.connect import Mongo
from readnext.storage.formats import refuse_newer

FORMAT = 1

Clocks = dict[str, int | None]
"""Each publisher's clock as its distance from the wall clock, or None if it has never told the time."""


class SavedPublishers:
    def __init__(self, mongo: Mongo) -> None:
        self._documents = mongo["publishers"]
        """One document for each partition."""

    def save(self, partition: int, clocks: Clocks) -> None:
        document = {"format": FORMAT, "clocks": list(clocks.items())}
        self._documents.replace_one({"_id": partition}, document, upsert=True)

    def load(self, partition: int) -> Clocks:
        found = self._documents.find_one({"_id": partition}) or {"format": FORMAT, "clocks": []}
        refuse_newer("the list of publishers", found["format"], FORMAT)
        return {id: clock and int(clock) for id, clock in found["clocks"]}
