"""A recommender that has learnt from a log, and answers in this process as a gateway would."""

from collections.abc import Sequence

from readnext.catalogue.history import with_view
from readnext.errors import UserError, summary, unknown
from readnext.evaluation.config import EvaluationConfig
from readnext.evaluation.offline import OfflineSite
from readnext.evaluation.replay import Sites
from readnext.feed import links, sources
from readnext.feed.files import refuse
from readnext.feed.messages import Request
from readnext.recommenders.base import Chain


class TrainedRecommender:
    def __init__(self, config: EvaluationConfig, chain: Chain) -> None:
        self.name = chain[0][0]
        self._sites = Sites(config, {self.name: chain})
        log = sources.load(config.data, config, (lambda _: None) if config.skip_bad_lines else refuse)
        for message in log.messages(lambda _: None):
            self._sites[message.publisher].add(message)
        if not self._sites:
            raise UserError("the log holds nothing to learn from")
        for site in self._sites.values():
            site.publish()
        self.input = log.summary

    def recommend(
        self,
        article: str | int | None = None,
        reader: str | int | None = None,
        *,
        limit: int = 6,
        history: Sequence[str | int] = (),
        category: str | None = None,
        region: str | None = None,
        device: str | None = None,
        publisher: str | None = None,
    ) -> list[str]:
        """The ids of what to read after `article`, as of the log's end. Asking teaches the model nothing.

        `history` is what was read just before, oldest first. It adds to what the log tells of `reader`.
        """
        if limit < 0:
            raise UserError("the limit cannot be negative")
        if isinstance(history, str):
            raise UserError("the history is a list of articles")
        site = self._site(publisher)
        catalogue = site.learner.catalogue

        def id_of(given: str | int) -> str:
            name = links.shorten(links.normalise(str(given)))
            return catalogue.resolve(name) or name

        page = None if article is None else id_of(article)
        earlier = list(map(id_of, history))
        request = Request(
            site.learner.publisher.id,
            catalogue.now + len(earlier) + 1,
            reader=None if reader is None else str(reader),
            article=page,
            region=region,
            device=device,
            limit=limit,
            category=category,
            previous=earlier[-1] if earlier else None,
        )
        read = site.learner.readers.histories.get(request.reader or "", {})
        if request.reader or earlier:
            for time, id in enumerate(filter(None, (*earlier, page)), catalogue.now + 1):
                read = with_view(read, id, time)
        return site.ask(request, self.name, read).articles

    def _site(self, publisher: str | None) -> OfflineSite:
        if publisher is None and len(self._sites) > 1:
            raise UserError(f"the log has several publishers: name one of {summary(sorted(self._sites))}")
        if publisher is not None and str(publisher) not in self._sites:
            raise unknown("publisher", str(publisher), self._sites)
        return self._sites[next(iter(self._sites)) if publisher is None else str(publisher)]

    def __repr__(self) -> str:
        return f"<{self.name}, trained on {self.input.views:,} views>"
