"""The publishers who have room however full their partition is, and those who found none."""

from readnext.durations import DAY
from readnext.storage.connect import Mongo
from readnext.storage.mongo.api_keys import ApiKeys
from readnext.storage.mongo.editorial import RuleStore
from readnext.storage.mongo.experiments import ExperimentStore
from readnext.storage.mongo.import_versions import ImportVersion
from readnext.storage.mongo.placements import PlacementStore
from readnext.storage.redis import keys, shards
from readnext.storage.stores import Stores

REMEDY = "Give it a key, name it in the settings, or raise publishers_per_partition."


def registered(mongo: Mongo) -> set[str]:
    """Those whom an operator has given a key, rules, a placement, an experiment or an import."""
    return {
        *mongo[ApiKeys.collection].distinct("publisher", {"revoked": None}),
        *mongo[RuleStore.collection].distinct("publisher"),
        *mongo[PlacementStore.collection].distinct("publisher"),
        *ExperimentStore(mongo).publishers(),
        # Not during its first import: its models would take a core to learn what they must learn again.
        *mongo[ImportVersion.collection].distinct("_id", {"edition": {"$exists": True}}),
    }


def turned_away(stores: Stores) -> list[str]:
    """Those who found no room in the last day, and have none yet. The latest come first."""
    since, admitted = stores.registry.now() - DAY, stores.streams.clocks()

    def read(partitions: list[int]) -> dict[str, float]:
        with stores.redis.pipeline(transaction=False) as pipeline:
            for partition in partitions:
                pipeline.zrangebyscore(keys.OF[partition].turned_away, since, "+inf", withscores=True)
            return {id.decode(): at for page in pipeline.execute() for id, at in page}

    times = shards.gather(stores.redis, read)
    return sorted(times.keys() - admitted.keys(), key=lambda id: (-times[id], id))
