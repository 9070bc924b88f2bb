"""A batch of changes as the journal holds it: with readers' new totals, so that it can be applied again."""

import math

from msgspec import Struct

from readnext.analytics.address_quota import MAX_READER_CLICKS, MAX_READERS
from readnext.analytics.columnar import OTHERS, ColumnarRollup
from readnext.analytics.rollups import SURPLUS, Rollup, RollupChanges, RollupRows, add_row, phase_row
from readnext.durations import HOUR, SECOND
from readnext.experiments.verdict import Moments
from readnext.storage.connect import Document

_ReaderTotals = dict[str, list[int]]
"""One reader's requests and clicks in each variant. There should be only one."""


class JournalEntry(Struct, rename={"rollups": "sheets"}):
    rollups: dict[Rollup, RollupRows]
    readers: dict[tuple[int, str], _ReaderTotals]
    headlines: dict[str, str]
    admitted: dict[tuple[int, str], bool] = {}
    """For those of `readers` who came with a public key: whether they have a part in the verdict."""
    senders: dict[tuple[int, str], int] = {}
    """How many readers each has in a phase's verdict."""


def prepare_entry(publisher: str, changes: RollupChanges, stored: dict[str, Document]) -> JournalEntry:
    """Works out each reader's new totals, and what they change in their phase's sums of squares."""
    entry = JournalEntry(changes.rollups, {}, changes.headlines)
    _admit(publisher, changes, stored, entry)
    for (phase, reader, variant), (requests, slots, clicks) in changes.readers.items():
        known = stored.get(id_of(publisher, phase, reader), {}).get("totals", ())
        totals = entry.readers.setdefault((phase, reader), dict(known))
        is_admitted = entry.admitted.get((phase, reader))
        if is_admitted is False:
            row = phase_row(SURPLUS[0], (requests, slots, clicks))
        else:
            old, was_mixed = totals.get(variant, [0, 0]), _is_mixed(totals)
            totals[variant] = new = [old[0] + requests, old[1] + clicks]
            most = MAX_READER_CLICKS if is_admitted else math.inf
            after, before = (Moments.of_reader(each[0], each[1], most) for each in (new, old))
            moves = [a - b for a, b in zip(after, before, strict=True)]
            row = phase_row(Moments._fields[0], [*moves, _is_mixed(totals) - was_mixed])
        add_row(entry.rollups[Rollup("phase", 0, phase)], (variant, ""), row)
    return entry


def _admit(publisher: str, changes: RollupChanges, stored: dict[str, Document], entry: JournalEntry) -> None:
    """A verdict takes each sender's first readers, whichever variants they are in, for the whole phase."""
    for (phase, reader), sender in changes.senders.items():
        if known := stored.get(id_of(publisher, phase, reader)):
            if known.get("is_admitted") is not None:
                entry.admitted[phase, reader] = known["is_admitted"]
        elif sender:
            before = stored.get(sender_id(publisher, phase, sender), {}).get("readers", 0)
            entry.admitted[phase, reader] = entry.senders.setdefault((phase, sender), before) < MAX_READERS
            entry.senders[phase, sender] += entry.admitted[phase, reader]


def time_in_phase(counts: ColumnarRollup, now: int) -> int:
    """Steps grow with a phase's age, so that its history is fine at first and small in the end."""
    times = [int(value) for value in counts.all_values if value != OTHERS]
    if times and now < max(times) + min(max(2 * SECOND, (now - min(times)) // 30), 6 * HOUR):
        return max(times)
    return now


def _is_mixed(totals: _ReaderTotals) -> bool:
    return sum(requests > 0 for requests, _ in totals.values()) > 1


def id_of(publisher: str, *parts: object) -> str:
    return ":".join(map(str, (len(publisher), publisher, *parts)))


def sender_id(publisher: str, phase: int, sender: str) -> str:
    return id_of(publisher, "sender", phase, sender)
