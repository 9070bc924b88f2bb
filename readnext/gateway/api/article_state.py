"""The API's operation that reads an article back from the catalogue's records."""

import asyncio
from contextlib import suppress
from datetime import UTC, datetime
from functools import partial
from typing import Annotated

from msgspec import Meta, Struct

from readnext.catalogue.entry import Entry, live_first
from readnext.durations import NEVER, SECOND
from readnext.feed.messages import Article, Property, Source
from readnext.feed.orp import MAX_TIME
from readnext.gateway.api.call import Call, Operation
from readnext.gateway.api.schemas import ArticleId, Moment, article_id
from readnext.gateway.http.router import Refusal
from readnext.gateway.ingest.batcher import now
from readnext.serving.article_state import State, state_of
from readnext.storage.mongo.catalogue import CatalogueRecords
from readnext.storage.redis import keys
from readnext.storage.redis.streams import appending
from readnext.storage.stores import Stores

_WAIT_SECONDS, _POLL_SECONDS = 3, 0.05
_EARLIEST = -62_135_596_800_000  # the year 1


class StoredArticle(Struct, kw_only=True):
    id: str
    state: Annotated[State, Meta(description="The first of these that holds.")]
    is_current: Annotated[
        bool, Meta(description="False if the catalogue has yet to take in earlier updates.")
    ]
    source: Annotated[Source, Meta(description="`page` if it is known only from views.")]
    aliases: tuple[str, ...]
    title: str
    url: str
    image: str
    text: Annotated[str | None, Meta(description="Null, like `kicker` and `keywords`, once not archived.")]
    kicker: str | None
    keywords: list[str] | None
    properties: dict[str, Property]
    author: str
    language: str
    categories: tuple[str, ...]
    published_at: Moment
    updated_at: Moment
    expires_at: Moment | None
    withdrawn: bool


async def get_article(call: Call, id: ArticleId) -> None:
    name, id, is_current = id, article_id(id, "id"), False
    with suppress(TimeoutError):
        await asyncio.wait_for(_await_catalogue(call), _WAIT_SECONDS)
        is_current = True
    id = id if id in call.cards else call.cards.resolve(name) or id
    entry, whole = await call.services.database.run(partial(_read, call.publisher, id, name))
    card = call.cards.get(id)
    if entry is None or not (entry.is_declared or (card and not card.unknown_at)):
        if not is_current:
            raise Refusal(503, "the catalogue is behind, so it cannot tell yet")
        raise Refusal(404, "no article has this id", "id")
    update = entry.update or Article(call.publisher, source="page")
    article = StoredArticle(
        id=entry.id,
        state=_state(call, entry),
        is_current=is_current,
        source=update.source,
        aliases=entry.aliases,
        title=update.title,
        url=update.url,
        image=update.image,
        text=whole.text if whole else None,
        kicker=whole.kicker if whole else None,
        keywords=list(whole.keywords) if whole else None,
        properties=entry.properties,
        author=update.author,
        language=update.language,
        categories=entry.categories,
        published_at=_moment(entry.born),
        updated_at=_moment(entry.edited),
        expires_at=None if entry.expiry == NEVER else _moment(entry.expiry),
        withdrawn=entry.is_withdrawn,
    )
    call.answer(article)


async def _await_catalogue(call: Call) -> None:
    """Until the records hold every update now in the stream, so that a caller reads what it wrote."""
    run, publisher = call.services.database.run, call.publisher
    partition = keys.partition_of(publisher)
    appended = await run(lambda stores: appending.last_article(stores.redis, partition))
    while await run(lambda stores: stores.streams.archived([partition])[0]) < appended:
        await asyncio.sleep(_POLL_SECONDS)
    archived = await run(lambda stores: stores.archive.last_update(publisher))
    while await run(lambda stores: CatalogueRecords(stores.mongo, publisher).position()) < archived:
        await asyncio.sleep(_POLL_SECONDS)


def _read(publisher: str, id: str, name: str, stores: Stores) -> tuple[Entry | None, Article | None]:
    records = CatalogueRecords(stores.mongo, publisher)
    entry = records.get(id) or live_first(records.get_many(records.find(name)))
    if entry is None or entry.update is None:
        return entry, None
    return entry, stores.archive.with_text(entry.update, {entry.id, entry.update.id, *entry.aliases})


def _state(call: Call, entry: Entry) -> State:
    services, publisher = call.services, call.publisher
    time = now() + services.ingestor.clocks.offset(publisher)
    rules = services.cache.state_of(publisher).rules
    return state_of(entry, time, rules, call.cards, services.settings.of(publisher).max_age)


def _moment(time: int) -> datetime:
    return datetime.fromtimestamp(max(_EARLIEST, min(time, MAX_TIME)) / SECOND, UTC)


OPERATION = Operation(
    get_article, "Read an article and its state", StoredArticle, answers={200: "The article."}
)
