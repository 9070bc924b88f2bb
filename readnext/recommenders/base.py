"""A recommender's two halves: the `Model` learns in a worker, the `Recommender` answers in a gateway."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, ClassVar, NamedTuple, Self

from msgspec import Struct

from readnext import packing
from readnext.catalogue.cards import Card
from readnext.catalogue.catalogue import Catalogue
from readnext.catalogue.entry import Entry
from readnext.catalogue.history import MEMORY, History, Merge, Reading
from readnext.feed.messages import Article, Click, Reply, Request, View
from readnext.text_index import TextIndex

LIST_LENGTH = 100
"""Long enough to outlast the filters of nearly every reply."""


EXPLORATION_SLOT = 5
"""From 0. A shorter list gives its last slot."""


class NoteFor(NamedTuple):
    """The name of a small value that is kept with one reader, and comes back as `Query.note`."""

    reader: str


Lists = Mapping[str, Any]
"""All that a model has published: strings, numbers, bytes, numpy arrays, and lists and dicts of them."""

Changes = Mapping[Any, Any]
"""New values by list name or `NoteFor`; None deletes. A model never alters a value it has handed over."""


class Publisher(Struct, frozen=True):
    id: str
    language: str | None = None
    """An ISO 639-1 code, if the settings give one."""
    timezone: str = "Europe/Berlin"
    max_age: int | None = None
    open_index: Callable[[str], TextIndex] | None = None
    """Opens a named index on the search server, if there is one."""


class Batch(Struct):
    """What happened at one publisher since the last batch. It may be nothing."""

    publisher: Publisher
    catalogue: Catalogue
    """As it stands at the end of the batch. `catalogue.now` is a model's only clock."""
    views: list[Reading] = []
    """The page views that count, in order of arrival."""
    repeats: list[Reading] = []
    """The views that do not count, since they repeat one that did."""
    clicks: list[Click] = []
    updates: list[Article] = []
    changed: list[Entry] = []
    """Articles that are new, or whose text, categories, keywords or recommendability changed."""
    dropped: list[str] = []
    """Articles that left the catalogue: forget them. Nothing else in the batch has them as its subject."""
    weight: int = 1
    """How many views or clicks each one here stands for. Above 1, the worker is sampling the readers."""
    is_late: bool = False
    """Whether the worker is short of CPU. A model should then spend less on what changes slowly."""
    merges: list[Merge] = []
    """Logins. A model that keeps something by reader moves it to the account, after learning the views."""
    lists: list[Reply | View] = []
    """What readers were offered: our replies, and the views that tell what their page has `shown`."""
    histories: Mapping[str, History] = {}
    """By reader, as they stand at the end of the batch."""


class Query(Struct, gc=False):
    request: Request
    history: History
    """The reader's articles, up to and including the one being read."""
    cards: Mapping[str, Card]
    note: Any = None
    explored: dict[str, float] = {}
    """A recommender that offers an article by chance notes the probability here, before it offers any."""
    listed: Sequence[str] = ()
    """The reply's articles so far, pins included. It grows as the recommender's are taken."""


class Model(Struct, dict=True):
    """The worker's half. Its typed fields are its whole state: they are saved and restored for it."""

    def learn(self, batch: Batch) -> Changes:
        raise NotImplementedError

    @property
    def is_behind(self) -> bool:
        """Whether it has work left for later batches, which then keep coming on a quiet site."""
        return False

    def dump(self) -> bytes:
        return packing.pack(self)

    def load(self, state: bytes) -> Self:
        """Called on a fresh model; returns the one that `dump` saved."""
        return packing.unpack(state, type(self))


class Recommender(Struct, frozen=True, kw_only=True):
    """The gateway's half. Its fields are its settings, and its docstring's first line describes it."""

    needs: ClassVar[str] = ""
    """The input it cannot work without, if any: text, keywords, categories, clicks or regions."""
    follows_trends: ClassVar[bool] = False
    """If so, its lists soon go stale, and a gateway then prefers what it has seen itself."""

    def model(self) -> Model:
        raise NotImplementedError

    def recommend(self, query: Query, lists: Lists) -> Iterable[str]:
        """Article ids, best first. The reply rules are applied afterwards, so offer plenty, lazily."""
        top: list[str] = lists.get("top", [])
        return top

    def prepare(self) -> None:
        """Runs once before serving: compile what is slow at first, or raise UserError for what is missing."""

    @property
    def fallback(self) -> tuple[str, ...]:
        """Who fills a short list, unless the publisher's settings name a chain."""
        return ("trending",)

    @property
    def memory(self) -> int:
        """How long the model needs an idle reader's history kept. Less saves the worker memory."""
        return MEMORY

    @property
    def version(self) -> int:
        """Raise it when the model's fields or lists change shape: old ones are then rebuilt."""
        return 1


Chain = Sequence[tuple[str, Recommender]]
"""Named recommenders, asked in turn until the list is full."""
