"""The 2014 system's ensemble: equation 1 of its paper."""

import logging
import re
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from functools import lru_cache
from typing import Annotated, Any, Self

from msgspec import Meta, Struct, structs

from readnext import packing
from readnext.catalogue.history import MAX_READERS
from readnext.errors import UserError
from readnext.recommenders import registry
from readnext.recommenders.base import Batch, Changes, Lists, Model, NoteFor, Query, Recommender
from readnext.recommenders.text.neighbours import Neighbours

_PAPERS_MEMBERS = (
    "popular",
    "popular-geo",
    "popular-category",
    "popular-weekday",
    "popular-hour",
    "popular-fresh",
    "content",
    "content-fresh",
    "content-new",
    "content-keywords",
    "content-entities",
    "content-entities-en",
    "content-entities-context",
)
_MEMBER = re.compile(r" *([^+,()]+?) *(?:\(([^()]+)\))? *(?:[+,]|$)")

log = logging.getLogger(__name__)


class RankSum(Recommender, frozen=True):
    """The articles with the lowest sum of ranks in the popularity and content recommenders' lists."""

    members: str = ""
    """Such as `content+popular-fresh(window=1h;fresh_for=6h)`. By default, the paper's that are installed."""
    n: Annotated[int, Meta(ge=1, le=1000)] = 100

    def prepare(self) -> None:
        _members(self)

    def model(self) -> Model:
        return RankSumModel(self)

    def recommend(self, query: Query, lists: Lists) -> Iterable[str]:
        # Every article starts at n + 1 for each member, so it is enough to add up what its ranks save.
        saved: dict[str, int] = {}
        notes = query.note or {}
        for name, member in _members(self).items():
            asked = structs.replace(query, note=notes.get(name))
            offered = member.recommend(asked, _MemberLists(lists, f"{name}\n"))
            seen, saving = {query.request.article, *query.history}, self.n
            for article in offered:
                if article not in seen:
                    seen.add(article)
                    saved[article] = saved.get(article, 0) + saving
                    if not (saving := saving - 1):
                        break
        return sorted(saved, key=saved.__getitem__, reverse=True)

    @property
    def memory(self) -> int:
        return max(member.memory for member in _members(self).values())

    @property
    def version(self) -> int:
        return 1 + sum(member.version - 1 for member in _members(self).values())


@lru_cache(maxsize=64)
def _members(ensemble: RankSum) -> dict[str, Recommender]:
    members = {}
    if not ensemble.members:
        for name in _PAPERS_MEMBERS:
            with suppress(UserError):
                members[name] = registry.create(name)
    elif _MEMBER.sub("", ensemble.members):
        raise UserError(f"cannot read members={ensemble.members}: write NAME+NAME(key=value;key=value)")
    for name, settings in _MEMBER.findall(ensemble.members):
        spec = f"{name}:{settings.replace(';', ',')}" if settings else name
        members[spec] = registry.create(spec)
    return {
        spec: structs.replace(member, neighbours=ensemble.n) if isinstance(member, Neighbours) else member
        for spec, member in members.items()
    }


class _MemberLists(Mapping[str, Any]):
    """One member's lists, among those of all."""

    def __init__(self, lists: Lists, prefix: str) -> None:
        self._lists, self._prefix = lists, prefix

    def get(self, key: str, default: Any = None) -> Any:
        return self._lists.get(self._prefix + key, default)

    def __getitem__(self, key: str) -> Any:
        return self._lists[self._prefix + key]

    def __iter__(self) -> Iterator[str]:
        return (key.removeprefix(self._prefix) for key in self._lists if key.startswith(self._prefix))

    def __len__(self) -> int:
        return sum(1 for _ in self)


class _MemberSnapshots(Struct):
    models: dict[str, bytes]
    notes: dict[str, dict[str, Any]]


class RankSumModel(Model):
    ensemble: RankSum
    models: dict[str, Model] = {}
    notes: dict[str, dict[str, Any]] = {}
    """A reader has one note for the whole ensemble, which holds each member's."""
    unavailable: set[str] = set()

    def __post_init__(self) -> None:
        self.models = {name: member.model() for name, member in _members(self.ensemble).items()}

    def learn(self, batch: Batch) -> Changes:
        changes: dict[Any, Any] = {}
        for name, model in self.models.items():
            try:
                learnt = model.learn(self._with_own_indices(batch, name))
            except UserError as error:  # such as a language model that cannot be downloaded
                if self.ensemble.members:
                    raise
                if name not in self.unavailable:
                    self.unavailable.add(name)
                    log.warning("rank-sum goes on without %s: %s", name, error)
                continue
            for key, value in learnt.items():
                if isinstance(key, NoteFor):
                    changes[key] = self._note(key.reader, name, value)
                else:
                    changes[f"{name}\n{key}"] = value
        return changes

    @property
    def is_behind(self) -> bool:
        return any(model.is_behind for name, model in self.models.items() if name not in self.unavailable)

    def dump(self) -> bytes:
        models = {name: model.dump() for name, model in self.models.items()}
        return packing.pack(_MemberSnapshots(models, self.notes))

    def load(self, state: bytes) -> Self:
        snapshot = packing.unpack(state, _MemberSnapshots)
        for name in self.models.keys() & snapshot.models.keys():  # an extra may have come or gone
            self.models[name] = self.models[name].load(snapshot.models[name])
        self.notes = snapshot.notes
        return self

    def _with_own_indices(self, batch: Batch, member: str) -> Batch:
        """The same recommender may also be running alone, at another place in the stream."""
        if (open_index := batch.publisher.open_index) is None:
            return batch
        publisher = structs.replace(
            batch.publisher, open_index=lambda name: open_index(f"{self.ensemble!r} {member} {name}")
        )
        return structs.replace(batch, publisher=publisher)

    def _note(self, reader: str, member: str, value: Any) -> dict[str, Any]:
        note = self.notes[reader] = self.notes.pop(reader, {}) | {member: value}
        if len(self.notes) > MAX_READERS:
            self.notes = dict(list(self.notes.items())[MAX_READERS // 50 :])
        return note
