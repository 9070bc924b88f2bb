"""Fetches a feed, and follows its redirects as long as they stay on the site that the settings name."""

import asyncio
import string
from base64 import b64encode
from contextlib import suppress
from datetime import UTC, datetime
from email.utils import parsedate_to_datetime
from functools import cache
from importlib.metadata import version
from urllib.parse import SplitResult, quote, unquote_to_bytes, urljoin, urlsplit

from publicsuffixlist import PublicSuffixList
from tornado.httpclient import HTTPResponse
from tornado.simple_httpclient import HTTPStreamClosedError, SimpleAsyncHTTPClient

from readnext.durations import DAY, SECOND
from readnext.errors import UserError

MAX_BYTES = 8 * 1024 * 1024

_MAX_REDIRECTS = 5
_REDIRECTS = 301, 302, 303, 307, 308
_PORTS = {"http": 80, "https": 443}
_HEADERS = {
    "User-Agent": f"readnext/{version('readnext')} (feed reader)",
    "Accept": "application/atom+xml, application/rss+xml, application/feed+json, */*;q=0.5",
}
_suffixes = cache(PublicSuffixList)


async def fetch(url: str, headers: dict[str, str], timeout: float) -> HTTPResponse:
    """The first answer that is no redirect. `timeout` is for them all."""
    named = urlsplit(url)
    at = _without_login(named)
    clock = asyncio.get_running_loop().time
    deadline = clock() + timeout
    client = SimpleAsyncHTTPClient(force_instance=True, max_body_size=MAX_BYTES)
    try:
        for _ in range(_MAX_REDIRECTS + 1):
            response = await client.fetch(
                at.geturl(),
                headers=_HEADERS | headers | (_login(named) if at.hostname == named.hostname else {}),
                request_timeout=max(deadline - clock(), 0.001),
                follow_redirects=False,
                raise_error=False,
            )
            if response.code not in _REDIRECTS or not (place := response.headers.get("Location")):
                return response
            place = quote(place, string.punctuation, "latin-1")
            former, at = at, _without_login(urlsplit(urljoin(at.geturl(), place)))
            if not is_same_site(former, at):
                shown = at.geturl().partition("?")[0][:200]
                raise UserError(f"it has moved to another site: name {shown!r} in the settings")
    except HTTPStreamClosedError:
        raise UserError(f"it was cut short, or is over {MAX_BYTES >> 20} MiB") from None
    finally:
        client.close()
    raise UserError(f"it redirects more than {_MAX_REDIRECTS} times")


def is_same_site(old: SplitResult, new: SplitResult) -> bool:
    """The same registered domain and port, or a step from HTTP up to HTTPS."""
    before, after = ((url.scheme, url.port or _PORTS.get(url.scheme)) for url in (old, new))
    is_upgrade = (before, after) == (("http", 80), ("https", 443))
    return (before == after or is_upgrade) and _site(old.hostname or "") == _site(new.hostname or "")


def retry_after(response: HTTPResponse) -> int:
    """How long the server asks to be left alone, up to a day."""
    if (wait := response.headers.get("Retry-After", "")).isdecimal():
        return min(int(wait[:9]) * SECOND, DAY)
    if not (until := _http_date(wait)):
        return 0
    now = _http_date(response.headers.get("Date", "")) or datetime.now(UTC)  # its clock may differ from ours
    return min(max(round((until - now).total_seconds() * SECOND), 0), DAY)


def _http_date(text: str) -> datetime | None:
    with suppress(ValueError, OverflowError):
        when = parsedate_to_datetime(text)
        return when.replace(tzinfo=when.tzinfo or UTC)
    return None


def _site(host: str) -> str:
    is_address = ":" in host or host.rstrip(".").rpartition(".")[2][:1].isdigit()
    return host if is_address else _suffixes().privatesuffix(host) or host


def _without_login(url: SplitResult) -> SplitResult:
    return url._replace(netloc=url.netloc.rpartition("@")[2])


def _login(url: SplitResult) -> dict[str, str]:
    """Tornado would send it without undoing the percent-encoding."""
    if url.username is None:
        return {}
    login = unquote_to_bytes(f"{url.username}:{url.password or ''}")
    return {"Authorization": f"Basic {b64encode(login).decode()}"}
