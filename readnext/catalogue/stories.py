"""Groups near-duplicate articles into stories.

The groups follow from the active articles alone, in whatever order they came, so a rebuild finds the same.
"""

from bisect import bisect_left, insort
from collections.abc import Iterable, Mapping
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
        self.originals: dict[str, str] = {}
        """For each article that repeats another, the earliest that it repeats."""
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
                self.originals.pop(id, None)
        return [version.id for version in sorted(self._affected(moved)) if self._regroup(version)]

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

    def _regroup(self, version: _Version) -> bool:
        candidates: set[_Version] = set()
        for key in version.fingerprint.index_keys():
            sharing = self._by_key[key]
            start, end = _since(sharing, version.born - WINDOW), bisect_left(sharing, version)
            candidates.update(sharing[start : min(start + _COMPARED, end)])
            candidates.update(sharing[max(end - _COMPARED, start) : end])
        before = self.originals.pop(version.id, None)
        for earlier in sorted(candidates):
            if are_near_duplicates(earlier.fingerprint, version.fingerprint):
                self.originals[version.id] = earlier.id
                break
        return self.originals.get(version.id) != before


def _since(versions: list[_Version], time: int) -> int:
    return bisect_left(versions, (time,))
