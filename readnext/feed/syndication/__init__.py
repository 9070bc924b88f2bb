"""RSS, Atom and JSON feeds and Google News sitemaps, as articles."""

import gzip
from collections import Counter
from hashlib import sha256
from urllib.parse import urljoin, urlsplit
from zoneinfo import ZoneInfo

from msgspec import Struct

from readnext.errors import UserError
from readnext.feed import links
from readnext.feed.messages import Article
from readnext.feed.orp import MAX_ID_LENGTH
from readnext.feed.syndication import json_feed, rss_atom, sitemap
from readnext.feed.syndication.dates import DateReader
from readnext.feed.syndication.entry import MAX_TEXT, Entry

_MAX_TITLE = 1000
_MAX_CATEGORIES = 20


class Origin(Struct):
    """Whose feed it is, and how the settings say to read it."""

    publisher: str
    url: str
    by_guid: bool = False
    timezone: str = "UTC"
    language: str = ""
    served_from: str = ""
    """The address that redirects led to, from which relative links count."""


class Contents(Struct):
    articles: list[Article]
    """Without a stamp, in the feed's own order."""
    left_out: str = ""
    """Which entries could not be read, for the publisher to mend."""


def read(origin: Origin, content: bytes, content_type: str = "") -> Contents:
    """An entry needs a headline and a web link. If it has a date, that must be readable."""
    dates, unreadable = DateReader(ZoneInfo(origin.timezone)), []
    dated: list[tuple[Entry, int | None]] = []
    for entry in _entries(content, content_type, origin.language):
        written = [date for date in entry.dates if date]
        times = (dates.read(date, entry.language or origin.language) for date in written)
        if (time := next(filter(None, times), None)) or not written:
            dated.append((entry, time))
        else:  # without its date it would pass for new, though it may be years old or under embargo
            unreadable.append(written[0])
    found = Contents(_articles(origin, dated))
    if unreadable:
        found.left_out = (
            f"entries left out for an unreadable date: {len(unreadable)}, as {unreadable[0][:60]!r}"
        )
    elif dated and not found.articles:
        found.left_out = f"entries left out for want of a headline or a web link: all {len(dated)}"
    return found


def _entries(content: bytes, content_type: str, language: str) -> list[Entry]:
    try:
        if content.startswith(b"\x1f\x8b"):  # as sitemaps are often stored
            content, content_type = gzip.decompress(content), ""
        bare = content.removeprefix(b"\xef\xbb\xbf").lstrip()
        if bare.startswith(b"{"):
            return json_feed.entries(bare)
        if sitemap.is_sitemap(bare):
            return sitemap.entries(bare)
        return rss_atom.entries(content, content_type, language)
    except UserError:
        raise
    except Exception as error:  # the lenient parsers raise all sorts, as for the entity &#xD800;
        raise UserError(f"it is damaged: {error!s:.200}") from None


def _articles(origin: Origin, dated: list[tuple[Entry, int | None]]) -> list[Article]:
    found: dict[str, Article] = {}
    base = origin.served_from or origin.url
    # A feed that gives two entries one guid, or one headline and date, does not tell them apart by it.
    uses = Counter(key for entry, published in dated for key in _keys(origin.url, entry, published))
    for entry, published in dated:
        link = _absolute(entry.link, base)
        if not (link and entry.title):
            continue
        guid = entry.guid if _is_name(entry.guid, link) else ""
        id = links.article_id(guid if origin.by_guid and 0 < len(guid) <= MAX_ID_LENGTH else link)
        names = dict.fromkeys(filter(None, (name.strip()[:MAX_ID_LENGTH] for name in entry.categories)))
        keys = {key: fact for key, fact in _keys(origin.url, entry, published).items() if uses[key] == 1}
        aliases = (guid if guid in keys.values() else "", _absolute(entry.proxy_link, base))
        article = Article(
            origin.publisher,
            id=id,
            title=entry.title[:_MAX_TITLE],
            text=entry.text[:MAX_TEXT],
            url=link,
            image=next(filter(None, (_absolute(image, base) for image in entry.images)), ""),
            created_at=published,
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


def _keys(feed: str, entry: Entry, published: int | None) -> dict[str, str]:
    """Digests that stay when an entry's link changes, each with the guid that it is of, if it is."""
    facts = {entry.guid: entry.guid} if entry.guid else {}
    # A guid that is the link changes with it.
    if published and entry.guid in ("", entry.link, entry.proxy_link):
        facts[f"{published} {entry.title}"] = ""
    return {
        sha256(f"{feed} {fact}".encode(errors="replace")).hexdigest()[:20]: guid
        for fact, guid in facts.items()
    }


def _absolute(link: str, base: str) -> str:
    try:
        if link.strip().startswith(("www.", f"{urlsplit(base).netloc}/")):  # an address without its scheme
            link = f"//{link.strip()}"
        # The base loses its query, which may hold a secret and which a link such as "#top" would inherit.
        url = urljoin(base.partition("?")[0], link.strip()).replace(" ", "%20") if link.strip() else ""
    except ValueError:
        return ""
    return url if links.is_web(url) else ""
