"""What a gateway's routes share."""

from readnext.gateway.addresses import ProxyDetector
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
        self.intake = Ingestor(self.redis, spool, articles, settings.deadline)
        self.mirror = ModelCache(self.redis)
        self.desk = RecommendationService(settings, self.intake, self.mirror)
        self.proxy_detector = ProxyDetector()
