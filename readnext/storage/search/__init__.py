"""Text indices on Elasticsearch or OpenSearch, in the plain JSON that both understand.

There is one index for each publisher and content recommender. It holds only recommendable articles,
and is a cache: the worker refills one that is deleted.
"""

import logging
import re
import ssl
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from functools import cache
from hashlib import blake2b
from typing import Any

from elastic_transport import Transport, TransportError
from elastic_transport.client_utils import url_to_node_config

from readnext.errors import UserError
from readnext.text_index import IndexedArticle, Search, SearchUnavailable, TextIndex

_PREFIX = "readnext-v1"
_TIMEOUT = 3.0
_REQUEST_TIME = 0.5
_PAUSE = 1.0
_PAGE = 2000
_MAPPINGS = {
    "dynamic": "strict",
    "properties": {
        "id": {"type": "keyword", "index": False, "doc_values": False},
        "checksum": {"type": "long", "index": False, "doc_values": False},
        "key": {"type": "keyword", "index": False},
        "time": {"type": "long"},
        "terms": {"type": "rank_features"},
    },
}
# Elasticsearch Serverless refuses both the settings and a partial source, and gets the mappings alone.
_LAYOUTS: list[dict[str, Any]] = [
    {
        "settings": {"number_of_shards": 1, "auto_expand_replicas": "0-1"},
        "mappings": _MAPPINGS | {"_source": {"includes": ["id", "checksum"]}},
    },
    {"mappings": _MAPPINGS},
]

log = logging.getLogger(__name__)
# It logs every request, and a traceback for every failure; `_CircuitBreaker` says once what matters.
logging.getLogger("elastic_transport").setLevel(logging.ERROR)


def index_opener(url: str, publisher: str, api_key: str | None = None) -> Callable[[str], TextIndex]:
    """Opens the publisher's indices by name. The server is not contacted until one is used."""
    server = _server_at(url, api_key)
    return lambda name: ServerIndex(
        server, f"{_PREFIX}-{_slug(publisher)}-{_slug(name)}-{_digest(repr((publisher, name)))}"
    )


def ping(url: str, api_key: str | None = None) -> None:
    """Raises `SearchUnavailable` unless the login may search our indices. It needs no other right."""
    status, answer = _server_at(url, api_key).send("POST", f"/{_PREFIX}-ping/_count", {})
    if status != 404 or "index_not_found_exception" not in str(answer):
        reasons = {401: "refuses the login", 403: f"does not let this login search {_PREFIX}-*"}
        raise SearchUnavailable(f"the search server {reasons.get(status, f'answers with status {status}')}")


def _slug(name: str) -> str:
    return re.split(r"[^a-z0-9.]", name.lower())[0][:40]


def _digest(text: str) -> str:
    return blake2b(text.encode(), digest_size=10).hexdigest()


class _CircuitBreaker:
    """After a failure, refuses at once for a while, so that a worker spends little of its time waiting."""

    def __init__(self, subject: str) -> None:
        self._subject = subject
        self._paused_until: float | None = None

    def check(self) -> None:
        if self._paused_until is not None and time.monotonic() < self._paused_until:
            raise SearchUnavailable(f"{self._subject} failed a moment ago")

    def fail(self, reason: object, waited: float = 0) -> SearchUnavailable:
        if self._paused_until is None:
            log.warning("%s failed, so content lists stay as they are: %.300s", self._subject, reason)
        self._paused_until = time.monotonic() + _PAUSE + 3 * waited
        return SearchUnavailable(f"{self._subject} failed: {reason}")

    def succeed(self) -> None:
        if self._paused_until is not None:
            log.info("%s works again", self._subject)
            self._paused_until = None


class _Server:
    def __init__(self, url: str, api_key: str | None) -> None:
        try:
            node = url_to_node_config(url, use_default_ports_for_scheme=True)
            if node.scheme not in ("http", "https"):
                raise ValueError(node.scheme)
            if node.scheme == "https":
                context = ssl.create_default_context()  # the system's trust store, or SSL_CERT_FILE
                # Python 3.13 sets this, and the authorities that Elasticsearch generated lack a key usage.
                context.verify_flags &= ~ssl.VERIFY_X509_STRICT
                node = replace(node, ssl_context=context)
            if api_key:
                node = replace(node, headers={"authorization": f"ApiKey {api_key}"})
            self._transport = Transport([node], max_retries=0, meta_header=False)
        except ValueError:
            raise UserError(
                "the search URL must look like http://HOST:9200 or https://USER:PASSWORD@HOST"
            ) from None
        self._breaker = _CircuitBreaker(f"the search server at {node.host}:{node.port}")

    def send(self, method: str, path: str, body: Any) -> tuple[int, Any]:
        self._breaker.check()
        kind = "application/x-ndjson" if isinstance(body, list) else "application/json"
        started = time.monotonic()
        try:
            meta, answer = self._transport.perform_request(
                method, path, body=body, headers={"content-type": kind}, request_timeout=_TIMEOUT
            )
        except TransportError as error:
            raise self._breaker.fail(repr(error), time.monotonic() - started) from error
        self._breaker.succeed()
        return meta.status, answer


_server_at = cache(_Server)


class _RequestSizer:
    """How much to ask for at once, so that a request takes a fraction of a second on any server."""

    def __init__(self, size: int, most: int) -> None:
        self.size, self._least, self._most = size, max(size // 10, 1), most

    @contextmanager
    def timing(self, size: int) -> Iterator[None]:
        started = time.monotonic()
        try:
            yield
        finally:
            affordable = size * _REQUEST_TIME / max(time.monotonic() - started, 1e-3)
            if affordable < size or size >= self.size:  # a small, quick request says little
                self.size = int(max(self._least, min(affordable, 2 * self.size, self._most)))


class ServerIndex:
    def __init__(self, server: _Server, name: str) -> None:
        self.name = name
        # Writes go through an alias, which dies with the index: they never create one without mappings.
        self._alias = f"{name}-live"
        self._server = server
        self._breaker = _CircuitBreaker(f"the search index {name}")
        self._exists = False
        self._is_refreshed = False  # a write is hidden until a refresh, which is too slow to follow each
        self._writes, self._searches = _RequestSizer(500, most=5000), _RequestSizer(10, most=500)

    @property
    def writes_per_batch(self) -> int:
        return self._writes.size

    @property
    def searches_per_batch(self) -> int:
        return self._searches.size

    def write(self, documents: Mapping[str, IndexedArticle | None]) -> None:
        lines: list[Any] = []
        for id, document in documents.items():
            key = _digest(id)  # an article's id may be longer than a document's can be
            if document is None:
                lines.append({"delete": {"_id": key}})
            else:
                terms = dict(zip(map(str, document.terms), document.weights.tolist(), strict=True))
                fields = {"id": id, "key": key, "time": document.time, "checksum": document.checksum}
                lines += [{"index": {"_id": key}}, fields | {"terms": terms}]
        if lines:
            self._is_refreshed = False
            with self._writes.timing(len(documents)):
                self._post("_bulk?require_alias=true&filter_path=errors,items.*.error", lines)
            self._breaker.succeed()

    def search(self, searches: Sequence[Search]) -> list[list[str]]:
        lines = [line for search in searches for line in ({}, _request(search))]
        if not lines:
            return []
        self._refresh()
        with self._searches.timing(len(searches)):
            answer = self._post("_msearch", lines)
        ids = [[hit["_source"]["id"] for hit in self._hits(found)] for found in answer["responses"]]
        self._breaker.succeed()
        return ids

    def count(self) -> int:
        self._refresh()
        count: int = self._post("_count", {})["count"]
        return count

    def checksums(self) -> dict[str, int]:
        self._refresh()
        checksums: dict[str, int] = {}
        request: dict[str, Any] = {"size": _PAGE, "sort": "key", "track_total_hits": False}
        request["_source"] = ["id", "checksum"]
        while hits := self._hits(self._post("_search", request)):
            checksums |= {hit["_source"]["id"]: hit["_source"]["checksum"] for hit in hits}
            request["search_after"] = hits[-1]["sort"]
        return checksums

    def _refresh(self) -> None:
        if not self._is_refreshed:
            self._post("_refresh", None)
            self._is_refreshed = True

    def _post(self, action: str, body: Any) -> Any:
        self._breaker.check()
        if not self._exists:
            self._create_if_missing()
        status, answer = self._server.send("POST", f"/{self._alias}/{action}", body)
        if status != 200 or not isinstance(answer, dict) or answer.get("errors"):
            raise self._fail(f"status {status}: {answer}")
        return answer

    def _create_if_missing(self) -> None:
        if self._server.send("POST", f"/{self._alias}/_count", {})[0] == 404:
            aliases: dict[str, Any] = {"aliases": {self._alias: {}}}
            for layout in _LAYOUTS:
                status, answer = self._server.send("PUT", f"/{self.name}", layout | aliases)
                if status != 400:
                    break
            if status != 200:
                raise self._fail(f"status {status}: {answer}")
        self._exists = True

    def _fail(self, reason: object) -> SearchUnavailable:
        self._exists = False  # it may have been deleted
        return self._breaker.fail(reason)

    def _hits(self, found: Any) -> list[Any]:
        if "hits" not in found or found["timed_out"] or found["_shards"]["failed"]:
            raise self._fail(found)
        hits: list[Any] = found["hits"]["hits"]
        return hits


def _request(search: Search) -> dict[str, Any]:
    products = [
        {"rank_feature": {"field": f"terms.{term}", "linear": {}, "boost": weight}}
        for term, weight in search.weights.items()
    ]
    recent = [] if search.since is None else [{"range": {"time": {"gte": search.since}}}]
    query = {"should": products or [{"match_none": {}}], "minimum_should_match": 1, "filter": recent}
    return {
        "query": {"bool": query},
        "size": search.limit,
        "sort": ["_score", {"time": "desc"}, "key"],
        "_source": ["id"],
        "track_total_hits": False,
    }
