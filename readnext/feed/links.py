"""Web addresses as the ids of articles."""

import re
from hashlib import sha256
from urllib.parse import quote, unquote

from readnext.errors import UserError
from readnext.feed.orp import MAX_ID_LENGTH

MAX_LENGTH = 2000

_PAGE = r"([^?#]*)\??([^#]*)(#[!/].*)?"
_WEB = re.compile(rf"https?://(?:www\.)?([^/?#]+){_PAGE}", re.IGNORECASE)
_PATH = re.compile(rf"(?=/)(){_PAGE}")
# Only tags that never tell one page from another. The catalogue sees through the rest by its articles.
_CAMPAIGN = re.compile(
    r"(?:(?:utm|at|ns|mc|wt|pk|mtm)_[^=]*|ito|ocid|xtor|fbclid|gclid)(?:=|$)", re.IGNORECASE
)
_FEED_TAG = re.compile(
    r"(?:ref|src|source|from|via|cmp|partner)=(?:rss|atom|feed)(?![a-z])|(?:rss|feed_?type)(?:=(?:1|true|rss))?$",
    re.IGNORECASE,
)


def is_web(url: str) -> bool:
    return len(url) <= MAX_LENGTH and _WEB.match(url) is not None


def without_campaign(url: str) -> str:
    """The same page, without campaign tags or an anchor."""
    found = _WEB.match(url)
    return url[: found.end(2)] + _own_query(found[3]) + (found[4] or "") if found else url


def for_readers(url: str) -> str:
    """The link without tags that would credit a campaign or the feed with the visit. The rest is as given."""
    address, _, anchor = url.partition("#")
    page, _, query = address.partition("?")
    for mark, pairs in (("?", query), ("#", anchor)):
        kept = "&".join(
            pair for pair in pairs.split("&") if not (_CAMPAIGN.match(pair) or _FEED_TAG.match(pair))
        )
        page += kept and mark + kept
    return page


def normalise(name: str) -> str:
    """A web address or a bare path, less what links to one page may differ in. Any other name stays."""
    if not (found := _WEB.match(name) or _PATH.match(name)):
        return name
    host, path, query, route = found.groups("")
    address = (host.lower() + path.rstrip("/") or "/") + _own_query(query) + route
    return quote(unquote(address, errors="surrogateescape"), "/:?=&#!,;@+", errors="surrogateescape")


def shorten(address: str) -> str:
    if len(address) <= MAX_ID_LENGTH:
        return address
    return f"{address[: MAX_ID_LENGTH - 17]}~{sha256(address.encode()).hexdigest()[:16]}"


def article_id(name: str) -> str:
    """A web address becomes an id that a feed's link and the page itself agree on. Any other id stays."""
    if is_web(name):
        return shorten(normalise(name))
    if len(name) > MAX_ID_LENGTH:
        raise UserError(f"an id has at most {MAX_ID_LENGTH} characters, and a web address {MAX_LENGTH}")
    return name


def _own_query(query: str) -> str:
    kept = "&".join(pair for pair in query.split("&") if pair and not _CAMPAIGN.match(pair))
    return kept and f"?{kept}"
