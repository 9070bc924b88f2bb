"""The JSON bodies of plista's Open Recommendation Platform, to and from typed messages."""

from collections.abc import Iterable
from datetime import datetime
from functools import lru_cache
from typing import Any
from zoneinfo import ZoneInfo

import msgspec
from msgspec import Struct, field

from readnext.durations import SECOND
from readnext.errors import UserError, unknown
from readnext.feed.markup import unescape
from readnext.feed.messages import AnyMessage, Article, Click, ErrorNotice, OtherEvent, Request, View
from readnext.feed.orp import extra_fields

ITEM = "item_update"
EVENT = "event_notification"
REQUEST = "recommendation_request"
ERROR = "error_notification"
KINDS = (ITEM, EVENT, REQUEST, ERROR)

ZONE = ZoneInfo("Europe/Berlin")  # of every date that the platform writes without one
MAX_LIMIT = 100
MAX_ID_LENGTH = 200
MAX_TIME = 10**14

# Other names for the four kinds: Idomaar's, the 2014 data set's and the path-per-type senders'.
_KIND_OF = {
    **{kind: kind for kind in KINDS},
    **dict.fromkeys(("item", "item-created", "item-updated"), ITEM),
    **dict.fromkeys(("event", "impression", "impression_empty", "click"), EVENT),
    **dict.fromkeys(("recommendation", "request"), REQUEST),
    "error": ERROR,
}

_Id = int | str | None
_Number = int | float | str | None
_Vector = int | str | float | bool | None
_Empty = tuple[()] | None  # PHP writes an empty map as []


class _Simple(Struct, gc=False):
    publisher: _Id = field(default=None, name="27")
    article: _Id = field(default=None, name="25")
    reader: _Id = field(default=None, name="57")
    region: _Vector = field(default=None, name="7")
    device: _Vector = field(default=None, name="47")
    os: _Vector = field(default=None, name="6")
    referrer: _Vector = field(default=None, name="44")
    widget: _Vector = field(default=None, name="39")
    status: _Vector = field(default=None, name="42")


class _Lists(Struct, gc=False):
    categories: list[_Id] | None = field(default=None, name="11")


class _Clusters(Struct, gc=False):
    keywords: dict[str, float] | list[Any] | None = field(default=None, name="33")


class _Context(Struct, gc=False):
    simple: _Simple | _Empty = None
    lists: _Lists | _Empty = None
    clusters: _Clusters | list[Any] | str | int | bool | None = None


class _Outputs(Struct, gc=False):
    articles: list[_Id] | None = field(default=None, name="3")


class _Recs(Struct, gc=False):
    ints: _Outputs | _Empty = None


class _Page(Struct, gc=False):
    context: _Context | _Empty = None
    recs: _Recs | _Empty = None
    timestamp: _Number = None
    limit: int | None = None
    type: str | None = None
    event_type: str | None = None
    notification_type: str | None = None
    readnext: dict[str, Any] | None = None


class _Item(Struct, gc=False):
    id: _Id = None
    domainid: _Id = None
    title: str | int | None = None
    text: str | int | None = None
    kicker: str | int | None = None
    url: str | None = None
    img: str | None = None
    flag: int | None = None
    created_at: _Number = None
    updated_at: _Number = None
    expires_at: _Number = None
    timestamp: _Number = None
    readnext: dict[str, Any] | None = None


class _Error(Struct, gc=False):
    code: _Id = None
    message: str | None = None
    timestamp: _Number = None


_decode_page = msgspec.json.Decoder(_Page, strict=False).decode
_decode_item = msgspec.json.Decoder(_Item, strict=False).decode
_decode_error = msgspec.json.Decoder(_Error, strict=False).decode
_decode_fields = msgspec.json.Decoder(dict[str, msgspec.Raw]).decode


def kind_named(name: str) -> str:
    try:
        return _KIND_OF[name.lower()]
    except KeyError:
        raise unknown("message type", name[:50], KINDS) from None


def decode(kind: str | None, body: str) -> tuple[str, AnyMessage]:
    """The message in a body, and its kind, which is told from the body's fields if not given."""
    try:
        kind = kind or _kind_by_fields(body)
        if kind == ITEM:
            item = _decode_item(body)
            article = _article(item)
            return kind, extra_fields.amend(article, item.readnext) if item.readnext else article
        if kind == ERROR:
            error = _decode_error(body)
            time = to_time(error.timestamp) or 0
            return kind, ErrorNotice("", time, code=_id(error.code) or "0", text=error.message or "")
        page = _decode_page(body)
        message = _page_message(kind, page)
        return kind, extra_fields.amend(message, page.readnext) if page.readnext else message
    except msgspec.ValidationError as error:
        raise UserError(f"the body is not a valid {kind or 'message'}: {error}") from None
    except msgspec.DecodeError as error:
        raise UserError(f"the body is not valid JSON: {error}") from None
    except RecursionError:
        raise UserError("the body's JSON is nested too deeply") from None


def can_name(article: str) -> bool:
    """Whether a reply can hold this id, which it must write as a JSON integer."""
    return article.isascii() and article.isdigit() and article[0] != "0"


def encode_reply(articles: Iterable[str]) -> bytes:
    return b'{"recs":{"ints":{"3":[%b]}}}' % ",".join(articles).encode()


def decode_reply(body: str | bytes) -> tuple[str, ...]:
    return _recommended(_decode_page(body))


def to_time(value: _Number, fold: int = 0) -> int | None:
    """Reads Unix seconds, Unix milliseconds or a date; None if the value says "no time"."""
    if isinstance(value, str):
        if not value.strip("0-: "):  # as in MySQL's 0000-00-00 00:00:00
            return None
        try:
            if not value.replace(".", "", 1).isdigit():
                when = datetime.fromisoformat(value)
                time = round(when.replace(tzinfo=when.tzinfo or ZONE, fold=fold).timestamp() * SECOND)
                return min(time, MAX_TIME - 1) if time > 0 else None  # 9999-12-31 is a common "never"
            value = float(value)
        except ValueError:
            raise UserError(f"{value!r:.50} is not a time such as '2014-07-01 00:49:00'") from None
    if value is None or value <= 0:
        return None
    if value >= MAX_TIME:
        raise UserError(f"{value!r:.50} is too large for a time in Unix seconds or milliseconds")
    return int(value if value > 10**11 else value * SECOND)


def _kind_by_fields(body: str) -> str:
    fields = _decode_fields(body)
    if "domainid" in fields:
        return ITEM
    if "context" in fields:
        page = _decode_page(body)
        name = page.event_type or page.type or page.notification_type
        if name is None:
            return EVENT if page.recs and page.limit is None else REQUEST
        return REQUEST if _KIND_OF.get(name.lower()) == REQUEST else EVENT
    if "code" in fields:
        return ERROR
    raise UserError(f"the message has no type: send the form field 'type', one of {', '.join(KINDS)}")


def _id(value: _Vector) -> str | None:
    if not value or value == "0":
        return None
    text = str(value)
    if len(text) > MAX_ID_LENGTH:
        raise UserError(f"the id {text[:20]!r}... is longer than {MAX_ID_LENGTH} characters")
    return text


_context = lru_cache(maxsize=4096, typed=True)(_id)
"""For the vectors that take few values."""


def _ids(values: list[_Id] | None) -> tuple[str, ...]:
    return tuple(filter(None, map(_id, values))) if values else ()


def _plain(text: str | int | None) -> str:
    return "" if text is None else unescape(str(text)).replace("\N{SOFT HYPHEN}", "").strip()


def _recommended(page: _Page) -> tuple[str, ...]:
    return _ids(page.recs.ints.articles) if page.recs and page.recs.ints else ()


def _article(item: _Item) -> Article:
    publisher = _id(item.domainid)
    if publisher is None:
        raise UserError("the item_update names no publisher: 'domainid' is missing")
    return Article(
        publisher,
        to_time(item.timestamp) or 0,
        id=_id(item.id) or "",
        title=_plain(item.title),
        text=_plain(item.text),
        kicker=_plain(item.kicker),
        url=item.url or "",
        image=item.img or "",
        withdrawn=bool(item.flag),
        created_at=to_time(item.created_at),
        # In the hour that repeats when summer time ends, the later reading: the stamp caps it.
        updated_at=to_time(item.updated_at, fold=1),
        expires_at=to_time(item.expires_at),
    )


def _page_message(kind: str, page: _Page) -> AnyMessage:
    context = page.context
    if not context:
        raise UserError(f"the {kind} has no 'context'")
    simple, lists, clusters = context.simple or _Simple(), context.lists, context.clusters
    keywords = clusters.keywords if isinstance(clusters, _Clusters) else None
    # By position, in the order of PageMessage's fields: this runs for every message.
    common = (
        _context(simple.publisher) or "",
        to_time(page.timestamp) or 0,
        True,
        _id(simple.reader),
        _id(simple.article),
        _context(simple.region),
        _context(simple.device),
        _context(simple.os),
        _context(simple.referrer),
        _context(simple.widget),
        _ids(lists.categories) if lists else (),
        keywords if isinstance(keywords, dict) else {},
        _context(simple.status) is not None,
    )
    name = (page.event_type or page.type or page.notification_type or "impression").lower()
    if kind == REQUEST or name == REQUEST:
        limit = 6 if page.limit is None else page.limit
        if not 0 <= limit <= MAX_LIMIT:
            raise UserError(f"'limit' must be between 0 and {MAX_LIMIT}")
        return Request(*common, limit)
    if name in ("impression", "impression_empty", EVENT):
        return View(*common, _recommended(page))
    if name == "click":
        return Click(*common, next(iter(_recommended(page)), None))
    return OtherEvent(*common, name)
