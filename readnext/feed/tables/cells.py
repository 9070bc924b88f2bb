"""The values in a publisher's table: ids, text and labels, as exports and spreadsheets spell them."""

import re
import unicodedata
from typing import Any
from urllib.parse import unquote

import msgspec

from readnext.errors import UserError
from readnext.feed import links
from readnext.feed.markup import unescape
from readnext.feed.orp import MAX_ID_LENGTH

NO_READER = ("-", "false", "False", "anonymous", "Anonymous", "guest", "Guest", "unknown", "Unknown")
"""As web servers, Matomo and content management systems write it."""
HTTP_METHOD = re.compile(r"(GET|HEAD|POST|PUT|PATCH|DELETE|OPTIONS)\b")

LOG_TIME = re.compile(r"\[?(\d\d)/(\w{3})/(\d{4}):([\d:]{8}(?:\.\d+)?(?: [+-]\d{4})?)\]?")
_REQUEST_LINE = re.compile(r"[A-Z]+ (\S+)(?: HTTP/[\d.]+)?")
_WITHOUT_SCHEME = re.compile(r"[\w-]+(?:\.[\w-]+)*\.[a-z]{2,}/")
_DEFAULT_PORT = re.compile(r"^(https?://[\w.-]+):(?:80|443)(?=[/?]|$)")  # which a load balancer spells out
_ITEM = re.compile(r"""'([^']*)'|"([^"]*)"|([^\s,\[\]]+)""")
_MISSING = {"", "null", "none", "nan", "nat", "n/a", "#n/a", "<na>", "\\n", "undefined", "(not set)"}
_WHOLE = re.compile(r"(-?\d{1,15})\.0+")
ROUNDED = re.compile(r"\d(\.\d+e\+?|e\+)\d+|\d{16,}\.0+", re.IGNORECASE)
_DECIMAL_COMMA = re.compile(r"\d{4,},\d+|\d+,0")  # GA4's 1234.5678 or pandas' 7.0, saved by a spreadsheet
_TAG = re.compile(r"</?(?:a|b|br|div|em|h\d|i|img|li|p|span|strong|ul)(?:[ /][^<>]*)?>", re.IGNORECASE)
_INVISIBLE = re.compile("[\x00-\x08\x0e-\x1f\x7f\N{SOFT HYPHEN}]")


def is_missing(cell: str) -> bool:
    return cell.strip().lower() in _MISSING


def to_id(cell: str) -> str | None:
    if is_missing(cell):
        return None
    cell = unicodedata.normalize("NFC", cell.strip())
    if whole := _WHOLE.fullmatch(cell):  # a column of integers with a gap in it is saved as floats
        return whole[1]
    if ROUNDED.fullmatch(cell):
        raise UserError(f"the id {cell!r} was rounded as a number: export the column as text")
    if len(cell) > MAX_ID_LENGTH:
        raise UserError(f"the id {cell[:20]!r}... is longer than {MAX_ID_LENGTH} characters")
    return cell


def to_reader(cell: str) -> str | None:
    if _DECIMAL_COMMA.fullmatch(cell := cell.strip()):
        cell = cell.replace(",", ".")
    return None if cell in NO_READER else to_id(cell)


def is_path(cell: str) -> bool:
    return cell.lstrip().startswith("/") or bool(HTTP_METHOD.match(cell))


def is_address(cell: str) -> bool:
    return cell.startswith(("/", "http://", "https://")) or bool(_WITHOUT_SCHEME.match(cell))


def to_article(cell: str) -> str | None:
    """An address is reduced as the API reduces it, so that all links to a page are one article."""
    cell = cell.strip()
    if HTTP_METHOD.match(cell) and (request := _REQUEST_LINE.fullmatch(cell)):
        cell = request[1]
    if cell.startswith(("https%3A%2F%2F", "http%3A%2F%2F")):  # as a tracking pixel was sent it
        cell = unquote(cell)
    if _WITHOUT_SCHEME.match(cell):
        cell = f"https://{cell}"
    if cell.startswith("/") or cell[:8].lower().startswith(("http://", "https://")):
        address = links.normalise(_DEFAULT_PORT.sub(r"\1", cell[: links.MAX_LENGTH]))
        return address if "/" in address or "?" in address else f"{address}/"  # or it would pass for an id
    return None if cell == "-" else to_id(cell)


def to_event(cell: str) -> str:
    """`page_view`, `$pageview` and `Page View` are one event."""
    return (
        ""
        if is_missing(cell)
        else re.sub(r"\.0+$|[\W_]", "", unicodedata.normalize("NFKC", cell).strip().casefold())
    )


def to_items(cell: str) -> list[str]:
    """Of a list as JSON, Python or NumPy writes it. Any other cell is its only item."""
    if not (cell.startswith("[") and cell.endswith("]")):
        return [cell]
    try:
        return ["" if item is None else str(item) for item in msgspec.json.decode(cell)]
    except (msgspec.DecodeError, RecursionError):
        return [cell] if LOG_TIME.fullmatch(cell) else list(map("".join, _ITEM.findall(cell)))


def to_author(cell: str) -> str:
    return to_text(", ".join(to_items(cell)))


def to_context(cell: str) -> str | None:
    """A region, device or referrer: an id, but one that may as well be cut short."""
    return to_id(cell[:MAX_ID_LENGTH])


def to_link(cell: str) -> str:
    return "" if is_missing(cell) else cell.strip()


def to_page_link(cell: str) -> str:
    """Campaign tags tell how one reader came, and are not to be handed to the next."""
    return links.without_campaign(to_link(cell))


def to_text(cell: str) -> str:
    text = _INVISIBLE.sub("", unescape(_TAG.sub(" ", to_link(cell))))
    return unicodedata.normalize("NFC", " ".join(text.split()))


class Labels:
    """Reads categories and keywords. A label keeps its first spelling, whatever its case or width later."""

    def __init__(self) -> None:
        self._spellings: dict[str, str] = {}

    def to_names(self, cell: str | None) -> tuple[str, ...]:
        return tuple(self.to_weights(cell))

    def to_weights(self, cell: str | None) -> dict[str, float]:
        """From a JSON list, a JSON object of weights, or labels parted by commas, semicolons or bars."""
        if not cell:
            return {}
        labels: Any
        try:
            labels = msgspec.json.decode(cell, type=list[str | int] | dict[str, float])
        except msgspec.DecodeError:
            labels = [label.strip(" []{}'\"") for label in re.split(r"[,;|，；、]", unescape(cell))]
        weights = labels if isinstance(labels, dict) else dict.fromkeys(labels, 1.0)
        return {name: weight for label, weight in weights.items() if (name := self._spell(str(label)))}

    def _spell(self, label: str) -> str:
        label = whole[1] if (whole := _WHOLE.fullmatch(label)) else to_text(label)
        return self._spellings.setdefault(unicodedata.normalize("NFKC", label).casefold().rstrip("."), label)
