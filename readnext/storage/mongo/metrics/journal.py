"""A batch of changes as the journal holds it: with readers' new totals, so that it can be applied again."""

import math
from collections.abc import Sequence

from msgspec import Struct, convert

from readnext.analytics.address_quota import MAX_READER_CLICKS, MAX_READERS
from readnext.analytics.columnar import OTHERS, ColumnarRollup
from readnext.analytics.outcomes import (
    MERGED,
    OUTCOMES,
    Activity,
    Outcome,
    apply,
    readers_of,
    sums_by_variant,
)
from readnext.analytics.rollups import SURPLUS, Rollup, RollupChanges, RollupRows, add_row, phase_row
from readnext.durations import HOUR, SECOND
from readnext.experiments.phases import Phase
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
    outcomes: dict[tuple[int, str], Outcome] = {}
    without_request: set[tuple[int, str]] = set()
    """Those of `readers` who have only converted or logged in, so that their admission is still open."""


def prepare_entry(
    publisher: str, changes: RollupChanges, stored: dict[str, Document], phases: Sequence[Phase] = ()
) -> JournalEntry:
    """Works out each reader's new totals, and what they change in their phase's sums of squares.

    `phases` are those whose goals the activities may count for.
    """
    entry = JournalEntry(changes.rollups, {}, changes.headlines)
    _admit(publisher, changes, stored, entry)
    for (phase, reader, variant), (requests, slots, clicks) in changes.readers.items():
        totals = _load(publisher, phase, reader, stored, entry)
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
    _vote(publisher, changes, stored, entry)
    for each in phases:
        _add_outcomes(each, changes.activities, stored, entry)
    entry.without_request = {
        key
        for key in entry.outcomes.keys() - changes.senders
        if not _has_request(stored, id_of(publisher, *key))
    }
    return entry


def _has_request(stored: dict[str, Document], id: str) -> bool:
    return id in stored and stored[id].get("has_request", True)


def _load(
    publisher: str, phase: int, reader: str, stored: dict[str, Document], entry: JournalEntry
) -> _ReaderTotals:
    """Puts all that is stored of a reader in the entry, since it replaces the document."""
    if (key := (phase, reader)) not in entry.readers:
        known = stored.get(id_of(publisher, *key), {})
        entry.readers[key] = dict(known.get("totals", ()))
        if known.get("is_admitted") is not None:
            entry.admitted[key] = known["is_admitted"]
        if known.get("outcome"):
            entry.outcomes[key] = convert(known["outcome"], Outcome)
    return entry.readers[key]


def _add_outcomes(
    phase: Phase, activities: Sequence[Activity], stored: dict[str, Document], entry: JournalEntry
) -> None:
    publisher, number = phase.publisher, phase.number
    known = {id: stored.get(id_of(publisher, number, id), {}).get("outcome") for id in readers_of(activities)}
    outcomes = {reader: convert(each, Outcome) for reader, each in known.items() if each}
    before = sums_by_variant(outcomes.values())
    for activity in activities:
        if activity.arrived <= (phase.ended or math.inf):
            is_admitted = entry.admitted.get((number, activity.reader)) is not False
            apply(outcomes, activity, phase.conversion, activity.phase == number and is_admitted)
    for reader, outcome in outcomes.items():
        _load(publisher, number, reader, stored, entry)
        entry.outcomes[number, reader] = outcome
    after = sums_by_variant(outcomes.values())
    for variant in sorted(before.keys() | after.keys()):
        change = [after[variant][name] - before[variant][name] for name in (*OUTCOMES, MERGED)]
        rows = entry.rollups.setdefault(Rollup("phase", 0, number), {})
        add_row(rows, (variant, ""), phase_row(OUTCOMES[0], change))


def _vote(publisher: str, changes: RollupChanges, stored: dict[str, Document], entry: JournalEntry) -> None:
    """A voter's vote is for the team with more of their clicks so far."""
    for (phase, voter, team), clicks in changes.credits.items():
        totals = _load(publisher, phase, voter, stored, entry)
        if entry.admitted.get((phase, voter)) is False:
            continue
        before = _preferred(totals)
        totals[team] = [0, totals.get(team, [0, 0])[1] + clicks]
        for name, sign in ((before, -1), (_preferred(totals), 1)):
            if name:
                add_row(entry.rollups[Rollup("phase", 0, phase)], (name, ""), phase_row("votes", [sign]))


def _preferred(totals: _ReaderTotals) -> str | None:
    clicks = sum(own for _, own in totals.values())
    return next((team for team, (_, own) in totals.items() if 2 * own > clicks), None)


def _admit(publisher: str, changes: RollupChanges, stored: dict[str, Document], entry: JournalEntry) -> None:
    """A verdict takes each sender's first readers, whichever variants they are in, for the whole phase."""
    for (phase, reader), sender in changes.senders.items():
        if _has_request(stored, id := id_of(publisher, phase, reader)):
            if stored[id].get("is_admitted") is not None:
                entry.admitted[phase, reader] = stored[id]["is_admitted"]
        elif sender:
            before = stored.get(sender_id(publisher, phase, sender), {}).get("readers", 0)
            entry.admitted[phase, reader] = entry.senders.setdefault((phase, sender), before) < MAX_READERS
            if entry.admitted[phase, reader]:
                entry.senders[phase, sender] += 1
                _load(publisher, phase, reader, stored, entry)  # stored even if no request counts yet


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
