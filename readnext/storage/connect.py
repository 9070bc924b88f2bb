"""Clients for Redis and MongoDB. Every call but a scan has a time limit, and callers do their own retrying.

A Redis URL is `redis://`, `rediss://` (TLS) or `unix://` for one server. `+sentinel` or `+cluster` after the
scheme takes several hosts: `rediss+sentinel://:PASSWORD@a:26379,b:26379/SERVICE?ssl_ca_certs=FILE`.
"""

import asyncio
import re
from collections.abc import Callable
from contextlib import suppress
from typing import Any, cast

import redis
import redis.asyncio
from pymongo import MongoClient, ReadPreference
from pymongo.database import Database
from pymongo.errors import ConfigurationError, PyMongoError
from redis.asyncio.connection import AbstractConnection
from redis.asyncio.retry import Retry as AsyncRetry
from redis.backoff import NoBackoff
from redis.connection import parse_url
from redis.retry import Retry
from redis.sentinel import SentinelManagedConnection

from readnext.errors import UserError
from readnext.storage.cluster import FAILURES, AsyncCluster, Cluster
from readnext.storage.redis import keys

OUTAGES = (*FAILURES, PyMongoError, OSError)

# A cluster's client stands in for these, given commands that keep within one hash tag.
Redis = redis.Redis
AsyncRedis = redis.asyncio.Redis
Connector = Callable[[], AbstractConnection]
Document = dict[str, Any]
Mongo = Database[Document]

_REDIS_OPTIONS: dict[str, Any] = {"socket_connect_timeout": 1, "max_connections": 256, "protocol": 2}
_SHARD_SECONDS = 1
_MONGO_SOCKET_TIMEOUT_MS = 60_000
_MULTI_HOST_URL = re.compile(r"(rediss?)\+(sentinel|cluster)://([^/?]*@)?([^/?@]+)/?([^?]*)(\?.*)?")


def open_redis(url: str, is_patient: bool = False) -> Redis:
    """On a cluster it soon gives up on a shard, since the others wait meanwhile. A command may be patient."""
    return cast(Redis, _open(redis, url, Retry, 3, 3 if is_patient else _SHARD_SECONDS))


def open_async_redis(url: str) -> AsyncRedis:
    """Use it through `client_of`. Callers wrap calls in `asyncio.timeout`, which is cheaper than its own."""
    return cast(AsyncRedis, _open(redis.asyncio, url, AsyncRetry, None, _SHARD_SECONDS))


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


def client_of(client: AsyncRedis, partition: int) -> AsyncRedis:
    return client.clients[partition] if isinstance(client, AsyncCluster) else client


async def connectors(client: AsyncRedis) -> dict[str, tuple[list[int], Connector]]:
    """For each server, the partitions that it has now, and how to make a connection of one's own to it."""
    if not isinstance(client, AsyncCluster):
        return {"": (list(range(keys.PARTITIONS)), client.connection_pool.make_connection)}
    shards = await asyncio.to_thread(client.cluster.shards, refresh=True)
    return {
        str(at): (own, client.clients[own[0]].connection_pool.make_connection) for at, own in shards.items()
    }


def primaries(client: Redis) -> list[Redis]:
    """Each server that takes writes and answers, for commands that are about a server and not a key."""
    if not isinstance(client, Cluster):
        return [client]
    client.ping()
    found = []
    for partitions in client.shards().values():
        with suppress(*FAILURES):
            found.append(client.get_redis_connection(client.get_node(*client.locate(partitions[0]))))
    return found


def _open(library: Any, url: str, retry: Any, socket_timeout: float | None, shard_timeout: float) -> Any:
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
        cluster = Cluster(addresses, options | {"socket_timeout": shard_timeout})
        return cluster if library is redis else AsyncCluster(cluster, options)
    if not service:
        raise UserError("redis_url names no service: write redis+sentinel://A:26379,B:26379/SERVICE")
    sentinel_options = options | {"socket_timeout": 0.5, "socket_connect_timeout": 0.5, "db": 0}
    sentinel_options["retry"] = retry(NoBackoff(), 0)  # the next sentinel is the retry
    if (password := options.pop("sentinel_password", None)) is not None:
        del sentinel_options["sentinel_password"]
        sentinel_options |= {"username": None, "password": password}
    if library is redis:  # a gateway's own connection already closes at any fault
        options["connection_class"] = _TlsToPrimary if options.pop("ssl", False) else _ToPrimary
    return library.Sentinel(addresses, sentinel_kwargs=sentinel_options, **options).master_for(service)


class _ToPrimary(SentinelManagedConnection):
    """Sentinel replaces a primary that cannot write its log, but leaves it running, and it may recover.

    Only a new connection asks which is the primary now.
    """

    def read_response(self, *arguments: Any, **options: Any) -> Any:
        try:
            return super().read_response(*arguments, **options)
        except redis.ResponseError as error:
            if "MISCONF" not in str(error):
                raise
            self.disconnect()  # type: ignore[no-untyped-call]
            raise redis.ConnectionError(str(error)) from None


class _TlsToPrimary(_ToPrimary, redis.SSLConnection):
    pass
