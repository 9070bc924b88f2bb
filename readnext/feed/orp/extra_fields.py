"""The fields of a message that ORP has no place for, kept beside it so that an export loses nothing."""

from typing import Annotated, Any

import msgspec
from msgspec import Meta, structs

from readnext.feed.messages import AnyMessage, Engagement, Login, Message, Shown, Source
from readnext.feed.properties import Properties
from readnext.feed.vectors import MAX_DIMENSIONS

_Id = Annotated[str, Meta(min_length=1, max_length=200)]
_Link = Annotated[str, Meta(min_length=1, max_length=2000)]
_Time = Annotated[int, Meta(ge=-62_135_596_800_000, lt=253_402_300_800_000)]  # the years 1 to 9999

# Whoever can send ORP can send these, so each is held to the limits of the rest of a body.
_TYPES: dict[str, Any] = {
    **dict.fromkeys(("reader", "article", "previous", "clicked", "reply", "category"), _Id | None),
    **dict.fromkeys(("region", "device", "os", "referrer", "widget"), _Id | None),
    **dict.fromkeys(("categories", "shown", "exclude"), tuple[_Id, ...]),
    **dict.fromkeys(("title", "text", "kicker", "author", "language"), str),
    **dict.fromkeys(("created_at", "updated_at", "expires_at"), _Time | None),
    **dict.fromkeys(("opens_page", "reports_shown", "discounted", "is_public"), bool),
    **dict.fromkeys(("aliases", "feed_keys"), Annotated[tuple[_Link, ...], Meta(max_length=10)]),
    "id": _Id,
    "anonymous": _Id,
    "seconds": Annotated[int, Meta(ge=0, le=3600)],
    "conversion": _Id | None,
    "properties": Properties,
    "vector": Annotated[bytes, Meta(max_length=2 * MAX_DIMENSIONS)],
    "placement": _Id | None,
    "filters": Annotated[tuple[Annotated[str, Meta(max_length=1000)], ...], Meta(max_length=10)],
    "max_age": Annotated[int, Meta(ge=1, le=10**17)] | None,
    "candidates": Annotated[tuple[_Id, ...], Meta(max_length=1000)] | None,
    "cursor": Annotated[str, Meta(max_length=8000)],
    "source": Source,
    "keywords": dict[str, float],
}
_NOT_IN_ORP: dict[str, type[Shown | Login | Engagement]] = {
    "shown": Shown,
    "login": Login,
    "engagement": Engagement,
}


def lost(original: Message, decoded: AnyMessage) -> dict[str, Any]:
    """The fields of a message that encoding it as ORP loses."""
    name = type(original).__name__.lower()
    changes = {"type": name} if name in _NOT_IN_ORP else {}
    kept = structs.asdict(amend(decoded, changes))
    fields = structs.asdict(original).items()
    return changes | {name: value for name, value in fields if name in _TYPES and value != kept[name]}


def amend(message: AnyMessage, changes: dict[str, Any]) -> AnyMessage:
    """Restores those fields. Raises msgspec's ValidationError for a value of the wrong kind."""
    if kind := _NOT_IN_ORP.get(str(changes.get("type"))):
        fields = structs.asdict(message)
        message = kind(**{name: fields[name] for name in kind.__struct_fields__ if name in fields})
    for name in changes.keys() & _TYPES.keys() & {*message.__struct_fields__}:
        try:
            setattr(message, name, msgspec.convert(changes[name], _TYPES[name]))
        except msgspec.ValidationError as error:
            raise msgspec.ValidationError(f"readnext.{name}: {error}") from None
    return message
