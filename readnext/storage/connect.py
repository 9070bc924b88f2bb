"""Clients for Redis and MongoDB. Every call has a time limit, and callers do their own retrying."""

from typing import Any

import redis
import redis.asyncio
from pymongo import MongoClient
from pymongo.database import Database
from pymongo.errors import PyMongoError

OUTAGES = (redis.RedisError, PyMongoError, OSError)

Redis = redis.Redis
AsyncRedis = redis.asyncio.Redis
Mongo = Database[dict[str, Any]]

_REDIS_OPTIONS: dict[str, Any] = {"socket_connect_timeout": 2, "max_connections": 256, "protocol": 2}


def open_redis(url: str) -> Redis:
    return Redis.from_url(url, socket_timeout=5, **_REDIS_OPTIONS)


def open_async_redis(url: str) -> AsyncRedis:
    """Callers wrap their calls in `asyncio.timeout`, which is cheaper than the client's own."""
    return AsyncRedis.from_url(url, socket_timeout=None, **_REDIS_OPTIONS)


def open_mongo(url: str) -> Mongo:
    client: MongoClient[dict[str, Any]] = MongoClient(
        url, tz_aware=True, serverSelectionTimeoutMS=3000, connectTimeoutMS=3000, socketTimeoutMS=60_000
    )
    return client.get_default_database("readnext")
