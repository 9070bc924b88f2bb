"""What the dashboard keeps of its own: accounts, the log of changes, and the history of incidents."""

import re
from collections.abc import Sequence
from datetime import UTC, datetime
from hashlib import scrypt
from hmac import compare_digest
from secrets import token_bytes
from typing import Literal, NamedTuple, get_args

from readnext.durations import DAY, SECOND
from readnext.errors import UserError, unknown
from readnext.storage.connect import Document, Mongo
from readnext.storage.formats import refuse_newer

FORMAT = 1
INCIDENTS = "dashboard_incidents"
MIN_PASSWORD, MAX_PASSWORD = 8, 256

Role = Literal["viewer", "editor", "admin"]
ROLES: tuple[Role, ...] = get_args(Role)
"""Each may do what those before it may."""

_NAME = re.compile(r"\w[\w.@+-]{0,99}")
_COST = 2**14, 8, 5
_CHANGES_KEPT, _INCIDENTS_KEPT = 366 * DAY, 90 * DAY
_SAME_INCIDENT = 10 * SECOND


class PasswordHash(NamedTuple):
    """By scrypt. It holds its cost, so that later hashes can have a higher one."""

    salt: bytes
    digest: bytes
    n: int
    r: int
    p: int

    @classmethod
    def of(cls, password: str) -> "PasswordHash":
        if not MIN_PASSWORD <= len(password) <= MAX_PASSWORD:
            raise UserError(f"a password has between {MIN_PASSWORD} and {MAX_PASSWORD} characters")
        blank = cls(token_bytes(16), b"", *_COST)
        return blank._replace(digest=blank._derive(password))

    def matches(self, password: str) -> bool:
        return compare_digest(self._derive(password), self.digest)

    def _derive(self, password: str) -> bytes:
        return scrypt(password.encode(), salt=self.salt, n=self.n, r=self.r, p=self.p)


NO_PASSWORD = PasswordHash(b"", b"", *_COST)
"""Nothing matches it, and finding that out takes as long as with any other."""


class Account(NamedTuple):
    name: str
    role: Role
    publishers: tuple[str, ...] | None = None
    """None is all of them, and the system's own figures."""
    password: PasswordHash = NO_PASSWORD

    def sees(self, publisher: str) -> bool:
        return self.publishers is None or publisher in self.publishers

    def is_at_least(self, role: Role) -> bool:
        return ROLES.index(self.role) >= ROLES.index(role)


class Accounts:
    def __init__(self, mongo: Mongo) -> None:
        self._documents = mongo["dashboard_accounts"]
        """One document for each."""

    def save(self, account: Account) -> None:
        if not _NAME.fullmatch(account.name):
            raise UserError(f"{account.name!r:.50} cannot name an account: use letters, digits and . @ + - _")
        document = {"format": FORMAT} | account._asdict()
        self._documents.replace_one({"_id": account.name}, document, upsert=True)

    def find(self, name: str) -> Account | None:
        found = self._documents.find_one({"_id": name})
        return _account(found) if found else None

    def named(self, name: str) -> Account:
        if account := self.find(name):
            return account
        raise unknown("account", name[:100], (each.name for each in self.listed()))

    def listed(self) -> list[Account]:
        return list(map(_account, self._documents.find().sort("_id")))

    def remove(self, name: str) -> None:
        self._documents.delete_one({"_id": self.named(name).name})


def _account(document: Document) -> Account:
    refuse_newer("an account", document["format"], FORMAT)
    publishers = None if document["publishers"] is None else tuple(document["publishers"])
    return Account(document["_id"], document["role"], publishers, PasswordHash(*document["password"]))


class ChangeLog:
    def __init__(self, mongo: Mongo) -> None:
        self._documents = mongo["dashboard_changes"]
        """One document for each change to rules or placements. It expires after a year."""

    def add(self, publisher: str, by: str, change: str) -> None:
        self._documents.create_index("time", expireAfterSeconds=_CHANGES_KEPT // SECOND)
        about = {"format": FORMAT, "publisher": publisher, "time": datetime.now(UTC)}
        self._documents.insert_one(about | {"by": by, "change": change})

    def latest_first(self, publisher: str) -> list[Document]:
        found = self._documents.find({"publisher": publisher}).sort("time", -1)
        return [each | {"time": each["time"].timestamp() * SECOND} for each in found]


class Incident(NamedTuple):
    problem: str
    began: int
    last_seen: int
    publishers: Sequence[str] = ()
    """None are named if it concerns the whole system."""


class Incidents:
    def __init__(self, mongo: Mongo) -> None:
        self._documents = mongo[INCIDENTS]
        """One document for each. It expires after 90 days."""

    def record(self, incident: Incident) -> None:
        """Extends the one of the same problem that it overlaps, which another dashboard may have recorded."""
        self._documents.create_index("saved", expireAfterSeconds=_INCIDENTS_KEPT // SECOND)
        same: Document = {"problem": incident.problem, "last_seen": {"$gte": incident.began - _SAME_INCIDENT}}
        same["began"] = {"$lte": incident.last_seen + _SAME_INCIDENT}
        change = {
            "$min": {"began": incident.began},
            "$max": {"last_seen": incident.last_seen},
            "$addToSet": {"publishers": {"$each": list(incident.publishers)}},
            "$set": {"format": FORMAT, "saved": datetime.now(UTC)},
        }
        self._documents.update_one(same, change, upsert=True)

    def latest_first(self) -> list[Incident]:
        found = self._documents.find().sort("last_seen", -1)
        return [Incident(*(each[field] for field in Incident._fields)) for each in found]
