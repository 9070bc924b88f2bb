"""Answers a stored request from the mirrored lists, and puts the reply on record."""

import time
from collections import Counter

from msgspec import structs

from readnext.analytics.frequency_cap import STATISTICS
from readnext.catalogue.cards import Need
from readnext.feed.messages import PageMessage, Reply, Request
from readnext.gateway.addresses import Pseudonyms
from readnext.gateway.cache import ModelCache
from readnext.gateway.ingest.ingestor import Ingestor
from readnext.gateway.variant_router import VariantRouter
from readnext.process import log
from readnext.recommenders.base import Chain
from readnext.serving.frequency_cap import giving_way, resting
from readnext.serving.reply import Slots, choose
from readnext.settings import Settings
from readnext.storage.redis.streams import REPLY, Delivery, ReaderContext

_PAGE_FIELDS = len(PageMessage.__struct_fields__)


class RecommendationService:
    def __init__(self, settings: Settings, intake: Ingestor, mirror: ModelCache) -> None:
        self.figures: Counter[str] = Counter()
        self.clocks: dict[str, int | None] = {}
        """The publishers' clocks as last seen, for when Redis cannot be asked."""
        self.pseudonyms = Pseudonyms(settings.feed_secret)
        self._settings, self._intake, self._mirror = settings, intake, mirror
        self._lineups = VariantRouter(settings, mirror)
        self._faulty: set[str] = set()

    async def prepare(self) -> None:
        """Waits until the running experiments' recommenders are ready."""
        await self._lineups.catch_up()

    def answer(
        self,
        delivery: Delivery,
        request: Request,
        known: ReaderContext | None,
        began_ns: int,
        need: Need = None,
        client: str = "",
    ) -> Reply:
        """Without `known` the reply is degraded: it may hold articles that the reader has read.

        `client` is the address of a public key's caller.
        """
        is_degraded = known is None
        if known is None:
            stamp = request.time or delivery.received + (self.clocks.get(request.publisher) or 0)
            known = ReaderContext(
                stamp, {request.article: stamp} if request.reader and request.article else {}, {}
            )
        request.time = known.time
        # An unknown reader is dealt afresh with each request.
        chain, phase, variant, share = self._lineups.arm_for(request.publisher, request.reader or delivery.id)
        slots = self._choose(request, known, chain, need)
        reply = Reply(*structs.astuple(request)[:_PAGE_FIELDS])
        reply.request, reply.limit, reply.recommender = delivery.id, request.limit, chain[0][0]
        reply.articles, reply.filled_by = tuple(slots.articles), tuple(slots.filled_by)
        reply.latency_us, reply.degraded = (time.perf_counter_ns() - began_ns) // 1000, is_degraded
        reply.phase, reply.variant, reply.share = phase, variant, share
        reply.reports_shown = request.reports_shown
        if client:
            reply.sender = self.pseudonyms.for_day(request.publisher, client, delivery.received)
            if phase and request.reader:
                reply.phase_sender = self.pseudonyms.for_phase(request.publisher, client, phase)
        reply.keywords = {}  # bulky, and the request has them
        self._intake.record(Delivery(f"{delivery.id}.reply", delivery.received, REPLY, reply))
        self.figures["replies"] += 1
        self.figures["degraded"] += is_degraded
        return reply

    def _choose(self, request: Request, known: ReaderContext, chain: Chain, need: Need) -> Slots:
        shelf = self._mirror.shelves.get(request.publisher, {})
        max_age = self._settings.of(request.publisher).max_age
        note = known.notes.get(STATISTICS)
        asked = giving_way(chain, resting(note, known.time)) if note else chain
        try:
            return choose(request, known.history, known.notes, asked, shelf, max_age, need)
        except Exception:  # a faulty recommender costs its own slots, not the reply
            if chain[0][0] not in self._faulty:
                self._faulty.add(chain[0][0])
                log.exception("%s failed, so its fallback answers", chain[0][0])
            return self._choose(request, known, chain[1:], need) if chain[1:] else Slots([], [])
