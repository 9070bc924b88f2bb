"""Typed messages as the platform would send them."""

from typing import Any

import msgspec

from readnext.feed import orp
from readnext.feed.messages import Article, Click, Engagement, Login, PageMessage, Request, Shown, View
from readnext.feed.orp import extra_fields, form

_VECTORS = {
    "27": "publisher",
    "25": "article",
    "57": "reader",
    "7": "region",
    "47": "device",
    "6": "os",
    "44": "referrer",
    "39": "widget",
}


def to_form(message: Article | PageMessage) -> bytes:
    return form.wrap(*_encode(message))


def to_exact_body(message: Article | PageMessage) -> tuple[str, str]:
    """The kind and body of a message that came some other way. It decodes to the very same message."""
    kind, body = _encode(message)
    decoded = orp.decode(kind, body)[1]
    lost = decoded != message and extra_fields.lost(message, decoded)
    return _encode(message, readnext=lost) if lost else (kind, body)


def _encode(message: Article | PageMessage, **extra: Any) -> tuple[str, str]:
    kind, body = _item(message) if isinstance(message, Article) else _page(message)
    if message.time:
        body["timestamp"] = message.time
    return kind, msgspec.json.encode(body | extra).decode()


def _id(id: str | None) -> int | str:
    return 0 if id is None else int(id) if orp.can_name(id) else id


def _time(time: int | None) -> int | None:
    return time and min(time, orp.MAX_TIME - 1)


def _item(article: Article) -> tuple[str, dict[str, Any]]:
    return orp.ITEM, {
        "id": _id(article.id),
        "domainid": _id(article.publisher),
        "title": article.title,
        "text": article.text,
        "kicker": article.kicker,
        "url": article.url,
        "img": article.image,
        "flag": 8 if article.withdrawn else 0,
        "created_at": _time(article.created_at),
        "updated_at": _time(article.updated_at),
        "expires_at": _time(article.expires_at),
    }


def _page(message: PageMessage) -> tuple[str, dict[str, Any]]:
    simple = {vector: _id(getattr(message, field)) for vector, field in _VECTORS.items()}
    context = {
        "simple": simple | {"42": 8 if message.withdrawn else 0},
        "lists": {"11": list(map(_id, message.categories))},
        "clusters": {"33": message.keywords},
    }
    if isinstance(message, Request):
        return orp.REQUEST, {"context": context, "limit": message.limit, "vectors": [3]}
    if isinstance(message, Click):
        name, recs = "click", [_id(message.clicked)]
    elif isinstance(message, Shown):
        name, recs = "shown", list(map(_id, message.shown))
    elif isinstance(message, Login):
        name, recs = "login", []
    elif isinstance(message, Engagement):
        name, recs = "engagement", []
    else:
        recs = list(map(_id, message.shown)) if isinstance(message, View) else []
        name = "impression" if recs else "impression_empty"
    return orp.EVENT, {"type": name, "context": context, "recs": {"ints": {"3": recs}} if recs else None}
