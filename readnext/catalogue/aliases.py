"""Finds the article that a name stands for: a guid, a former link, or an address with tags of any kind."""

from collections import Counter
from collections.abc import Collection
from typing import NamedTuple

from readnext.feed import links

MAX_SHARING = 16  # a name or a path that more articles share says nothing, and would be slow to search
_MAX_PARAMETERS = 20
_TAG_ON = 3
"""A parameter with the same value for so many articles is a tag, such as a feed's own, and not an id."""


class _Address(NamedTuple):
    host: str
    """Empty for a bare path."""
    path: str
    parameters: frozenset[str]
    """Each as `name=value`."""

    @classmethod
    def parse(cls, name: str) -> "_Address":
        page, _, route = name.partition("#")
        place, _, query = page.partition("?")
        host, _, path = place.partition("/")
        host = host.removesuffix(":443").removesuffix(":80")  # which a site behind a proxy may spell out
        parameters = frozenset(query.split("&", _MAX_PARAMETERS)[:_MAX_PARAMETERS]) - {""}
        return cls(host, f"/{path}#{route}" if route else f"/{path}", parameters)

    @property
    def keys(self) -> list[str]:
        return [self.path, *(f"{self.path}?{parameter}" for parameter in self.parameters)]


def is_address(name: str) -> bool:
    """Of a normalised name."""
    return "/" in name or "?" in name


def path_of(name: str) -> str:
    """What all addresses of one page have in common. A name that is no address is its own."""
    return _Address.parse(links.normalise(name)).path if is_address(name) else name


def keys_of(name: str) -> list[str]:
    """A name has at least one of these in common with any alias that `Aliases` finds for it."""
    name = links.normalise(name)
    return [*map(links.shorten, (name, *(_Address.parse(name).keys if is_address(name) else ())))]


class Aliases:
    def __init__(self) -> None:
        self._articles: dict[str, tuple[str, ...]] = {}
        """By alias."""
        self._addresses: dict[str, tuple[str, ...]] = {}
        """By path, and by path with each parameter."""
        self._uses: Counter[str] = Counter()
        """How many articles have each parameter."""

    def add(self, article: str, aliases: Collection[str]) -> None:
        """All of the article's aliases at once, as for `remove`."""
        self._uses.update(_parameters(aliases))
        for alias in aliases:
            if alias not in self._articles and is_address(alias):
                for key in _Address.parse(alias).keys:
                    _insert(self._addresses, key, alias)
            for name in {alias, links.shorten(alias)}:
                _insert(self._articles, name, article)

    def remove(self, article: str, aliases: Collection[str]) -> None:
        for parameter in _parameters(aliases):
            self._uses[parameter] -= 1
            if self._uses[parameter] <= 0:
                del self._uses[parameter]
        for alias in aliases:
            if article not in self._articles.get(alias, ()):
                continue
            for name in {alias, links.shorten(alias)}:
                _delete(self._articles, name, article)
            if alias not in self._articles and is_address(alias):
                for key in _Address.parse(alias).keys:
                    _delete(self._addresses, key, alias)

    def exactly(self, alias: str) -> tuple[str, ...]:
        return self._articles.get(alias, ())

    def find(self, name: str) -> tuple[str, ...]:
        """Several only if the publisher has given one address to several articles."""
        if found := self._articles.get(name):
            return found
        if not (self._addresses and is_address(name)):
            return ()
        name = links.normalise(name)
        return self._articles.get(name) or self._closest(_Address.parse(name))

    def _closest(self, asked: _Address) -> tuple[str, ...]:
        """The article at this path whose parameters agree best, unless another's agree as well."""
        if asked.path not in self._addresses:
            return ()
        groups = (self._addresses.get(key, ()) for key in asked.keys)
        aliases = {alias for group in groups if len(group) < MAX_SHARING for alias in group}
        names = {parameter.partition("=")[0] for parameter in asked.parameters}
        ranked: dict[tuple[int, int], set[tuple[str, ...]]] = {}
        for alias in aliases:
            known = _Address.parse(alias)
            shared = len(known.parameters & asked.parameters)
            missing = [each for each in known.parameters - asked.parameters if self._uses[each] < _TAG_ON]
            is_elsewhere = asked.host and known.host and asked.host != known.host
            if is_elsewhere or any(each.partition("=")[0] in names for each in missing):
                continue
            if shared or known.path != "/":  # the front page is not the article at /?p=1
                ranked.setdefault((shared, -len(missing)), set()).add(self._articles[alias])
        best = ranked[max(ranked)] if ranked else set()
        return best.pop() if len(best) == 1 else ()


def _parameters(aliases: Collection[str]) -> set[str]:
    return {each for alias in aliases if "?" in alias for each in _Address.parse(alias).parameters}


def _insert(index: dict[str, tuple[str, ...]], key: str, value: str) -> None:
    held = index.get(key, ())
    if value not in held and len(held) < MAX_SHARING:
        index[key] = (*held, value)


def _delete(index: dict[str, tuple[str, ...]], key: str, value: str) -> None:
    if rest := tuple(each for each in index.get(key, ()) if each != value):
        index[key] = rest
    else:
        index.pop(key, None)
