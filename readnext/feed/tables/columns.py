"""Which column of a publisher's table holds what, going by its name and checked against its values."""

import re
from collections import defaultdict
from collections.abc import Mapping, Sequence
from contextlib import suppress

import polars as pl
from msgspec import Struct

from readnext.errors import UserError, unknown
from readnext.feed.tables import cells, roles, shapes, timestamps
from readnext.feed.tables.formats.batch import Batch
from readnext.feed.tables.layout import Layout
from readnext.feed.tables.roles import Roles, inner_key, is_among, key
from readnext.feed.tables.sample import Sample

_SEARCHED = 60  # columns, for one that only its values give away
_TIME_OF_DAY = re.compile(r"[ T](?!(?:0?0|12):00(?::00)?(?![:\d]))\d\d?:\d\d")
# Whoever runs a server names the fields of its log.
_LOG_VALUES = {
    "user_agent": re.compile(r"Mozilla/\d"),
    "method": re.compile(cells.HTTP_METHOD.pattern + "$"),
    "status": re.compile(r"(?:20[046]|30[12478]|40[0134]|50[0234])$"),
}


class Columns(Struct):
    shape: shapes.Shape
    by_role: dict[str, str] = {}
    page_views: frozenset[str] = frozenset()
    """The `cells.to_event` of the events that count. If empty, all do."""
    is_reader_an_address: bool = False
    is_reader_a_proxy: bool = False
    is_day_first: bool | None = None
    """Of dates such as 01/02/2024, if others among them tell."""

    def named(self, batch: Batch, name: str) -> str:
        """The column of that name or position, or else of that role."""
        try:
            return _named(batch, name)
        except UserError:
            if name in self.by_role:
                return self.by_role[name]
            raise


def _named(batch: Batch, name: str) -> str:
    """The column that a user means by a name, or by a position from 1."""
    for same in (str, key, inner_key):
        if found := [column for column in batch.header if column and same(column) == same(name)]:
            return found[0]
    positions = batch.positions or batch.header
    if name.strip().isdecimal():
        if 0 < int(name) <= len(positions) and positions[int(name) - 1]:
            return positions[int(name) - 1]
        raise UserError(f"there is no column {name} to read: positions go from 1 to {len(positions)}")
    raise unknown("column", name, filter(None, batch.header))


class ColumnFinder:
    """Keeps to its choices from batch to batch and from file to file, so that ids stay of one kind."""

    def __init__(self, table: Roles, given: Mapping[str, str], layout: Layout) -> None:
        for role in given.keys() - table.usual_names.keys():
            raise unknown(f"{table.option} role", role, table.usual_names)
        self._table, self._given, self._layout = table, given, layout
        self._header: Sequence[str] = ()
        self._found = Columns(shapes.PLAIN)

    def find(self, batch: Batch, tested: list[str]) -> Columns:
        """A user has conditions on the columns or roles in `tested`."""
        if batch.header != self._header:
            self._header, self._found = batch.header, self._choose(batch, tested)
        return self._found

    def _choose(self, batch: Batch, tested: list[str]) -> Columns:
        shape = batch.shape or shapes.of_header(batch.header)
        if shape.is_of_articles and self._table is roles.VIEWS:
            raise UserError("this is a table of articles: give it as --articles, beside the views")
        earlier = self._found if self._found.shape == shape else Columns(shape)
        found = Columns(shape, is_day_first=earlier.is_day_first)
        chosen = found.by_role = {role: _named(batch, name) for role, name in self._given.items() if name}
        taken, sample = set(chosen.values()), Sample(batch, shape.time_format or self._layout.time_format)
        by_key = _by_key([name for name in batch.header if not is_among(name, shape.misleading)])
        for role, usual in self._table.usual_names.items():
            if role not in self._given:
                names = (key(name) for name in shape.columns.get(role, usual).split())
                candidates = [by_key[name] for name in names if name in by_key]
                firsts = [same[0] for same in candidates if same[0] not in taken]
                kept = earlier.by_role.get(role)
                if role == "article" and not kept and self._table is roles.VIEWS:
                    firsts = sample.without_view_ids(firsts)
                if column := kept if kept in firsts else sample.best(role, firsts, role in shape.columns):
                    if any(same[1:] for same in candidates if same[0] == column):
                        raise UserError(f"two columns are called {column!r}")
                    chosen[role] = column
                elif role == "event" and (column := self._by_values(role, batch, sample, earlier, taken)):
                    chosen[role] = column
            if role == "event" and (column := chosen.get(role)) and not _is_tested(batch, column, tested):
                is_same = earlier.by_role.get(role) == column and earlier.page_views
                found.page_views = earlier.page_views if is_same else sample.page_views(column, shape)
                sample.narrow(column, found.page_views)
        self._drop_needless(chosen, sample)
        for role in self._table.required:
            if role not in chosen:
                raise UserError(self._missing(role, batch, sample))
        found.is_reader_an_address = "reader" not in self._given and is_among(
            chosen.get("reader", ""), roles.IP_ADDRESS
        )
        if found.is_reader_an_address:
            if earlier.is_reader_an_address and earlier.by_role["reader"] in batch.header:
                chosen["reader"] = earlier.by_role["reader"]
            else:
                chosen["reader"] = sample.client(chosen["reader"], _unnamed(batch, taken))
            found.is_reader_a_proxy = sample.is_private(chosen["reader"])
            for role in (role for role in _LOG_VALUES if role not in chosen and role not in self._given):
                if column := self._by_values(role, batch, sample, earlier, taken):
                    chosen[role] = column
        if found.is_day_first is None:
            dates = (chosen[role] for role in ("time", "date", "published", "updated") if role in chosen)
            found.is_day_first = timestamps.is_day_first(
                cell for name in dates for cell in _slashed(batch.column(name))
            )
        return found

    def _by_values(
        self, role: str, batch: Batch, sample: Sample, earlier: Columns, taken: set[str]
    ) -> str | None:
        """A column with a name of the publisher's own. The search is slow, so it is made once."""
        if earlier.by_role or earlier.shape != shapes.PLAIN:
            return kept if (kept := earlier.by_role.get(role)) in batch.header else None
        names = _unnamed(batch, taken)
        if role == "event":
            return next(filter(sample.holds_events, names), None)
        fitting = [name for name in names if sample.mostly(name, _LOG_VALUES[role].match)]
        return fitting[0] if len(fitting) == 1 else None

    def _drop_needless(self, chosen: dict[str, str], sample: Sample) -> None:
        if "time" in chosen or "hour" not in chosen or not sample.holds_days(chosen.get("date")):
            for role in ("hour", "minute"):
                chosen.pop(role, None)
        if not key(chosen.get("article", "")).endswith("stringvalue"):
            chosen.pop("parameter", None)
        if "date" in chosen and "time" not in chosen:
            chosen["time"] = chosen.pop("date")
        if "date" in chosen and not any(map(timestamps.CLOCK_ONLY.match, sample.values(chosen["time"]))):
            del chosen["date"]
        if (
            "date" in chosen
            and "time" not in self._given
            and sample.mostly(chosen["date"], _TIME_OF_DAY.search)
        ):
            chosen["time"] = chosen.pop("date")  # and the other is a duration
        if chosen.get("previous") == chosen.get("article"):
            chosen.pop("previous", None)
        is_path = "article" in chosen and any(map(cells.is_path, sample.values(chosen["article"])))
        for role in () if is_path else ("host", "query"):
            chosen.pop(role, None)

    def _missing(self, role: str, batch: Batch, sample: Sample) -> str:
        option, names = self._table.option, [name for name in batch.header if name]
        if names == [str(n + 1) for n in range(len(names))]:
            row = ", ".join(f"{name}: {batch.column(name)[0][:30]!r}" for name in names[:20])
            wanted = " ".join(
                f"{option} {each}=N" for each in self._table.required if each not in self._given
            )
            return f"it has no header, so give the columns' positions with {wanted}. Its first row is {row}"
        if any(re.search(r"\bGET\s+(?:/|http)", name) for name in names):
            return "it is a log in an unknown format: have it written in the combined format, or as JSON"
        advice = f"name it with {option} {role}=NAME"
        if role == "time" and (times := [name for name in names[:200] if sample.holds_times(name)]):
            advice += f", such as {' or '.join(times[:5])}"
        elif role == "time" and (
            wrong := [name for name in names if is_among(name, roles.VIEWS.usual_names[role])]
        ):
            example = next(iter(sample.values(wrong[0])), "nothing")
            advice = f"{wrong[0]} holds {example[:40]!r}, which is no date or Unix time; {advice}"
        return f"no {role} column among {', '.join(names):.300}: {advice}"


def _by_key(header: Sequence[str]) -> dict[str, list[str]]:
    """The columns of each name. One that is called so outright hides those that are only so inside."""
    outright, inner = defaultdict(list), dict[str, list[str]]()
    for name in header:
        outright[key(name)].append(name)
        inner.setdefault(inner_key(name), [name])
    # MongoDB's `userId` is a record around `userId.$oid`.
    typed = {inner_key(name): [name] for name in header if name.endswith((".$oid", ".$date"))}
    return inner | outright | typed


def _unnamed(batch: Batch, taken: set[str]) -> list[str]:
    """The columns that no role has or goes by, less the records that hold others."""
    usual = set(map(key, " ".join(roles.VIEWS.usual_names.values()).split()))
    passed = {*taken, *batch.costly, *(name.rpartition(".")[0] for name in batch.header)}
    names = (name for name in batch.header if name and name not in passed)
    return [name for name in names if inner_key(name) not in usual][:_SEARCHED]


def _is_tested(batch: Batch, event: str, tested: list[str]) -> bool:
    for name in tested:
        with suppress(UserError):  # it may be a role that has no column yet
            if Columns(shapes.PLAIN, {"event": event}).named(batch, name) == event:
                return True
    return False


def _slashed(dates: pl.Series) -> list[str]:
    return dates.str.extract(r"^\s*(\d\d?[/-]\d\d?[/-]\d+)").drop_nulls().unique().to_list()
