"""The keys of the JSON API. Only their hashes are kept."""

import re
from collections.abc import Iterable, Sequence
from datetime import UTC, datetime
from hashlib import sha256
from secrets import token_hex
from typing import NamedTuple

from readnext.errors import UserError
from readnext.serving.state import KeyGrant, Scope
from readnext.storage.redis import keys
from readnext.storage.redis.state_parts import API_KEYS
from readnext.storage.redis.streams.store import Streams
from readnext.storage.replicated_table import FORMAT, ReplicatedTable, Row

DEFAULT_RATE = 600
PUBLISHER_PATTERN = "[A-Za-z0-9][A-Za-z0-9._-]{0,99}"

_ID_LENGTH = 12
_ORIGIN = re.compile(r"(https?)://([a-z0-9.-]+|\[[0-9a-f:]+\])(?::(\d{1,5}))?/?")


class Key(NamedTuple):
    id: str
    """The start of its hash, which is no secret."""
    publisher: str
    scope: Scope
    origins: list[str]
    rate: int
    name: str
    created: datetime
    revoked: datetime | None


def hash_of(secret: str) -> str:
    """A fast hash will do, since a key is random and too long to guess."""
    return sha256(secret.encode()).hexdigest()


def check_publisher(publisher: str) -> None:
    if publisher == "0" or not re.fullmatch(PUBLISHER_PATTERN, publisher):  # ORP takes 0 to mean "none"
        raise UserError(
            f"{publisher!r:.50} cannot be a publisher's id: use letters, digits, '.', '-' and '_'"
        )


class ApiKeys(ReplicatedTable[dict[str, KeyGrant]]):
    collection = "api_keys"
    """One document for each key ever made, under its hash."""
    table = API_KEYS

    def create(
        self,
        publisher: str,
        scope: Scope,
        origins: Sequence[str] = (),
        rate: int = DEFAULT_RATE,
        name: str = "",
    ) -> str:
        """Returns the key, which cannot be had again."""
        check_publisher(publisher)
        secret = f"rn_{scope}_{token_hex(20)}"
        self._documents.insert_one(
            {
                "_id": hash_of(secret),
                "format": FORMAT,
                "publisher": publisher,
                "scope": scope,
                "origins": list(map(_as_browsers_send, origins)),
                "rate": rate,
                "name": name,
                "created": datetime.now(UTC),
                "revoked": None,
            }
        )
        # At once, and not at the next maintenance step, so that its first readers have histories.
        Streams(self._redis).admit(keys.partition_of(publisher), {publisher: None})
        self._publish(publisher)
        return secret

    def listed(self, publisher: str | None = None) -> list[Key]:
        return list(map(_key, self._find({} if publisher is None else {"publisher": publisher})))

    def revoke(self, key_or_id: str, publisher: str | None = None) -> Key:
        ids = key_or_id, hash_of(key_or_id)[:_ID_LENGTH]
        key = next((key for key in self.listed(publisher) if key.id in ids), None)
        if key is None:
            raise UserError("there is no such key: give the key, or its id from `readnext key list`")
        unrevoked = {"_id": {"$regex": f"^{key.id}"}, "revoked": None}
        self._documents.update_one(unrevoked, {"$set": {"revoked": datetime.now(UTC)}})
        self._publish(key.publisher)
        return key

    def to_table(self, documents: Iterable[Row]) -> dict[str, KeyGrant]:
        return {
            key["_id"]: KeyGrant(key["scope"], int(key["rate"]), key["origins"])
            for key in documents
            if not key["revoked"]
        }


def _key(document: Row) -> Key:
    return Key(document["_id"][:_ID_LENGTH], *(document[field] for field in Key._fields[1:]))


def _as_browsers_send(origin: str) -> str:
    if not (found := _ORIGIN.fullmatch(origin.lower())):
        raise UserError(f"{origin!r:.80} is not an origin such as https://news.example, without a path")
    scheme, host, port = found.groups()
    is_usual = port in (None, "443" if scheme == "https" else "80")
    return f"{scheme}://{host}" if is_usual else f"{scheme}://{host}:{port}"
