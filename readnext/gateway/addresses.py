"""What a gateway makes of the addresses of a public key's callers. None of them leaves its memory."""

from collections import deque
from collections.abc import Mapping
from hashlib import blake2b

from readnext.durations import DAY

_SAMPLE = 200


class Pseudonyms:
    """Names for addresses, on which all gateways agree. Without the secret, none can be traced back."""

    def __init__(self, secret: str | None) -> None:
        """With no secret, only this machine is served."""
        self._key = blake2b((secret or "").encode(), person=b"addresses").digest()

    def for_day(self, publisher: str, client: str, time: int) -> str:
        return self._hash(f"{publisher} {client} day {time // DAY}")

    def for_phase(self, publisher: str, client: str, phase: int) -> str:
        return self._hash(f"{publisher} {client} phase {phase}")

    def _hash(self, text: str) -> str:
        return blake2b(text.encode(), digest_size=8, key=self._key).hexdigest()


class ProxyDetector:
    """Keeps the latest calls, by which to tell whether a proxy hides the readers' addresses."""

    def __init__(self) -> None:
        self._calls: deque[tuple[str, str, str]] = deque(maxlen=_SAMPLE)

    def note(self, headers: Mapping[str, str]) -> None:
        get = headers.get
        self._calls.append((get("X-Client-Address", ""), get("X-Claimed-Address", ""), get("User-Agent", "")))
