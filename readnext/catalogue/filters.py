"""Filters such as `language:de|en` and `-paywall:true`, and the terms of an article that they look for."""

import re
import unicodedata
from collections.abc import Iterable, Iterator, Sequence
from functools import lru_cache
from typing import NamedTuple

from readnext.errors import UserError
from readnext.feed.messages import Property

MAX_FILTERS = 10
MAX_FILTER_LENGTH = 1000
MAX_ALTERNATIVES = 50
SYNTAX = rf"-?[^-:|][^:|]*:[^|]+(\|[^|]+){{0,{MAX_ALTERNATIVES - 1}}}"

_OR = re.compile(r"(?<!\\)\|")
_DECIMAL = re.compile(r"-?\d+\.\d+")


class Clause(NamedTuple):
    """An article must have one of the terms or, if it is negated, none."""

    terms: frozenset[str]
    is_negated: bool = False


Filter = tuple[Clause, ...]
"""All must hold."""


def term(name: str, value: Property) -> str:
    """Case does not matter, and `3`, `3.0` and `"3"` are one value."""
    if isinstance(value, float) and value.is_integer():
        value = int(value)
    return unicodedata.normalize("NFC", f"{name.strip()}:{str(value).strip()}").casefold()


@lru_cache(maxsize=20_000)
def category_term(category: str) -> str:
    return term("category", category)


def passes(filter: Filter, terms: Iterable[str]) -> bool:
    for wanted, is_negated in filter:  # noqa: SIM110 (all() takes three times as long)
        if wanted.isdisjoint(terms) != is_negated:
            return False
    return True


def check(texts: Sequence[str]) -> None:
    if len(texts) > MAX_FILTERS:
        raise UserError(f"there can be {MAX_FILTERS} filters at most")
    for text in texts:
        if len(text) > MAX_FILTER_LENGTH or text.count("|") >= MAX_ALTERNATIVES:
            raise UserError(
                f"a filter has at most {MAX_ALTERNATIVES} values in {MAX_FILTER_LENGTH} characters"
            )
        if not re.fullmatch(SYNTAX, text):
            raise UserError(
                f"cannot read the filter {text!r:.60}: write NAME:VALUE, NAME:VALUE|VALUE or -NAME:VALUE"
            )


@lru_cache(maxsize=512)
def parse(texts: tuple[str, ...]) -> Filter:
    return tuple(Clause(frozenset(_terms(text.removeprefix("-"))), text.startswith("-")) for text in texts)


def _terms(text: str) -> Iterator[str]:
    name = ""
    for alternative in _OR.split(text):
        value = alternative.replace("\\|", "|")
        if ":" in value:
            name, _, value = value.partition(":")
        yield term(name, value)
        if _DECIMAL.fullmatch(value):
            yield term(name, float(value))
