"""What is remembered of each polled feed."""

from datetime import UTC, datetime
from hashlib import sha256

import msgspec
from msgspec import Struct

from readnext.durations import DAY, SECOND
from readnext.storage.connect import Mongo
from readnext.storage.formats import refuse_newer

FORMAT = 2


class Feed(Struct, frozen=True):
    publisher: str
    url: str
    by_guid: bool

    @property
    def digest(self) -> str:
        """The URL may hold a secret, so it is not stored."""
        return sha256(msgspec.json.encode(self)).hexdigest()

    @property
    def name(self) -> str:
        """The URL without a login or a query."""
        scheme, _, rest = self.url.partition("?")[0].partition("://")
        host, slash, path = rest.partition("/")
        return f"{scheme}://{host.rpartition('@')[2]}{slash}{path}"


class FeedState(Struct):
    format: int = FORMAT
    polled: int = 0
    failures: int = 0
    problem: str = ""
    left_out: str = ""
    """The entries that could not be read when the feed last changed."""
    retry_after: int = 0
    """How long the server asked to be left alone."""
    validators: dict[str, str] = {}
    """The headers that make the next request conditional."""
    sent: dict[str, int] = {}
    """When each of its entries was passed on, by a digest of the entry."""


class FeedStates:
    def __init__(self, mongo: Mongo) -> None:
        self._documents = mongo["feeds"]
        """One document for each feed. It expires 30 days after the last poll."""

    def load(self, feed: Feed) -> FeedState:
        found = self._documents.find_one({"_id": feed.digest}) or {}
        refuse_newer("the state of a feed", found.get("format", 0), FORMAT)
        if found.get("format") == 1:  # its entries were passed on without their guids
            found |= {"format": FORMAT, "validators": {}}
        return msgspec.convert(found, FeedState)

    def save(self, feed: Feed, state: FeedState) -> None:
        self._documents.create_index("saved", expireAfterSeconds=30 * DAY // SECOND)
        document = msgspec.structs.asdict(state) | {"saved": datetime.now(UTC)}
        self._documents.replace_one({"_id": feed.digest}, document, upsert=True)
