"""Which anonymous reader logged in to which account: an index of the archive's logins."""

from bisect import bisect_right
from collections import defaultdict
from collections.abc import Collection, Sequence
from operator import itemgetter

from msgspec import structs
from pymongo import IndexModel, ReplaceOne

from readnext.feed.messages import PUBLIC_READER, PageMessage
from readnext.storage.connect import Document, Mongo

COLLECTION = "logins"

_FIELDS = ("format", "publisher", "position", "received", "reader", "anonymous")


def with_public(ids: Collection[str]) -> set[str]:
    """An id also stands for the reader whom browsers report under it."""
    return {*ids, *(PUBLIC_READER + id for id in ids)}


class Logins:
    def __init__(self, mongo: Mongo) -> None:
        self._documents = mongo[COLLECTION]
        """One document for each archived login, under its id and for as long."""

    def create_indexes(self) -> None:
        self._documents.create_indexes([IndexModel(field) for field in ("anonymous", "reader", "position")])

    def add(self, logins: Sequence[Document]) -> None:
        """Takes the archive's documents. A repeat does nothing."""
        if logins:
            self._documents.bulk_write(
                [
                    ReplaceOne({"_id": each["_id"]}, {f: each[f] for f in _FIELDS}, upsert=True)
                    for each in logins
                ]
            )

    def reassign(self, messages: Sequence[tuple[int, PageMessage]]) -> list[PageMessage]:
        """Takes each after its position, and gives it to the reader whose history it is now part of."""
        later = defaultdict(list)
        for login in self._follow(
            {each.reader for _, each in messages if each.reader}, "anonymous", "reader"
        ):
            later[login["publisher"], login["anonymous"]].append((login["position"], login["reader"]))
        for logins in later.values():
            logins.sort()

        def moved(position: int, message: PageMessage) -> PageMessage:
            while logins := later.get((message.publisher, message.reader)):
                if (first := bisect_right(logins, position, key=itemgetter(0))) == len(logins):
                    break
                position, account = logins[first]
                message = structs.replace(message, reader=account)
            return message

        return [moved(*each) for each in messages]

    def linked(self, readers: Collection[str], publisher: str | None) -> dict[str, set[str]]:
        """By publisher, the accounts that these logged in to, and the anonymous ids of all of those.

        It does not go on to the other accounts that such an id logged in to: on a shared computer they are
        other people's.
        """
        whose: Document = {} if publisher is None else {"publisher": publisher}
        named = {"$in": list(readers)}
        found = {}
        for id in self._documents.distinct(
            "publisher", whose | {"$or": [{"reader": named}, {"anonymous": named}]}
        ):
            accounts = {
                *readers,
                *(each["reader"] for each in self._follow(readers, "anonymous", "reader", id)),
            }
            found[id] = accounts | {
                each["anonymous"] for each in self._follow(accounts, "reader", "anonymous", id)
            }
        return found

    def erased_with(self, ids: Collection[str], publisher: str) -> set[str]:
        """All the readers whom an erasure of these ids reaches."""
        named = with_public(ids)
        return self.linked(named, publisher).get(publisher, named)

    def naming(self, readers: list[str], publisher: str | None) -> list[str]:
        """The ids of the logins from or to these readers."""
        query: Document = {"$or": [{"reader": {"$in": readers}}, {"anonymous": {"$in": readers}}]}
        whose = {} if publisher is None else {"publisher": publisher}
        return [found["_id"] for found in self._documents.find(query | whose, ["_id"])]

    def erase(self, ids: list[str]) -> None:
        self._documents.delete_many({"_id": {"$in": ids}})

    def expire(self, query: Document) -> None:
        self._documents.delete_many(query)

    def _follow(
        self, readers: Collection[str], start: str, end: str, publisher: str | None = None
    ) -> list[Document]:
        """The logins with one of these readers at the start, those that start at their ends, and so on."""
        whose = {} if publisher is None else {"publisher": publisher}
        found: list[Document] = []
        seen, new = set(readers), set(readers)
        while new:
            logins = list(self._documents.find({start: {"$in": list(new)}} | whose))
            new = {login[end] for login in logins} - seen
            seen |= new
            found += logins
        return found
