"""Reads the part of a publisher's archive that an earlier reading has not covered."""

from collections.abc import Iterator

from msgspec import Struct

from readnext.errors import UserError
from readnext.storage import formats
from readnext.storage.connect import Document
from readnext.storage.mongo.archive import IMPORTED
from readnext.storage.mongo.import_versions import ImportVersion
from readnext.storage.redis.streams import Delivery
from readnext.storage.stores import Stores

_DONE = IMPORTED["$lt"]


class Bookmark(Struct):
    """Imports have marks of their own, since they put messages at positions that have been passed."""

    position: int = -1
    import_version: int = 0
    imports: dict[str, str] = {}
    """By the time of each import, the last id read."""
    restore: str = ""
    """A restore puts the import version back."""

    def advance(
        self, stores: Stores, publisher: str, until: int, start: int | None, end: int | None
    ) -> Iterator[Delivery]:
        """Up to a position that is wholly archived. The bookmark is always just past the last one given."""
        archive, versions = stores.archive, ImportVersion(stores, publisher)
        query: Document
        version, restore = versions.version(), formats.last_restore(stores.mongo)
        if (version, restore) != (self.import_version, self.restore):
            times = archive.messages.distinct(
                "received", {"_id": IMPORTED, "publisher": publisher}, hint="_id_"
            )
            if restore != self.restore and self.imports.keys() - {time.isoformat() for time in times}:
                raise UserError(
                    f"the restored archive lacks an import of publisher {publisher!r} that was exported, "
                    "so its rows could come twice: export to a new folder"
                )
            if not versions.is_open():  # asked afterwards, so that all those imports are complete
                for time in sorted(times):
                    name = time.isoformat()
                    unread = {"$gt": self.imports.get(name, IMPORTED["$gte"]), "$lt": _DONE}
                    query = {"_id": unread, "publisher": publisher, "received": time}
                    for _, delivery in archive.select(query, start, end, order="_id"):
                        self.imports[name] = delivery.id
                        yield delivery
                    self.imports[name] = _DONE
                self.import_version, self.restore = version, restore
        after = max(self.position, archive.position_before(start, with_imports=False))
        query = {"publisher": publisher, "position": {"$gt": after, "$lte": until}, "kind": {"$ne": "import"}}
        for position, delivery in archive.select(query, start, end):
            self.position = position
            yield delivery
