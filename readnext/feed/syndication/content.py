"""The text and the pictures in an entry's HTML."""

import re
from collections.abc import Mapping
from html.parser import HTMLParser

from readnext.feed.syndication.entry import MAX_TEXT

_BREAKS = frozenset(("p", "br", "div", "li", "td", "h1", "h2", "h3", "h4", "blockquote", "figcaption"))
_DECORATION = re.compile(r"gravatar\.com/|/avatars/|/avatar/[0-9a-f]*(?:[?.]|$)|/emoji/|feedburner\.com/~")
_RECORDING = re.compile(r"\.(?:mp[34]|m4[av]|m3u8|webm|mov|og[gv]|wav|pdf)(?:[?#]|$)", re.IGNORECASE)
_SOURCES = ("data-src", "data-lazy-src", "data-original", "src")
_ICON_SIDE = re.compile(r"[0-4]?\d(?:px)?")


class Html(HTMLParser):
    def __init__(self, markup: str) -> None:
        super().__init__()
        self.images: list[str] = []
        self._parts: list[str] = []
        self._captions: list[str] = []
        self._is_code = self._is_caption = False
        self.feed(markup[: 10 * MAX_TEXT])
        self.close()

    @property
    def text(self) -> str:
        return " ".join("".join(self._parts).split() or "".join(self._captions).split())

    def handle_starttag(self, tag: str, attrs: list[tuple[str, str | None]]) -> None:
        self.handle_endtag(tag)
        self._is_code = tag in ("script", "style")
        self._is_caption |= tag == "figcaption"
        if tag == "img":
            given = {name: value or "" for name, value in attrs}
            # A picture that loads lazily has a placeholder as its `src`.
            sources = [given.get(name, "") for name in _SOURCES]
            sources += given.get("srcset", "").replace(", ", " ").split()[:1]
            url = next((each for each in sources if each and not each.startswith("data:")), "")
            if is_picture(url, given):
                self.images.append(url)

    def handle_endtag(self, tag: str) -> None:
        self._is_code = False
        self._is_caption &= tag not in ("figcaption", "figure")
        if tag in _BREAKS:
            self._captions.append(" ")
            self._parts.append(" ")

    def handle_data(self, data: str) -> None:
        if not self._is_code:
            (self._captions if self._is_caption else self._parts).append(data)


def is_picture(url: str, attributes: Mapping[str, str]) -> bool:
    """Whether an image may show the story, and is no video, avatar, icon or tracking pixel."""
    return not (
        _DECORATION.search(url)
        or (_RECORDING.search(url) and not attributes.get("type"))
        or "avatar" in attributes.get("class", "").split()
        or any(_ICON_SIDE.fullmatch(attributes.get(side, "").lstrip("0")) for side in ("width", "height"))
    )
