"""Groups near-duplicate articles into stories.

The groups follow from the active articles alone, in whatever order they came, so a rebuild finds the same.
"""

from bisect import bisect_left, insort
from collections.abc import Iterable, Iterator, Mapping
from typing import NamedTuple

from readnext.catalogue.entry import Entry
from readnext.catalogue.fingerprints import Fingerprint, are_near_duplicates
from readnext.durations import HOUR

WINDOW = 12 * HOUR
"""How far apart two versions may be published. Under a day, so that a daily column is a story a day."""

_COMPARED = 12
"""Of the earlier articles that share a key, this many of the first and of the last are compared."""


class _Version(NamedTuple):
    born: int
    id: str
    fingerprint: Fingerprint


class Stories:
    def __init__(self, entries: Mapping[str, Entry]) -> None:
        self._versions: dict[str, _Version] = {}
        self._by_key: dict[int, list[_Version]] = {}
        """Oldest first."""
        self._repeats: dict[str, str] = {}
        """For each article that repeats another within the window, the earliest such."""
        self._repeated_by: dict[str, set[str]] = {}
        self.originals: dict[str, str] = {}
        """For each of those, its story's first version. A story may run for far longer than the window."""
        self.update(entries, entries)

    def update(self, ids: Iterable[str], entries: Mapping[str, Entry]) -> list[str]:
        """Takes in articles that may have changed or left. Returns those whose original changed."""
        moved: dict[int, list[_Version]] = {}
        for id in ids:
            entry = entries.get(id)
            new = _Version(entry.born, id, entry.fingerprint) if entry and entry.fingerprint else None
            if new == self._versions.get(id):
                continue
            if old := self._versions.pop(id, None):
                for key in old.fingerprint.index_keys():
                    del self._by_key[key][bisect_left(self._by_key[key], old)]
                    moved.setdefault(key, []).append(old)
            if new:
                self._versions[id] = new
                for key in new.fingerprint.index_keys():
                    insort(self._by_key.setdefault(key, []), new)
                    moved.setdefault(key, []).append(new)
            else:
                self._link(id, None)
                self.originals.pop(id, None)
        affected = sorted(self._affected(moved))
        for version in affected:
            self._link(version.id, self._earliest_repeated(version))
        return [id for version in affected for id in self._regroup(version.id)]

    def _affected(self, moved: Mapping[int, list[_Version]]) -> set[_Version]:
        """Those that came, and those that may follow one that came or went."""
        affected: set[_Version] = set()
        for key, versions in moved.items():
            sharing, end = self._by_key[key], 0
            for version in sorted(versions):
                start, end = bisect_left(sharing, version, end), _since(sharing, version.born + WINDOW + 1)
                affected.update(sharing[start:end])
            if not sharing:
                del self._by_key[key]
        return affected

    def _earliest_repeated(self, version: _Version) -> str | None:
        candidates: set[_Version] = set()
        for key in version.fingerprint.index_keys():
            sharing = self._by_key[key]
            start, end = _since(sharing, version.born - WINDOW), bisect_left(sharing, version)
            candidates.update(sharing[start : min(start + _COMPARED, end)])
            candidates.update(sharing[max(end - _COMPARED, start) : end])
        for earlier in sorted(candidates):
            if are_near_duplicates(earlier.fingerprint, version.fingerprint):
                return earlier.id
        return None

    def _link(self, id: str, earlier: str | None) -> None:
        if before := self._repeats.pop(id, None):
            self._repeated_by[before].remove(id)
            if not self._repeated_by[before]:
                del self._repeated_by[before]
        if earlier:
            self._repeats[id] = earlier
            self._repeated_by.setdefault(earlier, set()).add(id)

    def _regroup(self, first: str) -> Iterator[str]:
        """Passes a change of original on to the later versions, and gives each that it changed."""
        waiting = [first]
        while waiting:
            earlier = self._repeats.get(id := waiting.pop())
            before = self.originals.pop(id, None)
            if earlier:
                self.originals[id] = self.originals.get(earlier, earlier)
            if self.originals.get(id) != before:
                waiting += sorted(self._repeated_by.get(id, ()))
                yield id


def _since(versions: list[_Version], time: int) -> int:
    return bisect_left(versions, (time,))
