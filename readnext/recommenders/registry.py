"""Finds recommenders by name, here or in other packages, and reads `NAME:key=value,key=value`."""

import re
import sys
from collections.abc import Mapping, Sequence
from functools import cache, lru_cache
from importlib import import_module
from importlib.metadata import EntryPoint, entry_points
from pathlib import Path
from typing import Any

import msgspec
from msgspec import NODEFAULT, structs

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
    "related": "related:Related",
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

_IMPORTED: dict[str, type[Recommender]] = {}
"""By `module:Class`."""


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
    if name in _IMPORTED:
        return _IMPORTED[name]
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


def free_text_in(spec: str) -> str | None:
    """A setting that may name a file or a model for the workers to load, which is for the operator to say."""
    asked = create(spec, prepare=False)
    for field in structs.fields(asked):
        usual = field.default if field.default_factory is NODEFAULT else field.default_factory()
        if field.type is str and getattr(asked, field.name) != usual:
            return field.name
    return None


def describe(name: str) -> str:
    return (find(name).__doc__ or "").strip().partition("\n")[0]


@lru_cache(maxsize=1024)
def create(spec: str, prepare: bool = True) -> Recommender:
    """The recommender that a spec such as `popular:window=1h` describes, ready to serve."""
    if spec == NEWEST:
        return Newest()
    name, settings = _parse(spec)
    if ":" in name and name not in _IMPORTED:
        raise UserError(f"cannot read {spec!r}: write NAME or NAME:key=value,key=value")
    recommender = configure(find(name), settings, name)
    if prepare:  # which may compile code or load a language model
        recommender.prepare()
    return recommender


def configure(kind: type[Recommender], settings: Mapping[str, Any], name: str) -> Recommender:
    """Checks the settings, which may be given as text."""
    settings = {key.replace("-", "_"): value for key, value in settings.items()}
    for key in settings.keys() - kind.__struct_fields__:
        raise unknown(f"{name} setting", key, kind.__struct_fields__)
    try:
        return msgspec.convert(settings, kind, strict=False, dec_hook=_read_setting)
    except msgspec.ValidationError as error:
        raise UserError(f"{_spell(name, settings)}: {error}") from None


def spec_of(recommender: Recommender) -> str:
    """Its name, or else its class's, with the settings that are not the defaults."""
    kind = type(recommender)
    target = f"{kind.__module__}:{kind.__qualname__}"
    known = [name for name, point in _entry_points().items() if point.value == target]
    known += [name for name, imported in _IMPORTED.items() if imported is kind]
    settings = {
        field.name: value
        for field in structs.fields(kind)
        if repr(value := getattr(recommender, field.name)) != repr(field.default)
    }
    return _spell(known[0] if known else kind.__name__, settings)


def import_class(spec: str) -> None:
    """Makes known the class of a spec that begins `module:Class` or `file.py:Class`.

    This runs the module. So it is for offline evaluation, and never for a spec that came over the network.
    """
    name = _parse(spec)[0]
    source, _, attribute = name.rpartition(":")
    if not source or source in _BUILT_IN:
        return
    file = Path(source).resolve() if source.endswith(".py") else None
    if file and not file.is_file():
        raise UserError(f"{source}: no such file")
    if (folder := str(file.parent if file else Path.cwd())) not in sys.path:
        sys.path.append(folder)  # last, so that no file there replaces a library
    try:
        module = import_module(file.stem if file else source)
    except Exception as error:
        raise UserError(f"{name} does not load: {type(error).__name__}: {error}") from None
    if file and Path(found := getattr(module, "__file__", None) or "a built-in module").resolve() != file:
        raise UserError(f"{source} has the same name as {found}, which is loaded in its place: rename it")
    kind = getattr(module, attribute, None)
    if not (isinstance(kind, type) and issubclass(kind, Recommender)):
        raise UserError(f"{module.__file__ or source} has no subclass of Recommender called {attribute!r}")
    _IMPORTED[name] = kind


def chain_for(spec: str, fallback: Sequence[str] | None = None) -> Chain:
    """The recommender, then its fallbacks, then the newest articles."""
    fallback = create(spec).fallback if fallback is None else fallback
    return [(link, create(link)) for link in dict.fromkeys((spec, *fallback, NEWEST))]


def with_models(chain: Chain) -> list[str]:
    """The names of those that a worker must run."""
    return [name for name, _ in chain if name != NEWEST]


def _parse(spec: str) -> tuple[str, dict[str, str]]:
    name, *pairs = (part.strip() for part in re.split(r"[:,](?= *[\w-]+ *=)", spec))
    return name, {key.strip(): value.strip() for key, _, value in (pair.partition("=") for pair in pairs)}


def _spell(name: str, settings: Mapping[str, Any]) -> str:
    pairs = (
        f"{key}={str(value).lower() if type(value) is bool else value}" for key, value in settings.items()
    )
    return f"{name}:{','.join(pairs)}" if settings else name


def _read_setting(kind: type, value: Any) -> Any:
    if isinstance(value, kind):
        return value
    if kind is Duration:
        return Duration.parse(value)
    raise NotImplementedError(f"a setting cannot be a {kind.__name__}")
