"""Who may do what. Trust never depends on the peer's address, which a proxy hides."""

import re
from base64 import b64encode
from collections.abc import Mapping
from functools import lru_cache
from hmac import compare_digest

from readnext.settings import Settings

_LOCAL_HOST = re.compile(r"(localhost|127(\.\d{1,3}){3}|\[::1\])(:\d+)?", re.IGNORECASE)
_FORWARDING = frozenset(("Forwarded", "Via", "X-Forwarded-For", "X-Forwarded-Host", "X-Real-Ip"))

ONLY_LOCAL = "only local requests are served until feed_secret is set"

Headers = Mapping[str, str]


@lru_cache(maxsize=16)
def _is_local_host(host: str) -> bool:
    return _LOCAL_HOST.fullmatch(host) is not None


def _is_addressed_locally(headers: Headers) -> bool:
    """Whether a request was addressed to this machine, through no proxy."""
    return _is_local_host(headers.get("Host", "")) and _FORWARDING.isdisjoint(headers)


def is_local(headers: Headers) -> bool:
    """Whether a request was addressed to this machine, and from no other site's page."""
    return _is_addressed_locally(headers) and (
        "Origin" not in headers or headers["Origin"].partition("://")[2] == headers["Host"]
    )


def may_feed(settings: Settings, headers: Headers, offered: str) -> bool:
    if settings.feed_secret is None:
        return is_local(headers)
    return compare_digest(offered.encode(), settings.feed_secret.encode())


def may_call(settings: Settings, headers: Headers) -> bool:
    """Whether a request may reach the API, whose keys decide the rest."""
    return settings.feed_secret is not None or _is_addressed_locally(headers)


def may_watch(settings: Settings, headers: Headers) -> bool:
    """Whether a request may see the dashboard, metrics and previews."""
    if settings.dashboard_login is None:
        return is_local(headers)
    expected = b"Basic " + b64encode(settings.dashboard_login.encode())
    return compare_digest(headers.get("Authorization", "").encode(), expected)
