"""Makes one article of the many addresses under which a table of views has a page."""

import re
from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Mapping

import polars as pl

from readnext.feed import links
from readnext.feed.tables import cells
from readnext.feed.tables.cleaning import categories, filters

# These are different at every click, so they go before anything is kept for each distinct address.
_CLICK_IDS = (
    r"(?i)([?&])(?:utm_\w+|fbclid|gclid|gclsrc|dclid|gbraid|wbraid|gad_\w+|srsltid|msclkid|ttclid|twclid|yclid|igshid|"
    r"li_fat_id|mc_[ce]id|mkt_tok|_hsenc|_hsmi|_ga|_gl|usqp|amp|amp_js_v|amp_gsa)=[^&# ]*"
)
_SECRET = re.compile(r"[?&](?:\w*token|password|secret|reset_?key|auth|otp)=", re.IGNORECASE)
_NUMERIC_ID = re.compile(r"[^=]*=\d{1,9}")


def without_click_ids(addresses: pl.Series) -> pl.Series:
    return addresses.str.replace_all(_CLICK_IDS, "$1")


def join(views: pl.DataFrame, listed: Mapping[str, str], left_out: dict[str, int]) -> pl.DataFrame:
    """Gives each view its article's one id. `listed` has the ids of a table of articles, by their names."""
    names = _distinct(views["article"])
    tags = _Tags(views, names)
    known = {*names, *map(tags.strip, names)}

    def to_id(name: str) -> str | None:
        if name in listed:
            return listed[name]
        address = tags.strip(name)
        if address.endswith("/amp") and address[:-4] in known:
            address = address[:-4]
        if "/" in address or "?" in address:
            page = address.partition("?")[0]
            if found := listed.get(address) or listed.get(_path(address)) or listed.get(page):
                return found
        return None if _is_front_page(address) or _SECRET.search(address) else links.shorten(address)

    ids = {name: to_id(name) for name in names}
    if all(name == id for name, id in ids.items()) and {"url", "previous"}.isdisjoint(views.columns):
        return views
    views = views.with_columns(_mapped(views["article"], ids.get))
    views = filters.keep(
        views, views["article"].is_not_null(), "of the front page or a private link", left_out
    )
    by_address = {tags.strip(name): id for name, id in ids.items() if id} | dict(listed)
    if "url" in views.columns:
        views = views.with_columns(_mapped(views["url"], _first_spelling(tags)))
        pairs = views.select("url", "article").drop_nulls().unique(maintain_order=True).rows()
        by_address = {links.normalise(url): id for url, id in pairs} | by_address
    if "previous" in views.columns:
        previous = _mapped(views["previous"], _previous_finder(views["previous"], by_address, tags))
        views = views.with_columns(previous.set(previous == views["article"], None))
    return views


def names_of(id: str, url: str | None) -> list[str]:
    """What views may call a listed article."""
    addresses = [
        each for each in (id, url and cells.to_article(url)) if each and ("/" in each or "?" in each)
    ]
    return [id, *addresses, *map(_path, addresses)]


class _Tags:
    """The parameters that say how a reader came and not what they read.

    A tag is met on several pages that are also viewed without it, and has fewer lasting values than there are
    such pages. An id has a value for each article. A value lasts if it is a number, or if several readers
    bring it.
    """

    def __init__(self, views: pl.DataFrame, names: Collection[str]) -> None:
        viewed = {name: frozenset(_parameters(name)) for name in names}
        by_page: dict[str, set[frozenset[str]]] = defaultdict(set)
        for name, parameters in viewed.items():
            by_page[_page(name)].add(parameters)
        shared = _of_several_readers(views) if any(viewed.values()) else set()
        bases, lasting, pages = defaultdict(set), defaultdict(set), defaultdict(set)
        for name, parameters in viewed.items():
            page = _page(name)
            for parameter in parameters:
                tag = parameter.partition("=")[0]
                for rest in (frozenset[str](), parameters - {parameter}):
                    if rest in by_page[page] and (rest or not _is_front_page(page)):
                        bases[tag].add((page, rest))
                        break
                if _NUMERIC_ID.fullmatch(parameter):
                    pages[parameter].add(page)
                if name in shared or parameter in pages:
                    lasting[tag].add(parameter)
        self._names = {tag for tag, own in bases.items() if len(own) > max(len(lasting[tag]), 1)}
        # A site may use one name both ways: ?ref=twitter on any page, and ?ref=101 for an article.
        self._ids = {parameter for parameter, own in pages.items() if len(own) == 1}

    def strip(self, address: str) -> str:
        if not self._names or "?" not in address:
            return address
        kept = [p for p in _parameters(address) if p in self._ids or p.partition("=")[0] not in self._names]
        if not kept:
            return _page(address)
        start, mark, route = address.partition("#")
        return f"{start.partition('?')[0]}?{'&'.join(kept)}{mark}{route}"


def _parameters(address: str) -> list[str]:
    return [each for each in address.partition("#")[0].partition("?")[2].split("&") if each]


def _page(address: str) -> str:
    start, mark, route = address.partition("#")
    page, query, _ = start.partition("?")
    return (f"{page}/" if query and "/" not in page else page) + mark + route


def _host(address: str) -> str:
    return re.split("[/?#]", address, maxsplit=1)[0]


def _path(address: str) -> str:
    rest = address.removeprefix(_host(address))
    return rest if rest.startswith("/") else f"/{rest}"


def _is_front_page(address: str) -> bool:
    return address.endswith("/") and _path(address) == "/"


def _of_several_readers(views: pl.DataFrame) -> set[str]:
    reader = pl.col("reader").to_physical()
    is_shared = (reader.min() != reader.max()) | (reader.null_count() > 1)
    found = views.lazy().group_by("article").agg(is_shared.alias("shared")).filter("shared")
    return set(found.collect(engine="streaming")["article"].to_list())


def _first_spelling(tags: _Tags) -> Callable[[str], str]:
    """Or an article would change with each view that has `www.` or a final slash."""
    spellings: dict[str, str] = {}
    return lambda url: spellings.setdefault(links.normalise(link := tags.strip(url)), link)


def _previous_finder(
    previous: pl.Series, by_address: Mapping[str, str], tags: _Tags
) -> Callable[[str], str | None]:
    """A referrer counts if it is an article of this site."""
    # Where views are bare paths, the site's host is the one whose referrers are most often such paths.
    hosts = Counter(_host(name) for name in _distinct(previous) if _path(tags.strip(name)) in by_address)
    own_host = next((host for host, _ in hosts.most_common() if host), "")

    def find(name: str) -> str | None:
        address = tags.strip(name)
        if "/" not in address and "?" not in address:
            return by_address.get(name, name)
        is_own = _host(address) == own_host
        return by_address.get(address) or (by_address.get(_path(address)) if is_own else None)

    return find


def _distinct(column: pl.Series) -> list[str]:
    return categories.distinct(column).to_list()


def _mapped(column: pl.Series, change: Callable[[str], str | None]) -> pl.Series:
    return categories.mapped(column, lambda names: pl.Series(list(map(change, names)), dtype=pl.Categorical))
