"""What a gateway's routes share."""

from collections import Counter

from readnext.gateway.addresses import ProxyDetector, Pseudonyms
from readnext.gateway.cache import ModelCache
from readnext.gateway.ingest.ingestor import Ingestor
from readnext.gateway.ingest.spool import ARTICLES, Spool
from readnext.gateway.recommendation import RecommendationService
from readnext.process import private_folder
from readnext.settings import Settings
from readnext.storage.connect import open_async_redis


class Services:
    def __init__(self, settings: Settings) -> None:
        self.settings = settings
        self.redis = open_async_redis(settings.redis)
        spool, articles = (Spool(private_folder(settings.dir / name)) for name in ("spool", ARTICLES))
        self.ingestor = Ingestor(self.redis, spool, articles, settings.deadline)
        self.cache = ModelCache(self.redis)
        self.counters: Counter[str] = Counter()
        self.clocks: dict[str, int | None] = {}
        """The publishers' clocks as last seen, for when Redis cannot be asked."""
        self.pseudonyms, self.proxy_detector = Pseudonyms(settings.feed_secret), ProxyDetector()
        self.recommendations = RecommendationService(
            settings, self.ingestor, self.cache, self.pseudonyms, self.counters, self.clock_offset
        )

    def clock_offset(self, publisher: str) -> int:
        """How far the publisher's clock was from the wall clock when last seen."""
        return self.clocks.get(publisher) or 0
