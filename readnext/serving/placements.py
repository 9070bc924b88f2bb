"""A placement: one of a publisher's lists, such as "most read", with its own recommender and filters."""

import re
from collections.abc import Mapping
from functools import cached_property
from typing import Annotated, Any

import msgspec
from msgspec import Meta, Struct

from readnext.catalogue import filters
from readnext.durations import Duration
from readnext.errors import UserError, unknown
from readnext.feed.messages import DEFAULT_PLACEMENT
from readnext.feed.orp import MAX_ID_LENGTH

NAME_SYNTAX = "[A-Za-z0-9][A-Za-z0-9_-]{0,49}"

_Spec = Annotated[str, Meta(min_length=1, max_length=500, examples=["trending"])]
FilterText = Annotated[
    str,
    Meta(
        max_length=filters.MAX_FILTER_LENGTH,
        examples=["language:de|en", "-paywall:true"],
        extra_json_schema={"pattern": f"^({filters.SYNTAX})?$"},
    ),
]
FilterTexts = Annotated[
    tuple[FilterText, ...],
    Meta(
        max_length=filters.MAX_FILTERS,
        description="Each is NAME:VALUE, and all must hold. | means or, and - in front means not.",
    ),
]
MaxAge = Annotated[
    str,
    Meta(
        description="Older articles are left out.",
        examples=["36h"],
        extra_json_schema={"pattern": r"^([1-9][0-9]{0,5}(ms|s|m|min|h|d))?$"},
    ),
]


class Placement(Struct, frozen=True, kw_only=True, omit_defaults=True, forbid_unknown_fields=True, dict=True):
    """What it leaves out is as in the publisher's settings."""

    recommender: _Spec | None = None
    fallback: Annotated[tuple[_Spec, ...], Meta(max_length=10)] | None = None
    filter: FilterTexts = ()
    max_age: MaxAge = ""
    widgets: Annotated[
        tuple[Annotated[str, Meta(min_length=1, max_length=MAX_ID_LENGTH)], ...],
        Meta(
            max_length=100, description="A request from one of these that names no placement gets this one."
        ),
    ] = ()
    diversity: Annotated[float, Meta(ge=0, le=1, description="From 0, the recommender's order, to 1.")] = 0.0

    @cached_property
    def clauses(self) -> filters.Filter:
        return filters.parse(tuple(filter(None, self.filter)))

    @cached_property
    def age_limit(self) -> int | None:
        return Duration.parse(self.max_age) if self.max_age else None

    def check(self, name: str) -> None:
        """For what the types cannot say."""
        if not re.fullmatch(NAME_SYNTAX, name):
            raise UserError(
                f"{name!r:.60} cannot name a placement: use up to 50 letters, digits, '-' and '_'"
            )
        filters.check([text for text in self.filter if text])
        if self.max_age:
            Duration.parse(self.max_age)

    def describe(self) -> str:
        """Its settings but for the recommender, in one line."""
        values = msgspec.to_builtins(msgspec.structs.replace(self, recommender=None)).items()
        return "; ".join(f"{key} = {msgspec.json.encode(value).decode()}" for key, value in values)

    @classmethod
    def read(cls, values: Any) -> "Placement":
        """From what a person wrote, for whom one string is a list of one, and a widget's id is a number."""
        if not isinstance(values, Mapping):
            values = msgspec.to_builtins(values)
        if not isinstance(values, Mapping):
            raise UserError("a placement is a table of settings, as under [publishers.ID.placements.NAME]")
        values = dict(values)
        for key, value in values.items():
            if key not in cls.__struct_fields__:
                raise unknown("placement setting", key, cls.__struct_fields__)
            if key in ("fallback", "filter", "widgets") and value is not None:
                values[key] = list(map(str, value if isinstance(value, list | tuple) else [value]))
        try:
            return msgspec.convert(values, cls, strict=False)
        except msgspec.ValidationError as error:
            raise UserError(str(error).replace("$.", "")) from None


PLAIN = Placement()
"""The default placement, unless the publisher has defined it."""


class Placements(dict[str, Placement]):
    """All of one publisher's, by name."""

    def __init__(self, configured: Mapping[str, Placement], stored: Mapping[str, Placement]) -> None:
        """Those in the settings prevail."""
        super().__init__({DEFAULT_PLACEMENT: PLAIN} | dict(sorted({**stored, **configured}.items())))
        names = (*(name for name in stored if name not in configured), *configured)
        self.by_widget = {widget: name for name in names for widget in self[name].widgets}

    def named(self, name: str | None) -> Placement:
        if (placement := self.get(name or DEFAULT_PLACEMENT)) is None:
            raise unknown("placement", str(name)[:60], self)
        return placement


def check_conflicts(placements: Mapping[str, Placement]) -> None:
    default = placements.get(DEFAULT_PLACEMENT, PLAIN)
    if default.recommender or default.fallback is not None:
        raise UserError("the default placement has the publisher's own recommender and fallback")
    owners: dict[str, str] = {}
    for name, placement in placements.items():
        for widget in placement.widgets:
            if (owner := owners.setdefault(widget, name)) != name:
                raise UserError(f"the widget {widget!r} cannot have both the placements {owner} and {name}")
