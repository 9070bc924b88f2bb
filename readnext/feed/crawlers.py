"""Tells crawlers from readers by their user agents."""

import re
from functools import lru_cache

from crawleruseragents import CRAWLER_USER_AGENTS_DATA

# Apps, publishers' servers and their browser tests call themselves these, which says nothing of crawling.
_TOOLS = (
    *("HeadlessChrome", "curl", "okhttp", "axios", "node-fetch", "Go-http-client", "Apache-HttpClient"),
    *("HttpUrlConnection", "python-requests", "Python-urllib", "httpx", "aiohttp", "HTTPie/"),
)
_CRAWLERS = [
    pattern
    for pattern in (re.compile(crawler["pattern"]) for crawler in CRAWLER_USER_AGENTS_DATA)
    if not any(map(pattern.search, _TOOLS))
]


@lru_cache(maxsize=20_000)
def is_crawler(user_agent: str) -> bool:
    start = user_agent[:400]
    return any(pattern.search(start) for pattern in _CRAWLERS)


def is_automated(user_agent: str) -> bool:
    """For a web server's log, where a tool that fetches a page is no reader either."""
    return any(tool in user_agent for tool in _TOOLS) or is_crawler(user_agent)
