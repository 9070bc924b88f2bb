"""A bitmap index of articles by their terms, which gives those that pass a filter newest first.

The articles are cut by date into blocks, and a block has one integer for each term, with a bit for each
article. So any filter, however it combines and negates terms, is tested on a thousand articles at a time.
"""

from bisect import bisect_left, bisect_right, insort
from collections.abc import Iterable, Iterator
from operator import attrgetter
from sys import intern

from readnext.catalogue.filters import Filter

BLOCK_SIZE = 2048
_FEW = 48  # up to so many matches are picked out and sorted, which is quicker than walking the block

Key = tuple[int, str]
"""An article's date and id."""
_Row = tuple[int, str, int]
"""A key, and the number of the article's bit."""

_start = attrgetter("start")


class _Block:
    def __init__(self, start: Key) -> None:
        self.start = start
        self.rows: list[_Row] = []
        """Oldest first."""
        self._by_bit: dict[int, _Row] = {}
        self._taken = 0
        self._bitmaps: dict[str, int] = {}

    def add(self, born: int, id: str, terms: Iterable[str]) -> None:
        bit, bitmaps = ~self._taken & (self._taken + 1), self._bitmaps  # the lowest that is free
        self._taken |= bit
        insort(self.rows, row := (born, id, bit.bit_length() - 1))
        self._by_bit[row[2]] = row
        for term in terms:
            bitmaps[term] = bitmaps.get(term, 0) | bit

    def remove(self, key: Key, terms: Iterable[str]) -> None:
        _, _, number = self.rows.pop(bisect_left(self.rows, key))
        del self._by_bit[number]
        self._taken ^= (bit := 1 << number)
        for term in terms:
            if rest := self._bitmaps.pop(term) ^ bit:
                self._bitmaps[term] = rest

    def matching(self, filter: Filter) -> int:
        found, bitmaps = self._taken, self._bitmaps
        for terms, is_negated in filter:
            having = 0
            for term in terms if len(terms) < 8 else bitmaps.keys() & terms:
                having |= bitmaps.get(term, 0)
            if not (found := found & ~having if is_negated else found & having):
                break
        return found

    def newest(self, bitmap: int, before: Key | None) -> Iterable[_Row]:
        if bitmap.bit_count() <= _FEW:
            few = []
            while bitmap:
                few.append(row := self._by_bit[bitmap.bit_length() - 1])
                bitmap ^= 1 << row[2]
            return sorted(few if before is None else [row for row in few if row < before], reverse=True)
        rows = reversed(self.rows if before is None else self.rows[: bisect_left(self.rows, before)])
        return rows if bitmap == self._taken else (row for row in rows if bitmap >> row[2] & 1)


class TermIndex:
    def __init__(self) -> None:
        self.terms: dict[str, tuple[str, ...]] = {}
        """By article."""
        self._blocks = [_Block((-(2**63), ""))]

    def add(self, born: int, id: str, terms: Iterable[str]) -> None:
        self.terms[id] = tuple(map(intern, set(terms)))
        block = self._blocks[at := self._block_of((born, id))]
        block.add(born, id, self.terms[id])
        if len(block.rows) > BLOCK_SIZE:
            older, newer = block.rows[: BLOCK_SIZE // 2], block.rows[BLOCK_SIZE // 2 :]
            self._blocks[at : at + 1] = self._block(block.start, older), self._block(newer[0][:2], newer)

    def remove(self, born: int, id: str) -> None:
        at = self._block_of((born, id))
        self._blocks[at].remove((born, id), self.terms.pop(id))
        for first in (at, max(at - 1, 0)):  # small neighbours are joined, so that blocks stay few
            pair = self._blocks[first : first + 2]
            if len(pair) == 2 and len(pair[0].rows) + len(pair[1].rows) <= BLOCK_SIZE // 2:
                self._blocks[first : first + 2] = [self._block(pair[0].start, pair[0].rows + pair[1].rows)]

    def reaches(self, time: int) -> bool:
        """False only if all are older."""
        rows = self._blocks[-1].rows
        return not rows or rows[-1][0] >= time

    def search(self, filter: Filter, since: int = -(2**63), before: Key | None = None) -> Iterator[str]:
        """Those that pass, newest first. Use it up before the index changes."""
        blocks = self._blocks if before is None else self._blocks[: self._block_of(before) + 1]
        for block in reversed(blocks):
            if bitmap := block.matching(filter):
                for born, id, _ in block.newest(bitmap, before):
                    if born < since:
                        return
                    yield id
            if block.start[0] < since:
                return
            before = None

    def _block_of(self, key: Key) -> int:
        return bisect_right(self._blocks, key, key=_start) - 1

    def _block(self, start: Key, rows: list[_Row]) -> _Block:
        block = _Block(start)
        for born, id, _ in rows:
            block.add(born, id, self.terms[id])
        return block
