"""What hiding readers' ids costs when a log is served through the JSON API."""

import time
from collections.abc import Sequence
from contextlib import closing
from http.client import HTTPConnection
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any
from urllib.parse import urlencode

import orjson
from msgspec import structs

from readnext.catalogue.history import VISIT
from readnext.durations import NEVER, SECOND
from readnext.errors import UserError
from readnext.evaluation.anonymity import Anonymiser
from readnext.evaluation.ground_truth import GroundTruth
from readnext.evaluation.offline import OfflineSite
from readnext.feed.files import refuse
from readnext.feed.messages import Message, Request
from readnext.lab.load import log_replay
from readnext.lab.studies.tables import Row, StudyTable
from readnext.lab.system import System
from readnext.recommenders.base import Publisher
from readnext.storage.mongo.api_keys import ApiKeys

# The log has no clicks, so the frequency cap would soon hold back every article.
_SETTINGS = 'recommender = "adaptive"\ndeadline = "2s"\npublish_every = "1s"\nmax_showings = 0'
_FIELDS = ("reader", "article", "previous", "region", "device", "os", "referrer")
_VIEWS_A_SECOND = 60


def study(path: Path, start: int | None, end: int | None) -> StudyTable:
    log = [message for message, _ in log_replay.read([path], start, end, refuse, lambda _: None)]
    with TemporaryDirectory() as folder, System(Path(folder), _SETTINGS) as system:
        return compare(system, log)


def compare(system: System, log: Sequence[Message]) -> StudyTable:
    """The API stamps a request as it arrives, so the offline replay is given those same times."""
    labelled = [
        (message, event.next_read)
        for message, event in GroundTruth(VISIT).label(log, 0, NEVER)
        if event and isinstance(message, Request) and message.is_view and message.article
    ]
    if not (scored := sum(next_read is not None for _, next_read in labelled)):
        raise UserError("that part of the log is too short to score")
    sites = [_Site(system, "with-ids", 0), _Site(system, "without-ids", 1)]
    for view, next_read in labelled:
        due = time.monotonic() + 1 / _VIEWS_A_SECOND
        for site in sites:
            site.serve(view, next_read)
        time.sleep(max(due - time.monotonic(), 0))
    rows: list[Row] = [
        {
            "Site": site.publisher,
            "Requests": scored,
            "Offline HR@6": site.offline_hits() / scored,
            "Served HR@6": site.served_hits / scored,
        }
        for site in sites
    ]
    return StudyTable(system.settings.of(sites[0].publisher).recommender, rows)


class _Site:
    def __init__(self, system: System, publisher: str, anonymous: float) -> None:
        self.publisher, self.served_hits = publisher, 0
        self._system, self._anonymiser = system, Anonymiser(anonymous)
        self._sent: list[tuple[Request, str | None]] = []
        with system.stores() as stores:
            self._key = ApiKeys(stores).create(publisher, "write")
        time.sleep(2)  # every gateway knows a key within a second

    def serve(self, view: Request, next_read: str | None) -> None:
        sent = self._anonymiser.hide(view)
        assert isinstance(sent, Request)
        fields = {name: value for name in _FIELDS if (value := getattr(sent, name))}
        self._sent.append((structs.replace(sent, time=int(time.time() * SECOND)), next_read))
        self._call("POST", "events", orjson.dumps([{"type": "view", **fields}]))
        if next_read:
            items = self._call("GET", f"recommendations?{urlencode(fields)}")["items"]
            self.served_hits += any(item["id"] == next_read for item in items)

    def offline_hits(self) -> int:
        settings, hits = self._system.settings, 0
        site = OfflineSite(
            Publisher(self.publisher), {"": settings.of(self.publisher).chain()}, settings.publish_every
        )
        for view, next_read in self._sent:
            site.add(view)
            hits += next_read is not None and next_read in site.ask(view, "").articles
        return hits

    def _call(self, method: str, path: str, body: bytes | None = None) -> Any:
        with closing(HTTPConnection("127.0.0.1", self._system.port)) as connection:
            connection.request(
                method, f"/v1/{self.publisher}/{path}", body, {"Authorization": f"Bearer {self._key}"}
            )
            response = connection.getresponse()
            if response.status != 200:
                raise UserError(f"the API answered {response.status}: {response.read(200)!r}")
            return orjson.loads(response.read())
