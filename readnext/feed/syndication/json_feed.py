"""JSON Feed 1.0 and 1.1. A value of the wrong type is passed over, so that it costs no other item."""

from contextlib import suppress
from typing import Any

import msgspec

from readnext.errors import UserError
from readnext.feed import links
from readnext.feed.syndication.content import Html
from readnext.feed.syndication.entry import MAX_ENTRIES, Entry

_INVALID = msgspec.DecodeError, UnicodeDecodeError, RecursionError


class _Feed(msgspec.Struct):
    items: list[msgspec.Raw]
    language: Any = ""


def entries(content: bytes) -> list[Entry]:
    try:
        feed = msgspec.json.decode(content, type=_Feed)
    except _INVALID as error:
        raise UserError(f"it is not a valid JSON feed: {error}") from None
    found = []
    for item in feed.items[:MAX_ENTRIES]:
        with suppress(*_INVALID):
            found.append(_entry(msgspec.json.decode(item, type=dict[str, Any]), _text(feed.language)))
    return found


def _entry(item: dict[str, Any], language: str) -> Entry:
    def field(name: str) -> str:
        return _text(item.get(name))

    html = Html(field("content_html"))
    authors = (*_list(item.get("authors")), *_list(item.get("author")))
    names = (_text(author.get("name") if isinstance(author, dict) else author) for author in authors)
    return Entry(
        guid=field("id"),
        link=field("url") or (field("id") if links.is_web(field("id")) else ""),
        title=" ".join(field("title").split()),
        text=field("summary") or field("content_text") or html.text,
        images=[field("image"), field("banner_image"), *html.images],
        dates=(field("date_published"), field("date_modified")),
        categories=list(map(_text, _list(item.get("tags")))),
        author=next(filter(None, names), ""),
        language=field("language") or language,
    )


def _text(value: object) -> str:
    return str(value).strip() if type(value) in (str, int, float) else ""


def _list(value: object) -> list[Any]:
    return value if isinstance(value, list) else [value]
