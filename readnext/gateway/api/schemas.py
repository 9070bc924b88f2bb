"""What the API takes and gives. These types both check each call and make the OpenAPI description."""

import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from datetime import UTC, datetime
from functools import partial
from typing import Annotated, Any, TypeVar, get_args, get_origin, get_type_hints

import msgspec
from fast_query_parsers import parse_query_string
from msgspec import UNSET, Meta, Struct, UnsetType

from readnext.catalogue import cursors
from readnext.catalogue.cards import Card
from readnext.durations import SECOND
from readnext.errors import UserError
from readnext.experiments.goals import MAX_CONVERSION_LENGTH
from readnext.feed import links
from readnext.feed.orp import MAX_ID_LENGTH, MAX_LIMIT, MAX_TIME
from readnext.feed.properties import Properties
from readnext.feed.vectors import MAX_DIMENSIONS
from readnext.gateway.http.router import Refusal
from readnext.serving.placements import FilterTexts, MaxAge

T = TypeVar("T")

MAX_BATCH = 1000
_MAX_STRINGS = 200 * MAX_BATCH
"""More than any valid call has."""
_SAFE_LINKS = ("https://", "http://", "/")
_EARLIEST = 10**11 + 1  # 1973; in an export, ORP would take less to be seconds

Id = Annotated[str, Meta(min_length=1, max_length=MAX_ID_LENGTH)]
Label = Annotated[str, Meta(max_length=MAX_ID_LENGTH)]
Link = Annotated[str, Meta(max_length=links.MAX_LENGTH)]
Line = Annotated[str, Meta(max_length=1000)]
ArticleName = Annotated[
    Link,
    Meta(
        description="An article's id, or its web address if that serves as its id.",
        extra_json_schema={"anyOf": [{"maxLength": MAX_ID_LENGTH}, {"pattern": "^https?://[^/?#]"}]},
    ),
]
ArticleId = Annotated[ArticleName, Meta(min_length=1)]
Previous = Annotated[
    ArticleName, Meta(title="The article that the reader came from, such as a same-site referrer.")
]
Time = Annotated[
    datetime,
    Meta(examples=["2027-01-02T09:30:00+01:00"], extra_json_schema={"format": "date-time"}),
]
Moment = Annotated[datetime, Meta(tz=True)]


@contextmanager
def refusing(status: int, field: str | None = None) -> Iterator[None]:
    """Turns a `UserError` into a refusal."""
    try:
        yield
    except Refusal:
        raise
    except UserError as error:
        raise Refusal(status, str(error), field) from None


class Article(Struct, kw_only=True, forbid_unknown_fields=True):
    """The whole of an article: it replaces what was sent before."""

    title: Annotated[Line, Meta(min_length=1, description="Plain text.")]
    url: Link | None = None
    image: Link | None = None
    text: (
        Annotated[str, Meta(max_length=100_000, description="A teaser or the body, as plain text.")] | None
    ) = None
    kicker: Line | None = None
    author: Label | None = None
    language: Label | None = None
    categories: Annotated[list[Id], Meta(max_length=20)] | None = None
    keywords: Annotated[list[Id], Meta(max_length=100)] | None = None
    properties: Properties | None = None
    vector: (
        Annotated[
            list[Annotated[float, Meta(ge=-1e30, le=1e30)]],
            Meta(max_length=MAX_DIMENSIONS, description="Your own embedding of it, for `related`."),
        ]
        | None
    ) = None
    published_at: Time | None = None
    expires_at: Time | None = None
    withdrawn: bool = False


class ListedArticle(Article, kw_only=True):
    """An article with its id."""

    id: ArticleId


class Event(Struct, kw_only=True, forbid_unknown_fields=True, tag_field="type"):
    id: Annotated[Id, Meta(description="Your own. An event that is sent again counts once.")] | None = None
    reader: Label | None = None
    time: Annotated[Time, Meta(title="When it happened. A public key cannot set it.")] | None = None
    widget: Label | None = None
    region: Label | None = None
    device: Label | None = None
    os: Label | None = None
    referrer: Label | None = None
    user_agent: Annotated[Line, Meta(description="The reader's, by which crawlers are told.")] | None = None


class View(Event, kw_only=True, tag="view"):
    """A reader opened an article."""

    article: ArticleId
    previous: Previous | None = None


class Shown(Event, kw_only=True, tag="shown"):
    """A list of recommendations became visible."""

    articles: Annotated[list[ArticleId], Meta(max_length=MAX_LIMIT)] = []
    reply: Annotated[Id, Meta(description="The id that came with the list.")] | None = None
    source: ArticleId | None = None


class Click(Event, kw_only=True, tag="click"):
    """A reader clicked a recommended `article`, on the page of `source`."""

    article: ArticleId
    reply: Annotated[Id, Meta(description="The id that came with the list.")] | None = None
    source: ArticleId | None = None


class Read(Event, kw_only=True, tag="read"):
    """A reader spent time on an article. The reports of one reader add up."""

    article: ArticleId
    seconds: Annotated[float, Meta(ge=0, le=3600, description="Since the last such report.")]


class Conversion(Event, kw_only=True, tag="conversion"):
    """A reader did something that an experiment may have as its goal."""

    name: Annotated[str, Meta(min_length=1, max_length=MAX_CONVERSION_LENGTH, examples=["subscription"])]
    source: ArticleId | None = None


AnyEvent = View | Shown | Click | Read | Conversion
Articles = Annotated[list[ListedArticle], Meta(max_length=MAX_BATCH)]
Events = Annotated[list[AnyEvent], Meta(max_length=MAX_BATCH)]


ArticleNames = Annotated[
    list[str],
    Meta(max_length=MAX_BATCH, description="Ids or addresses. Repeat it, or put commas between them."),
]
Limit = Annotated[int, Meta(ge=1, le=MAX_LIMIT)]


class Selection(Struct, forbid_unknown_fields=True, gc=False):
    placement: Label = ""
    filter: FilterTexts = ()
    max_age: MaxAge = ""
    category: Annotated[Label, Meta(description="Only articles of this category.")] = ""
    exclude: ArticleNames = []
    candidates: ArticleNames | UnsetType = UNSET
    limit: Annotated[Limit, Meta(description="6, or as many as there are candidates.")] | UnsetType = UNSET


class RecommendationQuery(Selection):
    reader: Annotated[Label, Meta(description="What this reader has read is left out.")] = ""
    article: ArticleName = ""
    previous: Previous = ""
    cursor: Annotated[
        str,
        Meta(
            max_length=cursors.MAX_CURSOR_LENGTH,
            pattern=f"^{cursors.SYNTAX}$",
            description="The `next` of the page before.",
        ),
    ] = ""
    widget: Annotated[Label, Meta(description="Your name for the place on the page.")] = ""
    reports_shown: Annotated[
        bool, Meta(description="The reply is to count only once it is reported as shown, or is clicked.")
    ] = False
    region: Label = ""
    device: Label = ""
    os: Label = ""
    referrer: Label = ""
    user_agent: Annotated[Line, Meta(description="The reader's, by which crawlers are told.")] = ""


class RecommendationBody(RecommendationQuery):
    """What a GET takes, for lists of ids too long for an address."""


class Item(Struct, gc=False):
    id: str
    title: Annotated[str, Meta(description="Plain text: escape it.")]
    url: Annotated[str, Meta(description="Empty unless it is http, https or a path.")]
    image: str
    categories: tuple[str, ...]
    published_at: Moment

    @classmethod
    def of(cls, id: str, card: Card) -> "Item":
        url = card.url if card.url[:8].lower().startswith(_SAFE_LINKS) else ""
        image = card.image if card.image[:8].lower().startswith(_SAFE_LINKS) else ""
        return cls(
            id, card.title, url, image, card.categories, datetime.fromtimestamp(card.born // SECOND, UTC)
        )


class Recommendations(Struct, gc=False):
    id: Annotated[str, Meta(description="Send it as `reply` with events about this list.")]
    items: list[Item]
    next: Annotated[str, Meta(description="Send it as `cursor` for the next page. Null on the last.")] | None
    variant: Annotated[str, Meta(description="The reader's, if the placement has an experiment.")] | None
    external: Annotated[bool, Meta(description="Show your own list, and report it with this `id`.")]


class Receipt(Struct):
    accepted: int
    ignored: Annotated[
        int, Meta(description="Crawlers' events, and a public key's about a withdrawn article.")
    ]


class Problem(Struct, omit_defaults=True):
    error: str
    field: str | None = None


_VALIDATION_ERROR = re.compile(r"(.*?)(?: - at `\$\.?(.*)`)?", re.DOTALL)
_NAMED = re.compile(r"Object (?:missing required|contains unknown) field `(.*)`", re.DOTALL)


def body_reader(kind: Any) -> Callable[[bytes], Any]:
    return partial(_read_body, msgspec.json.Decoder(kind))


def query_reader(kind: type[Struct]) -> Callable[[str], Any]:
    repeatable = {name for name, hint in get_type_hints(kind).items() if _is_list(hint)}
    return partial(_read_query, kind, repeatable)


def _is_list(hint: Any) -> bool:
    return any(get_origin(each) in (list, tuple) for each in (hint, *get_args(hint)))


def _read_body(decoder: msgspec.json.Decoder[T], content: bytes) -> T:
    # msgspec checks a list's length only once it has built the whole of it.
    if len(content) > 2 * _MAX_STRINGS < content.count(b'"') - content.count(b'\\"'):
        raise Refusal(400, f"holds over {_MAX_STRINGS:,} strings: send fewer articles or keywords", "body")
    try:
        return _decode(decoder, content)
    except msgspec.ValidationError as error:
        raise _explained(error) from None
    except (msgspec.DecodeError, UnicodeDecodeError, RecursionError) as error:
        raise Refusal(400, f"the body is not valid JSON in UTF-8: {error}") from None


def _decode(decoder: msgspec.json.Decoder[T], content: bytes) -> T:
    """To JSON Schema 2.0 is an integer, and to msgspec it is not."""
    try:
        return decoder.decode(content)
    except msgspec.ValidationError as error:
        if "got `float`" not in str(error):
            raise
    return decoder.decode(msgspec.json.encode(msgspec.json.Decoder(float_hook=_number).decode(content)))


def _number(text: str) -> int | msgspec.Raw:
    number = float(text)
    return int(number) if number.is_integer() and abs(number) < 2**53 else msgspec.Raw(text)


def _read_query(kind: type[T], repeatable: set[str], query: str) -> T:
    """A parameter without a value is as good as absent, but a list without values is empty."""
    fields: dict[str, Any] = {}
    for name, value in parse_query_string(query.encode("latin-1"), "&"):
        if name in repeatable:
            fields.setdefault(name, []).extend([value] if value else [])
        elif name in fields:
            raise Refusal(400, "is given twice", name)
        elif value:
            fields[name] = value
    try:
        return msgspec.convert(fields, kind, strict=False)
    except msgspec.ValidationError as error:
        raise _explained(error) from None


def read_parameter(name: str, value: str, kind: Any) -> Any:
    """One from the path."""
    try:
        return msgspec.convert(value, kind)
    except msgspec.ValidationError as error:
        raise Refusal(400, f"{str(error)[:1].lower()}{str(error)[1:200]}", name) from None


def article_id(name: str, field: str) -> str:
    try:
        return links.article_id(name)
    except UserError as error:
        raise Refusal(400, str(error), field) from None


def to_time(moment: datetime, latest: int = MAX_TIME - 1) -> int:
    time = round(moment.replace(tzinfo=moment.tzinfo or UTC).timestamp() * SECOND)
    return max(_EARLIEST, min(time, latest))


def _explained(error: msgspec.ValidationError) -> Refusal:
    found = _VALIDATION_ERROR.fullmatch(str(error))
    assert found
    reason, field = found[1], found[2] or ""
    if named := _NAMED.fullmatch(reason):
        field = f"{field}.{named[1]}".removeprefix(".")
        reason = "is required" if reason.startswith("Object missing") else "is not a known field"
    return Refusal(400, reason[:1].lower() + reason[1:200], field[:200] or "body")
