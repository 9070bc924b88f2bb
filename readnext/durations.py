"""Times and durations are whole milliseconds throughout; times count from the Unix epoch."""

import re

from readnext.errors import UserError

SECOND = 1000
MINUTE = 60 * SECOND
HOUR = 60 * MINUTE
DAY = 24 * HOUR
NEVER = 2**53

_UNITS = {"d": DAY, "h": HOUR, "m": MINUTE, "min": MINUTE, "s": SECOND, "ms": 1}
_SPELLING = re.compile(r"(\d{1,9}(?:\.\d+)?) *([a-z]*)")


class Duration(int):
    """A positive length of time that users write as `50ms`, `10s`, `3m`, `24h` or `7d`."""

    @classmethod
    def parse(cls, text: object) -> "Duration":
        """A bare number is refused: read as seconds, `retention = 30` would empty the archive."""
        if isinstance(text, cls):
            return text
        if re.fullmatch(r"[\d. ]+M", str(text).strip()):
            raise UserError(
                f"{text!r} could be months or minutes: write days, as in 30d, or minutes, as in 30m"
            )
        match = _SPELLING.fullmatch(str(text).strip().lower())
        if match and (length := round(float(match[1]) * _UNITS.get(match[2], 0))):
            return cls(length)
        if match and not match[2] and float(match[1]):
            raise UserError(f'{text} has no unit: write "{text}d", or use ms, s, m or h')
        raise UserError(f"{text!r} is not a positive duration such as 50ms, 10s, 3m, 24h or 7d")

    def __str__(self) -> str:
        unit = next(unit for unit, length in _UNITS.items() if self % length == 0)
        return f"{self // _UNITS[unit]}{unit}"
