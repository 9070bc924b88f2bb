"""RSS, Atom and JSON feeds, as articles."""

import calendar
from collections import Counter
from datetime import UTC, datetime
from hashlib import sha256
from html.parser import HTMLParser
from io import BytesIO
from typing import Any, NamedTuple
from urllib.parse import urljoin

import feedparser
import msgspec
from msgspec import Struct

from readnext.durations import HOUR, SECOND
from readnext.errors import UserError
from readnext.feed import links
from readnext.feed.messages import Article
from readnext.feed.orp import MAX_ID_LENGTH

MAX_ENTRIES = 1000
_MAX_TITLE = 1000
_MAX_TEXT = 5000
_MAX_CATEGORIES = 20
# feedparser takes these for UTC, which would put each new article under an embargo of hours.
_EASTERN_ZONES = {
    **dict.fromkeys(("BST", "CET", "MEZ", "WAT", "WEST"), 1),
    **dict.fromkeys(("CEST", "EET", "MESZ", "SAST"), 2),
    **dict.fromkeys(("EAT", "EEST", "MSK"), 3),
    "IST": 5.5,
    "HKT": 8,
    "SGT": 8,
    "JST": 9,
    "KST": 9,
    "AEST": 10,
    "AEDT": 11,
    "NZST": 12,
    "NZDT": 13,
}


class _Entry(NamedTuple):
    guid: str
    link: str
    proxy_link: str
    title: str
    text: str
    image: str
    published: int | None
    categories: list[str]
    author: str


class _Author(Struct):
    name: str | None = None


class _JsonItem(Struct):
    id: str | int = ""
    url: str | None = None
    title: str | None = None
    summary: str | None = None
    content_text: str | None = None
    content_html: str | None = None
    image: str | None = None
    date_published: str | None = None
    tags: list[str] | None = None
    authors: list[_Author] | None = None
    author: _Author | None = None


class _JsonFeed(Struct):
    items: list[_JsonItem]


def articles(publisher: str, url: str, content: bytes, content_type: str, by_guid: bool) -> list[Article]:
    """The entries that have a headline and a web link, without a stamp, in the feed's own order."""
    bare = content.removeprefix(b"\xef\xbb\xbf").lstrip()
    try:
        entries = _json_entries(bare) if bare.startswith(b"{") else _xml_entries(content, content_type)
    except UserError:
        raise
    except Exception as error:  # the lenient parsers raise all sorts, as for the entity &#xD800;
        raise UserError(f"it is damaged: {error!s:.200}") from None
    found: dict[str, Article] = {}
    # A feed that gives two entries one guid, or one headline and date, does not tell them apart by it.
    uses = Counter(key for entry in entries for key in _keys(url, entry))
    for entry in entries:
        link = _absolute(entry.link, url)
        if not (link and entry.title):
            continue
        guid = entry.guid if _is_name(entry.guid, link) else ""
        id = links.article_id(guid if by_guid and 0 < len(guid) <= MAX_ID_LENGTH else link)
        names = dict.fromkeys(filter(None, (name.strip()[:MAX_ID_LENGTH] for name in entry.categories)))
        keys = {key: fact for key, fact in _keys(url, entry).items() if uses[key] == 1}
        aliases = (guid if guid in keys.values() else "", _absolute(entry.proxy_link, url))
        article = Article(
            publisher,
            id=id,
            title=entry.title[:_MAX_TITLE],
            text=entry.text[:_MAX_TEXT],
            url=link,
            image=_absolute(entry.image, url),
            created_at=max(entry.published or 0, 0) or None,
            categories=tuple(names)[:_MAX_CATEGORIES],
            author=entry.author[:MAX_ID_LENGTH],
            source="rss",
            aliases=tuple(name for name in aliases if 0 < len(name) <= links.MAX_LENGTH),
            feed_keys=tuple(keys),
        )
        found.setdefault(id, article)
    return list(found.values())


def _is_name(guid: str, link: str) -> bool:
    """An address loses its anchor, which may be all that tells one guid from the next."""
    address = links.normalise(guid)
    loses_anchor = "#" in guid and "#" not in address
    return not loses_anchor or address in (page := links.normalise(link), page.partition("?")[0])


def _keys(feed: str, entry: _Entry) -> dict[str, str]:
    """Digests that stay when an entry's link changes, each with the guid that it is of, if it is."""
    facts = {entry.guid: entry.guid} if entry.guid else {}
    # A guid that is the link changes with it.
    if entry.published and entry.guid in ("", entry.link, entry.proxy_link):
        facts[f"{entry.published} {entry.title}"] = ""
    return {
        sha256(f"{feed} {fact}".encode(errors="replace")).hexdigest()[:20]: guid
        for fact, guid in facts.items()
    }


def _xml_entries(content: bytes, content_type: str) -> list[_Entry]:
    # As a file, or feedparser would take it for a path. Its sanitiser is not needed: only text is kept.
    headers = {"content-type": content_type} if content_type else {}
    feed = feedparser.parse(
        BytesIO(content), response_headers=headers, sanitize_html=False, resolve_relative_uris=False
    )
    if not feed.get("version"):
        raise UserError("it is not an RSS, Atom or JSON feed")
    if (
        feed.bozo
        and not feed.entries
        and not isinstance(feed.bozo_exception, feedparser.ThingsNobodyCaresAboutButMe)
    ):
        raise UserError(f"it is damaged: {feed.bozo_exception}")
    return list(map(_xml_entry, feed.entries[:MAX_ENTRIES]))


def _xml_entry(entry: Any) -> _Entry:
    media = [*entry.get("media_thumbnail", ()), *entry.get("media_content", ()), *entry.get("enclosures", ())]
    images = (each for each in media if each.get("type", each.get("medium", "image")).startswith("image"))
    image: Any = next(images, {})
    original = next((link for name, link in entry.items() if name.endswith("_origlink")), "")
    return _Entry(
        entry.get("id", ""),
        original or entry.get("link", ""),
        entry.get("link", "") if original else "",
        _text(entry.get("title_detail")),
        _text(entry.get("summary_detail") or next(iter(entry.get("content", ())), None)),
        image.get("url") or image.get("href", ""),
        _xml_time(entry),
        [tag.get("term") or "" for tag in entry.get("tags", ())],
        entry.get("author", ""),
    )


def _xml_time(entry: Any) -> int | None:
    field = "published" if entry.get("published_parsed") else "updated"
    if not (date := dict.get(entry, f"{field}_parsed")):
        return None
    zone = entry[field].rpartition(" ")[2]
    return calendar.timegm(date) * SECOND - round(_EASTERN_ZONES.get(zone, 0) * HOUR)


def _text(detail: Any) -> str:
    if not detail:
        return ""
    return _plain(detail.value) if "html" in detail.type else " ".join(detail.value.split())


def _json_entries(content: bytes) -> list[_Entry]:
    try:
        items = msgspec.json.decode(content, type=_JsonFeed).items
    except (msgspec.DecodeError, UnicodeDecodeError, RecursionError) as error:
        raise UserError(f"it is not a valid JSON feed: {error}") from None
    return [
        _Entry(
            str(item.id),
            item.url or "",
            "",
            " ".join((item.title or "").split()),
            item.summary or item.content_text or _plain(item.content_html or ""),
            item.image or "",
            _time(item.date_published),
            item.tags or [],
            (item.authors or [item.author or _Author()])[0].name or "",
        )
        for item in items[:MAX_ENTRIES]
    ]


def _time(text: str | None) -> int | None:
    try:
        when = datetime.fromisoformat(text or "")
    except ValueError:
        return None
    return round(when.replace(tzinfo=when.tzinfo or UTC).timestamp() * SECOND)


def _absolute(link: str, base: str) -> str:
    try:
        # The base loses its query, which may hold a secret and which a link such as "#top" would inherit.
        url = urljoin(base.partition("?")[0], link.strip()).replace(" ", "%20") if link.strip() else ""
    except ValueError:
        return ""
    return url if links.is_web(url) else ""


class _TextExtractor(HTMLParser):
    _BREAKS = frozenset(("p", "br", "div", "li", "td", "h1", "h2", "h3", "h4", "blockquote", "figcaption"))

    def __init__(self) -> None:
        super().__init__()
        self.parts: list[str] = []
        self._is_code = False

    def handle_starttag(self, tag: str, attrs: object) -> None:
        self.handle_endtag(tag)
        self._is_code = tag in ("script", "style")

    def handle_endtag(self, tag: str) -> None:
        self._is_code = False
        if tag in self._BREAKS:
            self.parts.append(" ")

    def handle_data(self, data: str) -> None:
        if not self._is_code:
            self.parts.append(data)


def _plain(markup: str) -> str:
    parser = _TextExtractor()
    parser.feed(markup[: 10 * _MAX_TEXT])
    parser.close()
    return " ".join("".join(parser.parts).split())
