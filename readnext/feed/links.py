"""Web addresses as the ids of articles."""

import re
from hashlib import sha256
from urllib.parse import quote, unquote

from readnext.errors import UserError
from readnext.feed.orp import MAX_ID_LENGTH

MAX_LENGTH = 2000

_WEB = re.compile(r"https?://(?:www\.)?([^/?#]+)([^?#]*)\??([^#]*)(#[!/].*)?", re.IGNORECASE)
_CAMPAIGN = re.compile(
    r"(?:(?:utm|at|ns|mc|wt|pk|mtm)_[^=]*|ref|src|source|cmp|ito|ocid|xtor|fbclid|gclid|rss)(?:=|$)",
    re.IGNORECASE,
)


def is_web(url: str) -> bool:
    return len(url) <= MAX_LENGTH and _WEB.match(url) is not None


def without_campaign(url: str) -> str:
    """The same page, without campaign tags or an anchor."""
    found = _WEB.match(url)
    return url[: found.end(2)] + _own_query(found[3]) + (found[4] or "") if found else url


def article_id(name: str) -> str:
    """An address becomes an id that a feed's link and the page itself agree on. Any other id stays."""
    if len(name) > MAX_ID_LENGTH and not is_web(name):
        raise UserError(f"an id has at most {MAX_ID_LENGTH} characters, and a web address {MAX_LENGTH}")
    if not (found := _WEB.match(name)):
        return name
    host, path, query, route = found.groups("")
    address = host.lower() + path.rstrip("/") + _own_query(query) + route
    id = quote(unquote(address, errors="surrogateescape"), "/:?=&#!,;@+", errors="surrogateescape")
    if len(id) <= MAX_ID_LENGTH:
        return id
    return f"{id[: MAX_ID_LENGTH - 17]}~{sha256(id.encode()).hexdigest()[:16]}"


def _own_query(query: str) -> str:
    kept = "&".join(pair for pair in query.split("&") if pair and not _CAMPAIGN.match(pair))
    return kept and f"?{kept}"
