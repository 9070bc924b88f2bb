"""Clients for Redis Cluster in which a shard that is lost or hung holds up only its own partitions."""

import asyncio
import threading
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from functools import partial
from hashlib import sha1
from typing import Any, Self

import redis
import redis.asyncio
from redis.backoff import NoBackoff
from redis.cluster import ClusterNode
from redis.connection import Encoder  # type: ignore[attr-defined]
from redis.exceptions import MovedError, RedisClusterException
from redis.retry import Retry

from readnext.storage.redis import keys

FAILURES = (redis.RedisError, RedisClusterException)

Address = tuple[str, int]

_silent: set[Address] = set()
"""The servers that have let one of this process's calls time out, and have not answered since."""
_marking = threading.Lock()


class _CircuitBreaker(redis.Connection):
    """After a timeout, all calls to that server fail at once, until it answers a thread that keeps asking."""

    _unguarded: Callable[..., Any] = redis.Connection

    def __init__(self, **options: Any) -> None:
        super().__init__(**options)  # type: ignore[no-untyped-call]
        self._probe = partial(self._unguarded, **options)

    def connect(self) -> None:
        with self._guarded():
            super().connect()  # type: ignore[no-untyped-call]

    def send_packed_command(self, *arguments: Any, **options: Any) -> None:
        with self._guarded():
            super().send_packed_command(*arguments, **options)  # type: ignore[no-untyped-call]

    def read_response(self, *arguments: Any, **options: Any) -> Any:
        with self._guarded():
            return super().read_response(*arguments, **options)

    @contextmanager
    def _guarded(self) -> Iterator[None]:
        if (address := (self.host, self.port)) in _silent:
            self.disconnect()  # type: ignore[no-untyped-call]
            raise redis.ConnectionError(f"{self.host}:{self.port} does not answer")
        try:
            yield
        except redis.TimeoutError:
            with _marking:
                if address not in _silent:
                    _silent.add(address)
                    threading.Thread(target=self._await_answer, name="a silent shard", daemon=True).start()
            raise

    def _await_answer(self) -> None:
        """A refusal will do, since that holds up nobody."""
        while True:
            probe = self._probe()
            try:
                probe.connect()
                probe.send_command("PING")
                probe.read_response()
            except redis.TimeoutError:
                time.sleep(0.1)
                continue
            except redis.RedisError:
                pass
            finally:
                probe.disconnect()
            _silent.discard((self.host, self.port))
            return


class _TlsCircuitBreaker(_CircuitBreaker, redis.SSLConnection):
    _unguarded = redis.SSLConnection


class Cluster:
    """Connects at first use, like the other clients, so that a process can start during an outage."""

    register_script, lock = redis.Redis.register_script, redis.Redis.lock

    def __init__(self, addresses: Iterable[Address], options: dict[str, Any]) -> None:
        self._addresses, self._options = list(addresses), options
        self._connected: redis.RedisCluster | None = None
        self._connecting = threading.Lock()

    @property
    def _client(self) -> Any:
        with self._connecting:
            if self._connected is None:
                self._connected = redis.RedisCluster(
                    startup_nodes=[ClusterNode(*address) for address in self._addresses],  # type: ignore[no-untyped-call]
                    dynamic_startup_nodes=False,
                    require_full_coverage=False,
                    retry=Retry(NoBackoff(), 1),  # which is how the client follows a failover
                    connection_class=_TlsCircuitBreaker if self._options.get("ssl") else _CircuitBreaker,
                    **self._options,
                )
            return self._connected

    def __getattr__(self, name: str) -> Any:
        return getattr(self._client, name)

    def shards(self, refresh: bool = False) -> dict[Address | None, list[int]]:
        """The partitions of each primary as last known, and under None those that no server has."""
        client, found = self._client, dict[Address | None, list[int]]()
        for partition, names in enumerate(keys.OF):
            address = None
            if refresh:
                with suppress(*FAILURES):
                    self.locate(partition)
            with suppress(RedisClusterException):
                if node := client.get_node_from_key(names.marks):
                    address = node.host, node.port
            found.setdefault(address, []).append(partition)
        return found

    def locate(self, partition: int) -> Address:
        """Raises unless its server answers. Asking is what makes the client learn of a move."""
        self._client.exists(key := keys.OF[partition].marks)
        node = self._client.get_node_from_key(key)
        return node.host, node.port

    def ping(self) -> bool:
        """Whether any shard answers."""
        return bool(self._ask_any(self.locate))

    def time(self) -> Any:
        """By the first shard that answers."""
        node_of = self._client.get_node_from_key
        return self._ask_any(lambda at: self._client.time(target_nodes=node_of(keys.OF[at].marks)))

    def script_load(self, script: str) -> str:
        """On each shard that answers. The others are given it when they first need it."""
        for node in self._client.get_primaries():
            with suppress(*FAILURES):
                self._client.get_redis_connection(node).script_load(script)
        return sha1(script.encode(), usedforsecurity=False).hexdigest()

    def _ask_any(self, ask: Callable[[int], Any]) -> Any:
        *others, last = (partitions[0] for partitions in self.shards().values())
        for partition in others:
            with suppress(*FAILURES):
                return ask(partition)
        return ask(last)

    def get_encoder(self) -> Encoder:
        return Encoder("utf-8", "strict", False)  # type: ignore[no-untyped-call]

    def close(self) -> None:
        connected, self._connected = self._connected, None
        if connected:
            connected.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


class _PartitionConnection(redis.asyncio.Connection):
    """Finds its server each time it connects, as a connection under Sentinel does."""

    def __init__(self, locate: Callable[[], Address], **options: Any) -> None:
        super().__init__(**options)
        self._locate = locate

    async def connect(self) -> None:
        if not self.is_connected:
            self.host, self.port = await asyncio.to_thread(self._locate)
        await super().connect()  # type: ignore[no-untyped-call]

    async def read_response(self, *arguments: Any, **options: Any) -> Any:
        try:
            return await super().read_response(*arguments, **options)
        except MovedError:
            await self.disconnect()
            raise


class _TlsPartitionConnection(_PartitionConnection, redis.asyncio.SSLConnection):
    pass


class AsyncCluster:
    """A plain client for each partition.

    redis-py's own would make every call wait while it asks a hung server for the cluster's layout.
    """

    def __init__(self, cluster: Cluster, options: dict[str, Any]) -> None:
        self.cluster, options = cluster, dict(options)
        kind = _TlsPartitionConnection if options.pop("ssl", False) else _PartitionConnection
        pools = (
            redis.asyncio.ConnectionPool(kind, locate=partial(cluster.locate, partition), **options)
            for partition in range(keys.PARTITIONS)
        )
        self.clients = list(map(redis.asyncio.Redis.from_pool, pools))
