"""Faults that the user can put right."""

from collections.abc import Iterable, Sequence
from difflib import get_close_matches


class UserError(ValueError):
    """Its message names the cause and is shown as it is, without a traceback."""


def unknown(what: str, name: str, known: Iterable[str]) -> UserError:
    """The error for a name that does not exist, suggesting the nearest that does."""
    known = sorted(known)
    if nearest := get_close_matches(name, known, n=1):
        return UserError(f"unknown {what} {name!r}: did you mean {nearest[0]!r}?")
    if len(known) == 1:
        return UserError(f"unknown {what} {name!r}: there is only {known[0]!r}")
    return UserError(f"unknown {what} {name!r}: there are {', '.join(known) or 'none'}")


def summary(names: Sequence[str], most: int = 5) -> str:
    return ", ".join(names[:most]) + (f" and {len(names) - most:,} more" if names[most:] else "")
