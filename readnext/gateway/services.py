"""What a gateway's routes share."""

from collections import Counter

from readnext.gateway.addresses import ProxyDetector, Pseudonyms
from readnext.gateway.api.limits import RateLimit, VoteDeduplicator
from readnext.gateway.cache import ModelCache
from readnext.gateway.database import Database
from readnext.gateway.ingest.ingestor import Ingestor
from readnext.gateway.recommendation import RecommendationService
from readnext.settings import Settings
from readnext.storage.connect import open_async_redis


class Services:
    def __init__(self, settings: Settings) -> None:
        self.settings = settings
        self.redis = open_async_redis(settings.redis)
        self.database = Database(settings)
        self.cache = ModelCache(self.redis)
        self.ingestor = Ingestor(self.redis, settings, self.cache.loading, self.cache.local.add)
        self.counters: Counter[str] = Counter()
        self.rate_limit, self.votes = RateLimit(), VoteDeduplicator()
        self.pseudonyms, self.proxy_detector = Pseudonyms(settings.feed_secret), ProxyDetector()
        self.recommendations = RecommendationService(
            settings, self.ingestor, self.cache, self.pseudonyms, self.counters
        )
