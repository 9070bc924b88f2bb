"""The API's operations on readers: logging in, and erasure."""

from datetime import UTC, datetime
from hashlib import sha256
from typing import Annotated, Literal

from msgspec import Meta, Struct

from readnext.durations import DAY, SECOND
from readnext.feed.messages import PUBLIC_READER, Login
from readnext.gateway.api import limits, tokens
from readnext.gateway.api.call import Call, Operation, Operations
from readnext.gateway.api.schemas import Id, Moment, Receipt
from readnext.gateway.http.router import Refusal
from readnext.gateway.ingest.batcher import now
from readnext.storage.mongo.erasure_requests import ErasureRequest, ErasureRequests
from readnext.storage.redis.streams import Delivery
from readnext.storage.stores import Stores

# Any public key can name a reader whose id has that prefix.
Account = Annotated[Id, Meta(extra_json_schema={"not": {"type": "string", "pattern": f"^{PUBLIC_READER}"}})]


class TokenRequest(Struct, forbid_unknown_fields=True):
    reader: Account
    seconds: Annotated[int, Meta(ge=1, le=30 * DAY // SECOND, description="How long it lasts.")] = (
        DAY // SECOND
    )


class Token(Struct):
    token: Annotated[str, Meta(description=f"For the reader's browser to send as `{tokens.HEADER}`.")]
    expires_at: Moment


class LoginRequest(Struct, forbid_unknown_fields=True):
    """A write key gives the account as `reader`. A public key's is that of its token."""

    anonymous: Id
    reader: Account | None = None


class Erasure(Struct):
    id: str
    state: Literal["pending", "erased"]
    requested_at: Moment
    due_at: Annotated[Moment, Meta(description="When it begins at the latest, if the workers are running.")]
    erased_at: Moment | None


def create_token(call: Call, body: TokenRequest) -> None:
    expires = now() // SECOND + body.seconds
    call.answer(Token(call.token_for(_account(body.reader), expires), datetime.fromtimestamp(expires, UTC)))


def log_in(call: Call, body: LoginRequest) -> None:
    if not call.is_public:
        if body.reader is None:
            raise Refusal(403, "a write key must name the account", "reader")
        account, anonymous = _account(body.reader), body.anonymous
    elif call.account is None:
        raise Refusal(403, "a public key needs the account's token, from `POST tokens`", tokens.HEADER)
    elif not limits.is_unguessable(body.anonymous):  # or anyone with an account could take that history
        raise Refusal(400, "must be a UUID or 32 to 64 hex digits", "anonymous")
    else:
        account, anonymous = call.account, PUBLIC_READER + body.anonymous
    received = now()
    login = Login(call.publisher, received, reader=account, anonymous=anonymous)
    call.store([Delivery(call.new_id(), received, "api", login)])


def _account(reader: str) -> str:
    if reader.startswith(PUBLIC_READER):
        raise Refusal(
            400, f"an account's id cannot begin with {PUBLIC_READER!r}, as browsers' ids do", "reader"
        )
    return reader


async def erase_reader(call: Call, id: Id) -> None:
    publisher, name = call.publisher, sha256(call.new_id().encode()).hexdigest()[:32]
    delay = call.services.settings.of(publisher).erasure_delay

    def ask(stores: Stores) -> ErasureRequest:
        request = ErasureRequests(stores.mongo).add(name, publisher, id, delay)
        stores.histories.clear(publisher, stores.archive.logins.erased_with([id], publisher))
        return request

    call.answer(_erasure(await call.services.database.run(ask)), 202)


async def get_erasure(call: Call, id: Id) -> None:
    request = await call.services.database.run(
        lambda stores: ErasureRequests(stores.mongo).get(id, call.publisher)
    )
    if request is None:
        raise Refusal(404, "no erasure has this id, which is the one that `DELETE readers/ID` gave", "id")
    call.answer(_erasure(request))


def _erasure(request: ErasureRequest) -> Erasure:
    return Erasure(
        request.id, "erased" if request.erased else "pending", request.received, request.due, request.erased
    )


OPERATIONS: Operations = {
    "tokens": {
        "POST": Operation(create_token, "Let a browser act as an account", Token, answers={200: "The token."})
    },
    "logins": {
        "POST": Operation(
            log_in, "Move an anonymous reader's history into an account", Receipt, is_public=True
        )
    },
    "readers/{id...}": {
        "DELETE": Operation(
            erase_reader,
            "Ask for a reader to be erased",
            Erasure,
            answers={202: "The reader's history is out of use. The rest is erased later."},
        )
    },
    "erasures/{id}": {
        "GET": Operation(get_erasure, "Whether a reader is erased yet", Erasure, answers={200: "Its state."})
    },
}
