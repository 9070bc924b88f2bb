"""The API's operations on placements."""

from collections.abc import Callable
from typing import Annotated

from msgspec import Meta, Struct

from readnext.gateway.api.call import Call, Operation, Operations
from readnext.gateway.api.schemas import refusing
from readnext.gateway.http.router import Refusal
from readnext.recommenders import registry
from readnext.serving.placements import NAME_SYNTAX, Placement, Placements
from readnext.settings import PublisherSettings
from readnext.storage.mongo.placements import NoSuchPlacement, PlacementStore
from readnext.storage.stores import Stores

Name = Annotated[str, Meta(pattern=f"^{NAME_SYNTAX}$", examples=["most-read"])]


class AllPlacements(Struct):
    placements: dict[str, Placement]
    configured: Annotated[
        list[str], Meta(description="Those in the settings file, which only it can change.")
    ]


async def list_placements(call: Call) -> None:
    _answer_all(call, await in_store(call))


async def get_placement(call: Call, name: Name) -> None:
    placements = await in_store(call)
    with refusing(404, "name"):
        call.answer(placements.named(name))


async def put_placement(call: Call, name: Name, body: Placement) -> None:
    def put(store: PlacementStore, own: PublisherSettings) -> None:
        for spec in filter(None, (body.recommender, *(body.fallback or ()))):
            if key := registry.free_text_in(spec):
                raise Refusal(403, f"the API cannot set {key}: use `readnext placement set`", "recommender")
        store.put(call.publisher, own, name, body)

    with refusing(400):
        body.check(name)
    await in_store(call, put)
    call.answer(body)


async def remove_placement(call: Call, name: Name) -> None:
    _answer_all(call, await in_store(call, lambda store, own: store.remove(call.publisher, own, name)))


def _answer_all(call: Call, placements: Placements) -> None:
    call.answer(AllPlacements(dict(placements), sorted(call.services.settings.of(call.publisher).placements)))


async def in_store(
    call: Call, change: Callable[[PlacementStore, PublisherSettings], None] = lambda *_: None
) -> Placements:
    """Returns them as they are after the change."""
    own = call.services.settings.of(call.publisher)

    def work(stores: Stores) -> Placements:
        change(store := PlacementStore(stores), own)
        return store.of(call.publisher, own)

    with refusing(409):  # a conflict, or a recommender that this system cannot run
        try:
            return await call.services.database.run(work)
        except NoSuchPlacement as error:
            raise Refusal(404, str(error), "name") from None


OPERATIONS: Operations = {
    "placements": {
        "GET": Operation(list_placements, "List the placements", AllPlacements, answers={200: "All of them."})
    },
    "placements/{name}": {
        "GET": Operation(get_placement, "Read a placement", Placement, answers={200: "Its settings."}),
        "PUT": Operation(put_placement, "Make or replace a placement", Placement),
        "DELETE": Operation(
            remove_placement, "Remove a placement and its rules", AllPlacements, answers={200: "Those left."}
        ),
    },
}
