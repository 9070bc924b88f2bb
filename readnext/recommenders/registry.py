"""Finds recommenders by name, here or in other packages, and reads `NAME:key=value,key=value`."""

import re
from collections.abc import Sequence
from functools import cache, lru_cache
from importlib.metadata import EntryPoint, entry_points
from typing import Any

import msgspec

from readnext.catalogue.cards import NEWEST
from readnext.durations import Duration
from readnext.errors import UserError, unknown
from readnext.recommenders.base import Chain, Recommender
from readnext.recommenders.newest import Newest

DEFAULT = "adaptive"
ENTRY_POINTS = "readnext.recommenders"

# Named here and imported on demand, so that a process loads only the libraries it uses.
_BUILT_IN = {
    "ring": "counting.ring:Ring",
    "most-recent": "counting.most_recent:MostRecent",
    "popular": "counting.popular:Popular",
    "popular-geo": "counting.popular:PopularGeo",
    "popular-category": "counting.popular:PopularCategory",
    "popular-weekday": "counting.popular:PopularWeekday",
    "popular-hour": "counting.popular:PopularHour",
    "popular-fresh": "counting.popular:PopularFresh",
    "trending": "counting.trending:Trending",
    "read-next": "counting.read_next:ReadNext",
    "adaptive": "adaptive:Adaptive",
    "itemcf-tanimoto": "itemcf:ItemCFTanimoto",
    "itemcf-llr": "itemcf:ItemCFLogLikelihood",
    "content": "content:Content",
    "content-fresh": "content:ContentFresh",
    "content-new": "content:ContentNew",
    "content-keywords": "content:ContentKeywords",
    "content-entities": "entities:ContentEntities",
    "content-entities-en": "entities:ContentEntitiesEnglish",
    "content-entities-context": "entities:ContentEntitiesContext",
    "clicked": "counting.clicked:Clicked",
    "rank-sum": "rank_sum:RankSum",
    "lm-filter": "lm_filter:LanguageModelFilter",
    "cold-start": "cold_start:ColdStart",
    "rectree": "rectree:RecTree",
}


@cache
def _entry_points() -> dict[str, EntryPoint]:
    built_in = {
        name: EntryPoint(name, f"readnext.recommenders.algorithms.{target}", ENTRY_POINTS)
        for name, target in _BUILT_IN.items()
    }
    return built_in | {point.name: point for point in entry_points(group=ENTRY_POINTS)} | built_in


def names() -> list[str]:
    return list(_entry_points())


def find(name: str) -> type[Recommender]:
    if name not in _entry_points():
        raise unknown("recommender", name, names())
    point = _entry_points()[name]
    try:
        kind = point.load()
    except Exception as error:
        if name in _BUILT_IN:
            raise
        raise UserError(
            f"the plug-in {name} ({point.value}) does not load: {type(error).__name__}: {error}. "
            f"Mend or uninstall {point.dist.name if point.dist else 'its package'}"
        ) from None
    if not (isinstance(kind, type) and issubclass(kind, Recommender)):
        raise UserError(f"the plug-in {name} ({point.value}) must be a subclass of Recommender")
    return kind


def describe(name: str) -> str:
    return (find(name).__doc__ or "").strip().partition("\n")[0]


@lru_cache(maxsize=1024)
def create(spec: str, prepare: bool = True) -> Recommender:
    """The recommender that a spec such as `popular:window=1h` describes, ready to serve."""
    if spec == NEWEST:
        return Newest()
    name, *pairs = (part.strip() for part in re.split(r"[:,](?= *[\w-]+ *=)", spec))
    if ":" in name:
        raise UserError(f"cannot read {spec!r}: write NAME or NAME:key=value,key=value")
    kind = find(name)
    settings = {}
    for pair in pairs:
        key, _, value = pair.partition("=")
        if (key := key.strip().replace("-", "_")) not in kind.__struct_fields__:
            raise unknown(f"{name} setting", key, kind.__struct_fields__)
        settings[key] = value.strip()
    try:
        recommender = msgspec.convert(settings, kind, strict=False, dec_hook=_read_setting)
    except msgspec.ValidationError as error:
        raise UserError(f"{spec}: {error}") from None
    if prepare:  # which may compile code or load a language model
        recommender.prepare()
    return recommender


def chain_for(spec: str, fallback: Sequence[str] | None = None) -> Chain:
    """The recommender, then its fallbacks, then the newest articles."""
    fallback = create(spec).fallback if fallback is None else fallback
    return [(link, create(link)) for link in dict.fromkeys((spec, *fallback, NEWEST))]


def with_models(chain: Chain) -> list[str]:
    """The names of those that a worker must run."""
    return [name for name, _ in chain if name != NEWEST]


def _read_setting(kind: type, value: Any) -> Any:
    if kind is Duration:
        return Duration.parse(value)
    raise NotImplementedError(f"a setting cannot be a {kind.__name__}")
