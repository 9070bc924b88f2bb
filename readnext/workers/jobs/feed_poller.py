"""Polls the feeds that the settings name, and passes on the entries that are new or changed."""

import asyncio
import time
from hashlib import sha256
from secrets import token_hex

from tornado.httpclient import HTTPResponse

from readnext.durations import HOUR, SECOND
from readnext.errors import UserError
from readnext.feed.messages import REMIND_AFTER
from readnext.feed.syndication import Origin
from readnext.process import log
from readnext.settings import Settings
from readnext.storage.mongo.feed_states import Feed, FeedState, FeedStates
from readnext.storage.redis import keys, shards
from readnext.storage.redis.clock import TOLERANCE
from readnext.storage.redis.streams import Delivery, encode, receipts
from readnext.storage.stores import Stores
from readnext.workers import feed_fetcher, feed_parser

KIND = "rss"
TIMEOUT_SECONDS = 15

_AT_ONCE = 8
_FIRST_RETRY = 15 * SECOND
_VALIDATORS = {"ETag": "If-None-Match", "Last-Modified": "If-Modified-Since"}


def feeds_in(settings: Settings) -> list[Feed]:
    return [
        Feed(publisher, url, own.feed_ids == "guid")
        for publisher, own in settings.publishers.items()
        for url in dict.fromkeys(own.feeds)
    ]


class FeedPoller:
    def __init__(self, stores: Stores, settings: Settings, timeout: float = TIMEOUT_SECONDS) -> None:
        self._stores, self._settings, self._timeout = stores, settings, timeout
        self._states = FeedStates(stores.mongo)
        self._due = dict.fromkeys(feeds_in(settings), 0)
        self._checked_at = 0

    def step(self) -> None:
        """Polls some feeds that are due, no two of them on one host."""
        by_host: dict[str, tuple[Feed, FeedState]] = {}
        if _now() < self._checked_at:  # the clock has been put back
            self._due = dict.fromkeys(self._due, 0)
        self._checked_at = _now()
        for feed in sorted(self._due, key=self._due.__getitem__):
            if self._due[feed] > _now() or len(by_host) == _AT_ONCE:
                break
            state = self._states.load(feed)  # another worker may have polled it meanwhile
            self._due[feed] = (
                0 if state.polled > _now() + TOLERANCE else state.polled + self._pause(feed, state)
            )
            if self._due[feed] <= _now():
                by_host.setdefault(feed.name.split("/")[2], (feed, state))
        if due := list(by_host.values()):
            for feed, _ in due:  # so that an outage of our own stores does not make us hammer it
                self._due[feed] = _now() + min(self._settings.of(feed.publisher).poll_every, _FIRST_RETRY)
            fetched = list(zip(due, asyncio.run(self._fetch_all(due)), strict=True))

            def handle(publisher: str) -> None:
                for (feed, state), response in fetched:
                    if feed.publisher == publisher:
                        self._handle_response(feed, state, response)

            shards.for_each(self._stores.redis, dict.fromkeys(feed.publisher for feed, _ in due), handle)

    def _pause(self, feed: Feed, state: FeedState) -> int:
        usual = self._settings.of(feed.publisher).poll_every
        if not state.failures:
            return usual
        backed_off = min(usual, _FIRST_RETRY) << min(state.failures - 1, 20)
        return max(min(backed_off, max(usual, HOUR)), state.retry_after)

    async def _fetch_all(self, due: list[tuple[Feed, FeedState]]) -> list[HTTPResponse | BaseException]:
        fetches = (
            feed_fetcher.fetch(feed.url, {} if _has_stale(state) else state.validators, self._timeout)
            for feed, state in due
        )
        return await asyncio.gather(*fetches, return_exceptions=True)

    def _handle_response(self, feed: Feed, state: FeedState, response: HTTPResponse | BaseException) -> None:
        state.polled, state.retry_after = _now(), 0
        try:
            if isinstance(response, BaseException):
                raise UserError(response)
            state.retry_after = feed_fetcher.retry_after(response)
            if response.code == 200:
                self._append_entries(feed, state, response)
            elif response.code != 304:
                raise UserError(f"the server answered {response.code}")
        except UserError as error:
            if state.problem != str(error):
                log.warning("cannot read the feed %s: %s", feed.name, error)
            state.failures, state.problem = state.failures + 1, str(error)
        else:
            state.failures, state.problem = 0, ""
        self._states.save(feed, state)

    def _append_entries(self, feed: Feed, state: FeedState, response: HTTPResponse) -> None:
        own, now = self._settings.of(feed.publisher), _now()
        origin = Origin(
            feed.publisher, feed.name, feed.by_guid, own.timezone, own.language or "", response.effective_url
        )
        contents = feed_parser.read(origin, response.body, response.headers.get("Content-Type", ""))
        if contents.left_out not in ("", state.left_out):
            log.warning("the feed %s has %s", feed.name, contents.left_out)
        sent, deliveries = {}, []
        for place, article in enumerate(contents.articles):
            digest = sha256(encode(article)).hexdigest()[:16]
            sent[digest] = state.sent.get(digest, 0)
            if now - sent[digest] > REMIND_AFTER:
                sent[digest] = now
                # Entries without a date are as new as their place in the feed says.
                article.time = now if article.created_at else now - place
                article.received, article.is_direct = now, True
                deliveries.append(Delivery(token_hex(16), now, KIND, article))
        if deliveries:
            receipts.append_and_await_archive(
                self._stores.redis, keys.partition_of(feed.publisher), deliveries
            )
        state.sent, state.left_out = sent, contents.left_out
        given = response.headers
        state.validators = {ours: given[theirs] for theirs, ours in _VALIDATORS.items() if theirs in given}


def _has_stale(state: FeedState) -> bool:
    """Whether the catalogue may be about to make an entry inactive that is still in the feed."""
    return any(_now() - time > REMIND_AFTER for time in state.sent.values())


def _now() -> int:
    return time.time_ns() // 1_000_000
