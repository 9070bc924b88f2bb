"""Clients for Redis and MongoDB. Every call but a scan has a time limit, and callers do their own retrying.

A Redis URL is `redis://`, `rediss://` (TLS) or `unix://` for one server. `+sentinel` or `+cluster` after the
scheme takes several hosts: `rediss+sentinel://:PASSWORD@a:26379,b:26379/SERVICE?ssl_ca_certs=FILE`.
"""

import re
from collections.abc import Callable, Sequence
from functools import cached_property, partial
from typing import Any, Self, cast

import redis
import redis.asyncio
from pymongo import MongoClient, ReadPreference
from pymongo.database import Database
from pymongo.errors import ConfigurationError, PyMongoError
from redis.asyncio.connection import AbstractConnection
from redis.asyncio.retry import Retry as AsyncRetry
from redis.backoff import NoBackoff
from redis.connection import Encoder, parse_url  # type: ignore[attr-defined]
from redis.exceptions import RedisClusterException
from redis.retry import Retry

from readnext.errors import UserError

OUTAGES = (redis.RedisError, RedisClusterException, PyMongoError, OSError)

# A cluster's client stands in for these, given commands that keep within one hash tag.
Redis = redis.Redis
AsyncRedis = redis.asyncio.Redis
Document = dict[str, Any]
Mongo = Database[Document]

_REDIS_OPTIONS: dict[str, Any] = {"socket_connect_timeout": 1, "max_connections": 256, "protocol": 2}
_MONGO_SOCKET_TIMEOUT_MS = 60_000
_MULTI_HOST_URL = re.compile(r"(rediss?)\+(sentinel|cluster)://([^/?]*@)?([^/?@]+)/?([^?]*)(\?.*)?")


def open_redis(url: str) -> Redis:
    return cast(Redis, _open(redis, url, Retry, socket_timeout=3))


def open_async_redis(url: str) -> AsyncRedis:
    """Callers wrap their calls in `asyncio.timeout`, which is cheaper than the client's own."""
    return cast(AsyncRedis, _open(redis.asyncio, url, AsyncRetry, socket_timeout=None))


def open_mongo(url: str, may_scan: bool = False) -> Mongo:
    """A scan is silent until it has found a batch, so it has no limit.

    The driver's heartbeat still ends it if the server is lost.
    """
    limits: dict[str, Any] = {"serverSelectionTimeoutMS": 3000, "connectTimeoutMS": 3000}
    limits["socketTimeoutMS"] = None if may_scan else _MONGO_SOCKET_TIMEOUT_MS
    try:
        client: MongoClient[Document] = MongoClient(url, tz_aware=True, **limits)
    except (ConfigurationError, ValueError) as error:
        raise UserError(f"mongodb_url: {error}") from None
    # Whatever the URL prefers: a secondary may lack messages that the streams have already dropped.
    return client.get_default_database("readnext", read_preference=ReadPreference.PRIMARY)


async def connectors(
    client: AsyncRedis, keys: Sequence[str]
) -> list[tuple[str, Callable[[], AbstractConnection]]]:
    """For each key, the server that holds it now, and how to make a connection of one's own to it."""
    if not isinstance(client, redis.asyncio.RedisCluster):
        return [("", client.connection_pool.make_connection)] * len(keys)
    await client.initialize()
    await client.nodes_manager.initialize()
    nodes = map(client.get_node_from_key, keys)
    return [(node.name, partial(node.connection_class, **node.connection_kwargs)) for node in nodes]


def primaries(client: Redis) -> list[Redis]:
    """Each server that takes writes, for commands that are about a server and not a key."""
    if isinstance(client, _LazyCluster):
        return [client.get_redis_connection(node) for node in client.get_primaries()]
    return [client]


def _open(library: Any, url: str, retry: Any, socket_timeout: float | None) -> Any:
    options = _REDIS_OPTIONS | {"socket_timeout": socket_timeout}
    try:
        if not (several := _MULTI_HOST_URL.fullmatch(url)):
            return library.Redis.from_url(url, **options)
        scheme, kind, login, hosts, service, query = several.groups("")
        default_port = 26379 if kind == "sentinel" else 6379
        each = [dict(parse_url(f"{scheme}://{login}{host}{query}")) for host in hosts.split(",")]  # type: ignore[no-untyped-call]
        addresses = [(one.pop("host"), one.pop("port", default_port)) for one in each]
    except (ValueError, KeyError):
        raise UserError(
            "redis_url must look like redis://:PASSWORD@HOST:6379, redis+sentinel://A:26379,B:26379/SERVICE "
            "or redis+cluster://A:6379,B:6379, with rediss for TLS"
        ) from None
    options |= each[0]
    if options.pop("connection_class", None):
        options["ssl"] = True
    if kind == "cluster":
        nodes = [library.cluster.ClusterNode(*address) for address in addresses]
        # One retry, which is how the client follows a failover. The other shards serve meanwhile.
        options |= {"retry": retry(NoBackoff(), 1), "require_full_coverage": False}
        create = partial(library.RedisCluster, startup_nodes=nodes, dynamic_startup_nodes=False, **options)
        return _LazyCluster(create) if library is redis else create()
    if not service:
        raise UserError("redis_url names no service: write redis+sentinel://A:26379,B:26379/SERVICE")
    sentinel_options = options | {"socket_timeout": 0.5, "socket_connect_timeout": 0.5, "db": 0}
    sentinel_options["retry"] = retry(NoBackoff(), 0)  # the next sentinel is the retry
    if (password := options.pop("sentinel_password", None)) is not None:
        del sentinel_options["sentinel_password"]
        sentinel_options |= {"username": None, "password": password}
    return library.Sentinel(addresses, sentinel_kwargs=sentinel_options, **options).master_for(service)


class _LazyCluster:
    """Connects at first use, like the other clients, so that a process can start during an outage."""

    register_script = Redis.register_script

    def __init__(self, create: Callable[[], redis.RedisCluster]) -> None:
        self._create = create

    @cached_property
    def _client(self) -> redis.RedisCluster:
        return self._create()

    def __getattr__(self, name: str) -> Any:
        return getattr(self._client, name)

    def get_encoder(self) -> Encoder:
        return Encoder("utf-8", "strict", False)  # type: ignore[no-untyped-call]

    def close(self) -> None:
        if "_client" in vars(self):
            self._client.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()
