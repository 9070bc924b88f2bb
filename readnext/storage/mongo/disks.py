"""When MongoDB's disks will be full. The server reports on them itself, so it may be on any host."""

from collections.abc import Sequence
from contextlib import suppress
from statistics import median
from typing import NamedTuple

from msgspec import Struct
from pymongo.errors import OperationFailure

from readnext.durations import DAY, HOUR, MINUTE, SECOND
from readnext.storage.connect import Document, Mongo
from readnext.storage.redis.streams import time_at

COLLECTION = "disks"
FORMAT = 1
WARNING_DAYS, URGENT_DAYS = 30, 3
_RESERVE = 200_000_000  # MongoDB stops when it cannot begin another 100 MB file of its journal
_SAMPLE_EVERY = 15 * MINUTE
_MIN_SAMPLES = 5
_WINDOWS = DAY, 7 * DAY  # the first notices a surge, and the second outlasts a quiet weekend


class Sample(NamedTuple):
    time: int
    used: int
    is_expiring: bool = False
    """Whether retention was deleting messages, which changes the growth."""


class Disk(Struct):
    shard: str
    """Empty unless MongoDB is sharded."""
    free: int
    growth: float | None
    """In bytes a day. None until it has been watched for an hour."""
    days_left: float | None
    """None unless it is going to be full."""

    @property
    def state(self) -> str:
        free = f"{_size(self.free)} free" + (f" on shard {self.shard}" if self.shard else "")
        if self.growth is None:
            return f"{free}, and a forecast needs an hour of running"
        if self.growth <= 0:
            return f"{free}, and not growing"
        levels_off = " until retention begins" if self.days_left is None else ""
        return f"{free}, and growing by {_size(self.growth)} a day{levels_off}"

    @property
    def time_left(self) -> str:
        days = self.days_left or 0
        return f"{days:.1f} days" if days < 10 else f"{int(days):,} days" if days < 3650 else "10+ years"

    def is_full_within(self, days: float) -> bool:
        return self.days_left is not None and self.days_left < days


def forecast(
    shard: str, free: int, samples: Sequence[Sample], retention: int | None = None, stored: int = 0
) -> Disk:
    """The archive levels off once it holds `retention` of today's traffic, in place of what is `stored`."""
    last = samples[-1]
    alike = [each for each in samples if each.is_expiring == last.is_expiring]
    windows = ([each for each in alike if last.time - each.time <= window] for window in _WINDOWS)
    growth = max((_growth(window) for window in windows if len(window) >= _MIN_SAMPLES), default=None)
    if free <= _RESERVE:
        return Disk(shard, free, growth, 0)
    if growth is None or growth <= 0:
        return Disk(shard, free, growth, None)
    days = (free - _RESERVE) / growth
    if retention and not last.is_expiring and growth * retention / DAY < free - _RESERVE + stored:
        return Disk(shard, free, growth, None)
    return Disk(shard, free, growth, days)


def _growth(samples: Sequence[Sample]) -> float:
    """The median slope across a quarter of the samples. One jump, such as an import, is in too few."""
    pairs = zip(samples, samples[len(samples) // 4 :], strict=False)
    return median((b.used - a.used) / (b.time - a.time) * DAY for a, b in pairs)


def _size(count: float) -> str:
    return f"{count / 1e9:,.1f} GB" if count >= 1e9 else f"{count / 1e6:.1f} MB"


class Disks:
    def __init__(self, mongo: Mongo) -> None:
        self._mongo = mongo
        self._documents = mongo[COLLECTION]
        """One document for each shard, with its forecast and a week of samples."""

    def forecasts(self) -> list[Disk]:
        found = self._documents.find({"format": FORMAT}, {"samples": False}).sort("_id")
        return [Disk(each["_id"], int(each["free"]), each["growth"], each["days_left"]) for each in found]

    def sample(self, retention: int | None) -> None:
        """Does nothing until the next sample is due, so any number of workers may call it."""
        now = round(self._mongo.command("hello")["localTime"].timestamp() * SECOND)
        if self._documents.find_one({"sampled": {"$gt": now - _SAMPLE_EVERY, "$lte": now}}, ["_id"]):
            return
        by_shard = self._stats()
        is_expiring = bool(by_shard and retention and self._oldest(now) < now - retention + HOUR)
        for shard, stats in by_shard.items():
            saved = self._documents.find_one({"_id": shard, "format": FORMAT}) or {"samples": []}
            samples = [Sample(*each) for each in saved["samples"] if 0 < now - each[0] <= max(_WINDOWS)]
            samples.append(Sample(now, int(stats["fsUsedSize"]), is_expiring))
            free = int(stats["fsTotalSize"] - stats["fsUsedSize"])
            disk = forecast(shard, free, samples, retention, int(stats["totalSize"]))
            document = {"format": FORMAT, "sampled": now, "samples": samples, "free": disk.free}
            document |= {"growth": disk.growth, "days_left": disk.days_left}
            self._documents.replace_one({"_id": shard}, document, upsert=True)
        self._documents.delete_many({"_id": {"$nin": list(by_shard)}})

    def _stats(self) -> dict[str, Document]:
        """By shard. A hosted service may refuse them, or leave the disk out."""
        with suppress(OperationFailure):
            stats = self._mongo.command("dbStats")
            shards = stats.get("raw", {"": stats})
            return {name.partition("/")[0]: own for name, own in shards.items() if own.get("fsTotalSize")}
        return {}

    def _oldest(self, now: int) -> int:
        """When the oldest message came that retention can delete."""
        query = {"is_article": {"$ne": True}}
        oldest = self._mongo["messages"].find_one(query, ["position"], sort=[("position", 1)])
        return time_at(int(oldest["position"])) if oldest else now
