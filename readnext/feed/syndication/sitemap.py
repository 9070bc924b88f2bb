"""Google News sitemaps."""

import re
from xml.etree.ElementTree import Element, fromstring

from readnext.errors import UserError
from readnext.feed.markup import unescape
from readnext.feed.syndication.entry import MAX_ENTRIES, Entry

_FIRST_TAG = re.compile(rb"<!--.*?-->|<(?:[\w.-]+:)?(\w+)", re.DOTALL)


def is_sitemap(content: bytes) -> bool:
    tags = filter(None, _FIRST_TAG.findall(content[:4096]))
    return next(tags, None) in (b"urlset", b"sitemapindex")


def entries(content: bytes) -> list[Entry]:
    root = fromstring(content)
    if root.tag.endswith("sitemapindex"):
        raise UserError("it is an index of sitemaps: name the news sitemap that it lists")
    pages = root.findall("{*}url")
    news = [page for page in pages if page.find("{*}news") is not None]
    if pages and not news:
        raise UserError("it is a sitemap without headlines: name a Google News sitemap or a feed")
    return list(map(_entry, news[:MAX_ENTRIES]))


def _entry(page: Element) -> Entry:
    def text(*path: str) -> str:
        return " ".join(page.findtext("/".join(f"{{*}}{tag}" for tag in path), "").split())

    return Entry(
        link=text("loc"),
        title=unescape(text("news", "title")),  # many are escaped twice
        images=[text("image", "loc")],
        dates=(text("news", "publication_date"), text("lastmod")),
        categories=text("news", "keywords").split(","),
        language=text("news", "publication", "language"),
    )
