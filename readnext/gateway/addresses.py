"""What a gateway makes of the addresses of a public key's callers. No reader's leaves its memory."""

from collections import Counter, deque
from collections.abc import Mapping
from contextlib import suppress
from hashlib import blake2b
from ipaddress import ip_address
from typing import NamedTuple

from readnext.durations import DAY
from readnext.gateway.api.limits import client_at

_SAMPLE = 200
_MAX_ADDRESSES = 200
_MAX_CLIENTS = 10
_MANY_CLIENTS = 5
_MEMORY_SECONDS = 3600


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


class _Client(NamedTuple):
    address: str
    claimed: str
    agent: str


class ProxyDetector:
    """Tells from the calls whether a proxy that `trusted_proxies` lacks hides the readers' addresses.

    A client is hidden if its forwarding header names another address, or if many clients share its
    address, as behind a proxy that adds no header. Anyone can forge those signs, so an address stands for
    only a few clients, and the finding is a warning that changes nothing else.
    """

    def __init__(self) -> None:
        self._calls: deque[tuple[str, str, str]] = deque(maxlen=_SAMPLE)
        self._clients: dict[str, dict[_Client, float]] = {}
        """When each was last seen, in that order: by address or IPv6 /64."""

    def note(self, headers: Mapping[str, str]) -> None:
        get = headers.get
        self._calls.append((get("X-Client-Address", ""), get("X-Claimed-Address", ""), get("User-Agent", "")))

    def check(self, now: float) -> str | None:
        """The proxy, if most clients are hidden. It may run beside `note`, in another thread."""
        self._update(now)
        hidden = Counter(
            address
            for clients in self._clients.values()
            for address, claimed, _ in clients
            if len(clients) >= _MANY_CLIENTS or (claimed and address not in claimed)
        )
        if hidden.total() < _MANY_CLIENTS or 2 * hidden.total() <= sum(map(len, self._clients.values())):
            return None
        [(address, _)] = hidden.most_common(1)
        with suppress(ValueError):
            if not ip_address(address).is_global:
                return address
        return "a public address"  # which may be a reader's

    def _update(self, now: float) -> None:
        for _ in range(len(self._calls)):
            address, claimed, agent = self._calls.popleft()
            network = client_at(address)
            clients = self._clients[network] = self._clients.pop(network, {})
            clients.pop(client := _Client(address, claimed.partition(",")[0][:100], agent[:400]), None)
            clients[client] = now
        self._clients = {
            network: recent
            for network, clients in [*self._clients.items()][-_MAX_ADDRESSES:]
            if (
                recent := {
                    c: at for c, at in [*clients.items()][-_MAX_CLIENTS:] if at > now - _MEMORY_SECONDS
                }
            )
        }
