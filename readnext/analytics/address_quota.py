"""How much one address can add to the metrics with a public key.

A quota is spent in order of arrival on all variants together. Whether a request counts thus depends
neither on its variant nor on its clicks, and what is left is a fair sample. A bound for each variant
would not be: it would cut more from the variant with more traffic, or with more clicks.
"""

from msgspec import Struct

MAX_REQUESTS = 50
MAX_CLICKS = 15
"""Both for a day, which is how long a sender's pseudonym holds."""
MAX_READERS = 3
"""For a phase's verdict. However n readers behave, they add about n at most to the square of its z-score."""
MAX_READER_CLICKS = 30
"""The cap on each such reader's clicks, so that one who clicks day after day cannot drown out the others."""


class AddressQuota(Struct, array_like=True, gc=False):
    """What a sender has left."""

    since: int
    requests: int = MAX_REQUESTS
    clicks: int = MAX_CLICKS

    def take_request(self) -> bool:
        has_one = self.requests > 0
        self.requests -= has_one
        return has_one

    def take_click(self) -> bool:
        has_one = self.clicks > 0
        self.clicks -= has_one
        return has_one
