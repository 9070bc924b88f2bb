"""Answers a stored request from the cache, and records the reply."""

import time
from collections import Counter

from msgspec import structs

from readnext.catalogue.cards import Need
from readnext.feed.messages import DEFAULT_PLACEMENT, PageMessage, Reply, Request
from readnext.gateway.addresses import Pseudonyms
from readnext.gateway.cache import ModelCache
from readnext.gateway.ingest.ingestor import Ingestor
from readnext.gateway.variant_router import VariantRouter
from readnext.process import log
from readnext.recommenders.base import Chain
from readnext.serving.frequency_cap import capped_articles, demote
from readnext.serving.interleaving import TeamDraft
from readnext.serving.reply import Slots, choose
from readnext.settings import Settings
from readnext.storage.redis.streams import REPLY, Delivery, ReaderContext

_PAGE_FIELDS = len(PageMessage.__struct_fields__)


class RecommendationService:
    def __init__(
        self,
        settings: Settings,
        ingestor: Ingestor,
        cache: ModelCache,
        pseudonyms: Pseudonyms,
        counters: Counter[str],
    ) -> None:
        self._settings, self._ingestor, self._cache = settings, ingestor, cache
        self._pseudonyms, self._counters = pseudonyms, counters
        self.variants = VariantRouter(settings, cache)
        self._faulty: set[str] = set()

    async def prepare(self) -> None:
        """Waits until the running experiments' recommenders are ready."""
        await self.variants.catch_up()

    def place(self, request: Request) -> None:
        """Settles the request's placement, before it is stored."""
        if request.widget and not request.placement:
            request.placement = self.variants.placements_of(request.publisher).by_widget.get(request.widget)
        if request.placement == DEFAULT_PLACEMENT:
            request.placement = None

    def answer(
        self,
        delivery: Delivery,
        request: Request,
        context: ReaderContext | None,
        began_ns: int,
        need: Need = None,
        client: str = "",
    ) -> Reply:
        """Without `context` the reply is degraded: it may hold articles that the reader has read.

        Send it `when_spooled`. `client` is the address of a public key's caller.
        """
        is_degraded = context is None
        if context is None:
            stamp = request.time or delivery.received + self._ingestor.clocks.offset(request.publisher)
            context = ReaderContext(
                stamp, {request.article: stamp} if request.reader and request.article else {}, {}
            )
        request.time = context.time
        # An unknown reader is assigned anew with each request.
        arm = self.variants.arm_for(
            request.publisher, request.reader or delivery.id, request.placement or DEFAULT_PLACEMENT
        )
        draft = TeamDraft(delivery.id) if arm.teams else None
        slots = self.choose(request, context, arm.chain, need, draft, arm.rival)
        reply = Reply(*structs.astuple(request)[:_PAGE_FIELDS])
        reply.request, reply.limit, reply.recommender = delivery.id, request.limit, arm.recommender
        reply.articles, reply.filled_by = tuple(slots.articles), tuple(slots.filled_by)
        reply.latency_us, reply.degraded = (time.perf_counter_ns() - began_ns) // 1000, is_degraded
        reply.phase, reply.variant, reply.share = arm.phase, arm.variant, arm.share
        if draft:
            names = {slot: arm.teams[team] for slot, team in draft.teams.items()}
            reply.teams = tuple(names.get(slot, "") for slot in range(len(slots.articles)))
        reply.reports_shown, reply.placement = request.reports_shown, request.placement
        reply.previous = request.previous
        if slots.explored:
            reply.explored = slots.explored_slots()
        if client:
            reply.sender = self._pseudonyms.for_day(request.publisher, client, delivery.received)
            if arm.phase and (request.reader or draft):
                reply.phase_sender = self._pseudonyms.for_phase(request.publisher, client, arm.phase)
        reply.keywords = {}  # bulky, and the request has them
        self._ingestor.record(Delivery(f"{delivery.id}.reply", delivery.received, REPLY, reply))
        self._counters["replies"] += 1
        self._counters["degraded"] += is_degraded
        return reply

    def choose(
        self,
        request: Request,
        context: ReaderContext,
        chain: Chain,
        need: Need,
        draft: TeamDraft | None = None,
        rival: Chain = (),
    ) -> Slots:
        """Leaves no trace. A placement that is gone has nothing: another's filters might hide less."""
        placement = self.variants.placements_of(request.publisher).get(request.placement or DEFAULT_PLACEMENT)
        if placement is None or not chain:
            return Slots([], [], {})
        state = self._cache.state_of(request.publisher)
        max_age = self._settings.of(request.publisher).max_age
        capped = capped_articles(context.notes, context.time)
        asked = demote(self._cache.local.ahead_of_stale(request.publisher, chain), capped, state.cards)
        rival = rival and demote(
            self._cache.local.ahead_of_stale(request.publisher, rival), capped, state.cards
        )
        try:
            return choose(
                request,
                context.history,
                context.notes,
                asked,
                state,
                max_age,
                need,
                None,
                placement,
                draft,
                rival,
            )
        except Exception:  # a faulty recommender costs its own slots, not the reply
            if draft:  # either may be at fault, so the first answers alone, for no team
                draft.teams.clear()
                if (label := f"{chain[0][0]} + {rival[0][0]}") not in self._faulty:
                    self._faulty.add(label)
                    log.exception("%s failed, so the list is not interleaved", label)
                return self.choose(request, context, chain, need)
            if chain[0][0] not in self._faulty:
                self._faulty.add(chain[0][0])
                log.exception("%s failed, so its fallback answers", chain[0][0])
            return self.choose(request, context, chain[1:], need) if chain[1:] else Slots([], [], {})
