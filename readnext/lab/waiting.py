"""Waits for a system to reach a state, through outages of its stores."""

import time
from collections.abc import Callable, Sequence
from typing import TypeVar

from readnext.errors import UserError, summary
from readnext.storage.connect import OUTAGES

T = TypeVar("T")


def until(check: Callable[[], T | None], what: str, seconds: float = 120) -> T:
    give_up, reason = time.monotonic() + seconds, ""
    while time.monotonic() < give_up:
        try:
            if result := check():
                return result
        except OUTAGES as error:
            reason = f": {error}"
        time.sleep(0.05)
    raise UserError(f"gave up waiting for {what}{reason}")


def until_none(pending: Callable[[], Sequence[str]], what: str) -> None:
    """If it gives up, it names what was still pending."""
    last: Sequence[str] = ()

    def is_over() -> bool:
        nonlocal last
        return not (last := pending())

    try:
        until(is_over, what)
    except UserError as error:
        raise UserError(f"{error}; still pending: {summary(last)}" if last else str(error)) from None
