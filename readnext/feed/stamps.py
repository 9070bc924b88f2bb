"""The thresholds that tell the replay of an old log from a live feed with a stray timestamp.

While a publisher's clock is unset or in the past, a timestamp counts one up and an untimed view one down.
"""

from readnext.durations import MINUTE, SECOND

MAX_LEAD = 5 * SECOND
"""How far a stamp may be ahead of its message's receipt."""
MAX_DELAY = MINUTE
"""A timestamp no older than this sets the clock at once."""
REPLAY_BALANCE = 2
"""At this balance, an old timestamp sets the clock."""
LIVE_BALANCE = -100
"""At this one, the clock becomes the wall clock."""
