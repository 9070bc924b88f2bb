"""What an experiment may be decided on. The goals that it is not decided on are its guardrails."""

from typing import NamedTuple

from readnext.errors import UserError, unknown

CTR, CONVERSION = "ctr", "conversion"
MAX_CONVERSION_LENGTH = 100


class Goal(NamedTuple):
    label: str
    events: str
    per: str = "reader"


GOALS = {
    CTR: Goal("CTR", "clicks", "request"),
    "views": Goal("Page views per reader", "page views"),
    "reading-time": Goal("Reading time per reader", "seconds of reading"),
    "return": Goal("Return within a week", "returns"),
    CONVERSION: Goal("Conversion", "conversions"),
}


def read_goal(text: str) -> tuple[str, str | None]:
    """The goal, and the conversion's name if it is `conversion:NAME`."""
    goal, colon, name = text.partition(":")
    if goal not in GOALS:
        raise unknown("goal", goal[:50], GOALS)
    if goal == CONVERSION and not 0 < len(name) <= MAX_CONVERSION_LENGTH:
        raise UserError(
            f"name the conversion in up to {MAX_CONVERSION_LENGTH} characters, as in conversion:subscription"
        )
    if goal != CONVERSION and colon:
        raise UserError(f"only a conversion has a name: write {goal}")
    return goal, name or None
