"""What a gateway's routes share."""

from readnext.gateway.addresses import ProxyDetector
from readnext.gateway.desk import Desk
from readnext.gateway.intake import Intake
from readnext.gateway.mirror import Mirror
from readnext.gateway.spool import ARTICLES, Spool
from readnext.process import private_folder
from readnext.settings import Settings
from readnext.storage.connect import open_async_redis


class Services:
    def __init__(self, settings: Settings) -> None:
        self.settings = settings
        self.redis = open_async_redis(settings.redis)
        spool, articles = (Spool(private_folder(settings.dir / name)) for name in ("spool", ARTICLES))
        self.intake = Intake(self.redis, spool, articles, settings.deadline)
        self.mirror = Mirror(self.redis)
        self.desk = Desk(settings, self.intake, self.mirror)
        self.proxy_detector = ProxyDetector()
