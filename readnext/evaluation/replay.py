"""One pass over a log, in which every recommender replies to the same requests."""

from collections.abc import Iterable, Mapping
from typing import IO
from zlib import crc32

from msgspec import Struct, structs

from readnext.errors import UserError
from readnext.evaluation import predictions
from readnext.evaluation.anonymity import Anonymiser
from readnext.evaluation.config import EvaluationConfig
from readnext.evaluation.ground_truth import GroundTruth, LabelledEvent, is_request_only
from readnext.evaluation.offline import OfflineSite
from readnext.evaluation.predictions import Predictions
from readnext.evaluation.request_log import DEPTH, SLOTS, Outcomes, RequestLog
from readnext.feed.messages import Article, Message, PageMessage, Request
from readnext.recommenders.base import Chain, Publisher
from readnext.serving.placements import Placement

MAX_PUBLISHERS = 1000

_PAGE_FIELDS = len(PageMessage.__struct_fields__)


class PredictionsOutput(Struct):
    """Where the recommenders' predictions go, and how many of each list."""

    file: IO[bytes]
    length: int = SLOTS


class Sites(dict[str, OfflineSite]):
    """By publisher, each made when it is first asked for."""

    def __init__(self, config: EvaluationConfig, chains: Mapping[str, Chain]) -> None:
        self._config, self._chains, self._zone = config, chains, config.zone()

    def __missing__(self, publisher: str) -> OfflineSite:
        if len(self) == MAX_PUBLISHERS:
            raise UserError(
                f"the log names over {MAX_PUBLISHERS} publishers: for one site, pass --column publisher="
            )
        config = self._config
        language = config.language and config.language.lower()
        settings = Publisher(publisher, language, self._zone, config.max_age)
        site = self[publisher] = OfflineSite(settings, self._chains, config.publish_every)
        return site


class Replay:
    def __init__(
        self,
        config: EvaluationConfig,
        chains: Mapping[str, Chain],
        files: Mapping[str, Predictions],
        output: PredictionsOutput | None = None,
    ) -> None:
        self._config, self._chains, self._files, self._output = config, chains, files, output
        self._truth = GroundTruth(config.ctr_window)
        self._is_official = any(file.is_official for file in files.values())
        self._sites = Sites(config, chains)
        self._log = RequestLog()
        self._served = {
            f"{spec} at diversity {level:g}" if level else spec: (spec, Placement(diversity=level))
            for spec in chains
            for level in (0, *config.diversity)
        }
        self._log.outcomes = {name: Outcomes(name in self._served) for name in (*self._served, *files)}

    def run(self, messages: Iterable[Message]) -> RequestLog:
        log, sites, share = self._log, self._sites, self._config.anonymous
        anonymiser = Anonymiser(share)
        for message, event in self._truth.label(messages, *self._config.window()):
            site = sites[message.publisher]
            seen = anonymiser.hide(message) if share else message
            site.add(seen)
            if isinstance(message, Article):
                log.add_article(message.publisher, message.id, views=0)
            elif isinstance(message, PageMessage) and message.is_view:
                log.add_article(message.publisher, message.article, views=1)
            if (
                event
                and isinstance(seen, PageMessage)
                and (not self._is_official or is_request_only(message))
                and self._is_sampled(event.message)
            ):
                self._score(event, seen, site)
        return log

    def _is_sampled(self, page: PageMessage) -> bool:
        share = self._config.sample
        return share == 1 or crc32((page.reader or str(page.time)).encode()) < share * 2**32

    def _score(self, event: LabelledEvent, seen: PageMessage, site: OfflineSite) -> None:
        """`seen` is the event's message as the recommenders are given it."""
        page, next_read = event.message, event.next_read
        is_scored, is_request = next_read is not None, isinstance(page, Request)
        can_hit = is_request and event.can_hit
        if is_scored or is_request:
            self._log.add_request(page, is_scored, is_request, is_scored or can_hit)
        if not (is_scored or can_hit):
            return  # every list would miss, so none is made
        request = Request(*structs.astuple(seen)[:_PAGE_FIELDS])
        request.previous = seen.previous
        request.limit, request.opens_page = DEPTH if is_scored else SLOTS, page.is_view
        for number, name in enumerate(self._log.outcomes):
            if name in self._served:
                spec, placement = self._served[name]
                slots = site.ask(request, spec, placement=placement)
                articles, own = slots.articles, slots.filled_by[:SLOTS].count(spec)
                if is_scored and self._output:
                    self._write(self._output, page, articles, name)
            else:
                given = self._files[name].take(page, uses_up=is_scored)
                articles, own = list(given or ()), 0
                self._log.outcomes[name].missing += is_scored and given is None
            hits = self._truth.claim_hits(page, articles[:SLOTS], number) if can_hit else 0
            self._log.add_outcome(name, next_read, articles, hits, own)
            if is_scored:
                exposure = self._log.outcomes[name].exposure[page.publisher]
                exposure.add(articles[:SLOTS], site.state.cards, page.time)

    def _write(self, output: PredictionsOutput, page: PageMessage, articles: list[str], name: str) -> None:
        publisher = page.publisher if page.publisher != self._config.publisher else None
        recommender = name if len(self._served) > 1 else None
        output.file.write(predictions.format_line(page, articles[: output.length], publisher, recommender))
