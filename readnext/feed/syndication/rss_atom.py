"""RSS and Atom, which feedparser reads."""

import re
from collections import deque
from io import BytesIO
from typing import Any

import feedparser

from readnext.errors import UserError
from readnext.feed.syndication.content import Html, is_picture
from readnext.feed.syndication.entry import MAX_ENTRIES, Entry

_MEDIA_PREFIX = re.compile(
    rb"""xmlns:([\w.-]{1,50})\s*=\s*["']http://search\.yahoo\.com/mrss""", re.IGNORECASE
)
_CAPTION_TAG = re.compile(rb"<(/?)([\w.-]{1,50}):(title|description)(?:\s[^<>]*?)?(/?)>")
_IMAGE = re.compile(rb"<image>(.{0,2000}?)</image>", re.DOTALL)
_URL = re.compile(rb"<url>(.*?)</url>", re.DOTALL)
_MAILBOX = re.compile(r"^[^\s@]+@\S+ \((.+)\)$")
_ENTRY_TAG = re.compile(rb"<(/?)(?:item|entry)[\s>]")
_IMAGE_FILE = re.compile(r"\.(?:jpe?g|png|webp|avif|gif)(?:[?#]|$)", re.IGNORECASE)


def entries(content: bytes, content_type: str, language: str) -> list[Entry]:
    feed = _parse(content, content_type)
    if feed.bozo and (whole := _whole_entries(content)) != content:
        feed = _parse(whole, content_type)
    if not feed.get("version"):
        raise UserError("it is not an RSS, Atom or JSON feed, nor a news sitemap")
    if (
        feed.bozo
        and not feed.entries
        and not isinstance(feed.bozo_exception, feedparser.ThingsNobodyCaresAboutButMe)
    ):
        raise UserError(f"it is damaged: {feed.bozo_exception}")
    return [_entry(entry, feed.feed.get("language") or language) for entry in feed.entries[:MAX_ENTRIES]]


def _parse(content: bytes, content_type: str) -> Any:
    # As a file, or feedparser would take it for a path. Its sanitiser is not needed: only text is kept.
    headers = {"content-type": content_type} if content_type else {}
    file = BytesIO(_with_captions_renamed(content))
    return feedparser.parse(file, response_headers=headers, sanitize_html=False, resolve_relative_uris=False)


def _whole_entries(content: bytes) -> bytes:
    """An entry that breaks off may lack its date or half its link."""
    last = deque(_ENTRY_TAG.finditer(content), 1)
    return content[: last[0].start()] if last and not last[0][1] else content


def _with_captions_renamed(content: bytes) -> bytes:
    """feedparser takes a picture's title and description for the entry's, but keeps unknown tags apart."""

    def picture(image: re.Match[bytes]) -> bytes:
        url, has_tags = _URL.search(image[1]), re.search(rb"<\w", image[1])
        return b"<picture_url>%b</picture_url>" % (url[1] if url else b"" if has_tags else image[1])

    content = _IMAGE.sub(picture, content)
    media = {b"media", *_MEDIA_PREFIX.findall(content)}
    return _CAPTION_TAG.sub(
        lambda tag: tag.expand(rb"<\1caption_\3\4>") if tag[2] in media else tag[0], content
    )


def _entry(entry: Any, language: str) -> Entry:
    language = entry.get("title_detail", {}).get("language") or language
    link = _link(entry, language)
    original = next((link for name, link in entry.items() if name.endswith("_origlink")), "")
    bodies = [_read(detail) for detail in (entry.get("summary_detail"), *entry.get("content", ()))]
    return Entry(
        guid=entry.get("id", ""),
        link=original or link,
        proxy_link=link if original else "",
        title=_read(entry.get("title_detail"))[0] or Html(entry.get("caption_title", "")).text,
        text=next((text for text, _ in bodies if text), "")
        or Html(entry.get("caption_description", "")).text,
        images=[*_attached_images(entry), *(image for _, images in bodies for image in images)],
        dates=(entry.get("published", ""), dict.get(entry, "updated", "")),
        categories=[tag.get("term") or "" for tag in entry.get("tags", ())],
        author=_author(entry),
        language=language,
    )


def _author(entry: Any) -> str:
    """RSS has `ann@news.example (Ann Lee)`, and only the name is for readers."""
    return _MAILBOX.sub(r"\1", entry.get("author", ""))


def _link(entry: Any, language: str) -> str:
    """Of a page's translations, the one in the headline's language. feedparser would take the last."""

    def distance(link: Any) -> int:
        own, wanted = link.get("hreflang", "").lower(), language.lower()
        return [own == wanted, own.partition("-")[0] == wanted.partition("-")[0], not own, True].index(True)

    pages = [
        link
        for link in entry.get("links", ())
        if link.get("rel") == "alternate" and "html" in link.get("type", "") and link.get("href")
    ]
    # feedparser takes any guid for a link, as RSS says, though many are mere numbers.
    if not pages and entry.get("link") == entry.get("id") and "/" not in entry.get("id", ""):
        return ""
    is_translated = any("hreflang" in link for link in pages)
    return str(min(pages, key=distance)["href"] if is_translated else entry.get("link", ""))


def _attached_images(entry: Any) -> list[str]:
    media = [*entry.get("media_thumbnail", ()), *entry.get("media_content", ()), *entry.get("enclosures", ())]
    media += [{"url": entry["picture_url"]}] if entry.get("picture_url") else []
    found = ((each.get("url") or each.get("href", ""), each) for each in media)
    return [url for url, each in found if _is_image(url, each) and is_picture(url, each)]


def _is_image(url: str, attributes: Any) -> bool:
    kind: str = attributes.get("type", attributes.get("medium", "image"))
    return kind.startswith("image") or (
        kind in ("", "application/octet-stream") and bool(_IMAGE_FILE.search(url))
    )


def _read(detail: Any) -> tuple[str, list[str]]:
    """An element's text and pictures."""
    if detail and "html" in detail.type:
        html = Html(detail.value)
        return html.text, html.images
    return " ".join(detail.value.split()) if detail else "", []
