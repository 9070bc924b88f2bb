"""Lists for many readers in one call. Nothing is recorded, so no frequency cap is used up."""

import asyncio
from typing import Annotated, Any

from msgspec import Meta, Raw, Struct, json, structs

from readnext.feed.messages import DEFAULT_PLACEMENT, Request
from readnext.gateway.api.call import Call, Operation, Operations
from readnext.gateway.api.lists.selection import select
from readnext.gateway.api.schemas import MAX_BATCH, Id, Item, Selection
from readnext.gateway.http.router import Refusal
from readnext.gateway.ingest.batcher import now
from readnext.storage.connect import OUTAGES
from readnext.storage.redis.histories import read_contexts

_READERS_AT_ONCE = 25  # Redis serves nobody else meanwhile, and each may have read 500 articles
_REDIS_SECONDS = 5


class Newsletter(Selection, kw_only=True):
    readers: Annotated[list[Id], Meta(max_length=MAX_BATCH)]


class ReadersList(Struct, gc=False):
    reader: str
    items: list[Item]


class ReadersLists(Struct):
    lists: Annotated[list[ReadersList], Meta(description="In the order of `readers`.")]


async def make_newsletters(call: Call, body: Newsletter) -> None:
    services, publisher = call.services, call.publisher
    select(call, body, asked := Request(publisher, now(), opens_page=False))
    service, lists = services.recommendations, list[Any]()
    for start in range(0, len(body.readers), _READERS_AT_ONCE):
        readers = body.readers[start : start + _READERS_AT_ONCE]
        try:
            async with asyncio.timeout(_REDIS_SECONDS):
                contexts = await read_contexts(services.redis, publisher, readers, asked.time)
        except OUTAGES:
            raise Refusal(503, "Redis did not give the readers' histories: send it again") from None
        for reader, context in zip(readers, contexts, strict=True):
            chain = service.variants.arm_for(publisher, reader, asked.placement or DEFAULT_PLACEMENT).chain
            slots, cards = (
                service.choose(structs.replace(asked, reader=reader), context, chain, None),
                call.cards,
            )
            # Encoded one by one, and other requests are served in between.
            lists.append(
                Raw(json.encode(ReadersList(reader, [Item.of(id, cards[id]) for id in slots.articles])))
            )
            await asyncio.sleep(0)
    call.answer(ReadersLists(lists))


OPERATIONS: Operations = {
    "newsletters": {
        "POST": Operation(
            make_newsletters,
            "Lists for many readers at once",
            ReadersLists,
            answers={200: "Nothing is stored."},
        )
    }
}
