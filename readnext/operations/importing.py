"""Puts past articles and views into the archive as if they had come at the time, and has models relearn.

They bypass the streams, where they would hold up live traffic and reach the models after newer messages.
"""

from collections import defaultdict, deque
from collections.abc import Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass, field
from functools import lru_cache
from hashlib import blake2b
from itertools import islice

from msgspec import structs

from readnext.catalogue.catalogue import Catalogue
from readnext.catalogue.entry import IDLE_LIMIT
from readnext.catalogue.history import MEMORY
from readnext.durations import NEVER, SECOND
from readnext.feed import links
from readnext.feed.messages import Article, Message, PageMessage, View
from readnext.feed.orp import MAX_ID_LENGTH
from readnext.storage.mongo import erased_readers
from readnext.storage.mongo.catalogue import CatalogueRecords
from readnext.storage.mongo.import_versions import ImportVersion
from readnext.storage.redis import keys
from readnext.storage.redis.streams import Delivery, encode, position_at
from readnext.storage.stores import Stores

KIND = "import"

_CHUNK = 25_000
_WRITERS = 3  # so that Redis and MongoDB each take a chunk while others are encoded and read
_PAGE_FIELDS = len(PageMessage.__struct_fields__)
_DIGESTED_FIELDS = 17  # of an article: with any added since, an earlier import's ids would not come again

_Placed = tuple[list[int], list[Delivery]]
"""Deliveries, after their positions in the archive."""

_article_id = lru_cache(maxsize=100_000)(links.article_id)


@dataclass
class ImportCounts:
    publishers: list[str] = field(default_factory=list)
    views: int = 0
    articles: int = 0
    """Each once, however many versions of it were added."""
    repeated: int = 0
    in_future: int = 0
    erased: int = 0
    past_retention: int = 0
    is_stale: bool = False
    """Whether all that was added is too old for the catalogue."""


class Importer:
    def __init__(self, stores: Stores, retention: int | None = None) -> None:
        self._stores, self._now = stores, stores.registry.now()
        self._kept_from = self._now - (retention or NEVER)
        self._erased = stores.erased_readers.times()
        self._imports: dict[str, ImportVersion] = {}
        self._positions: dict[str, int] = {}
        self._catalogues: dict[str, Catalogue] = {}
        self._resolve = lru_cache(maxsize=200_000)(self._resolved)
        self._articles: set[tuple[str, str]] = set()
        self._newest = 0
        self._counts = ImportCounts()

    def run(self, messages: Iterable[Message]) -> ImportCounts:
        """The messages come in time order. All but articles and page views are passed over."""
        self._stores.archive.create_indexes()
        deliveries = self._deliveries(messages)
        archiving = deque[Future[None]]()
        with ThreadPoolExecutor(_WRITERS) as writers:
            while chunk := list(islice(deliveries, _CHUNK)):
                by_publisher = defaultdict(list)
                for delivery in chunk:
                    by_publisher[delivery.message.publisher].append(delivery)
                entries = {name: self._prepare(name, own) for name, own in by_publisher.items()}
                if len(archiving) == _WRITERS:
                    archiving.popleft().result()
                archiving.append(writers.submit(self._archive, entries))
        for write in archiving:
            write.result()
        for imports in self._imports.values():
            imports.finish()
        self._counts.publishers = list(self._imports)
        self._counts.is_stale = 0 < self._newest < self._now - IDLE_LIMIT
        return self._counts

    def _deliveries(self, messages: Iterable[Message]) -> Iterator[Delivery]:
        """Ids come from the content, and begin with the time so that a chunk's are neighbours."""
        time, prefix, seen = NEVER, "", dict[bytes, int]()
        for given in messages:
            message: Article | View
            if isinstance(given, Article) and given.id:
                message = structs.replace(given, id=_article_id(given.id))
                message.source = "page" if given.source == "page" else "import"
                content = encode(("article", *structs.astuple(message)[:_DIGESTED_FIELDS]))
                content += encode(message.properties) if message.properties else b""
                if message.source == "page":
                    message.id = self._resolve(message.publisher, message.id)
            elif isinstance(given, PageMessage) and given.is_view and given.article:
                message = View(*structs.astuple(given)[:_PAGE_FIELDS])
                message.article = _article_id(given.article)
                content = encode((message.publisher, message.reader, message.article))
                message.article = self._resolve(message.publisher, message.article)
                if given.previous:
                    message.previous = self._resolve(message.publisher, _article_id(given.previous))
            else:
                continue
            if message.categories:  # a table's labels have no limit, and an export's do
                message.categories = tuple(name[:MAX_ID_LENGTH] for name in message.categories)
            if message.time > self._now:
                self._counts.in_future += 1
            elif message.time < self._kept_from and type(message) is View:
                self._counts.past_retention += 1
            elif self._erased and erased_readers.covers(self._erased, message, message.time):
                self._counts.erased += 1
            else:
                if message.time != time:
                    time, prefix = message.time, f"import:{max(message.time, 0):011x}"
                    seen.clear()
                rank = seen[content] = seen.get(content, 0) + 1  # unknown readers' views can be alike
                digest = blake2b(b"%d:%b" % (rank, content), digest_size=8).hexdigest()
                yield Delivery(prefix + digest, self._now, KIND, message)

    def _resolved(self, publisher: str, name: str) -> str:
        """Models learn the past before they hear of today's articles, so a view needs its id now."""
        if publisher not in self._catalogues:
            catalogue = self._catalogues[publisher] = Catalogue(now=self._now)
            catalogue.restore(CatalogueRecords(self._stores.mongo, publisher).entries())
        return self._catalogues[publisher].resolve(name) or name

    def _prepare(self, publisher: str, deliveries: list[Delivery]) -> _Placed:
        """Gives what is new its place in the archive."""
        imports = self._imports.get(publisher) or ImportVersion(self._stores, publisher)
        self._imports[publisher] = imports
        known = imports.among([delivery.id for delivery in deliveries])
        new = [delivery for delivery in deliveries if delivery.id not in known]
        articles = [(publisher, each.message.id) for each in new if type(each.message) is Article]
        self._articles.update(articles)
        self._counts.repeated += len(deliveries) - len(new)
        self._counts.articles = len(self._articles)
        self._counts.views += len(new) - len(articles)
        if not new:
            return [], []
        imports.begin()
        self._newest = max(self._newest, new[-1].message.time)
        partition = keys.partition_of(publisher)
        # Workers read the archive only up to the stream's floor. A second has room for 10^9 positions.
        floor = self._stores.streams.read(partition, 0).floor or position_at(self._now)
        ceiling, position, positions = floor - position_at(SECOND), self._positions.get(publisher, 0), []
        for delivery in new:
            position = max(position + 1, min(position_at(delivery.message.time), ceiling))
            positions.append(position)
        self._positions[publisher] = position
        return positions, new

    def _archive(self, entries: dict[str, _Placed]) -> None:
        """The readers' histories come first, since another run passes over what the archive has."""
        for publisher, (positions, new) in entries.items():
            partition, since = keys.partition_of(publisher), self._now - MEMORY
            recent = [(each.message.time, each.message) for each in new if each.message.time > since]
            self._stores.histories.add(partition, recent)
            self._stores.archive.add_new(partition, positions, new)
