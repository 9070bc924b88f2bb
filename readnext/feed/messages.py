"""The messages of a feed, independent of its protocol.

Ids are opaque, non-empty strings, and None means "unknown". These structs are stored by position:
add a field only at the end of a class that has no subclass, and give it a default.
"""

from typing import Literal

from msgspec import Struct

from readnext.durations import DAY

REMIND_AFTER = 29 * DAY
"""The catalogue drops an idle article's text soon after this, so whoever still has it must send it again."""

PUBLIC_READER = "web:"
"""Put before a public key's reader ids, so that it cannot name the readers that a write key reported."""

DEFAULT_PLACEMENT = "default"
"""That of a request which names none. Every publisher has it."""

Source = Literal["orp", "api", "rss", "import", "page"]
"""Where an article came from. "page" is no catalogue: a table of views gave the title of a page."""

Property = str | int | float | bool
"""The value of one of an article's properties."""


class Message(Struct, array_like=True, tag=str.lower, gc=False):
    publisher: str
    time: int = 0
    """The sender's own timestamp, or 0, until the message is stamped."""
    timed: bool = True
    """False if the stamp comes from the publisher's clock and not from the message."""


class Article(Message):
    """The creation, change or withdrawal of an article."""

    id: str = ""
    title: str = ""
    text: str = ""
    kicker: str = ""
    url: str = ""
    image: str = ""
    withdrawn: bool = False
    created_at: int | None = None
    updated_at: int | None = None
    expires_at: int | None = None
    categories: tuple[str, ...] = ()
    keywords: dict[str, float] = {}
    author: str = ""
    language: str = ""
    source: Source = "orp"
    aliases: tuple[str, ...] = ()
    """Its other names, such as a feed's guid or proxy link."""
    feed_keys: tuple[str, ...] = ()
    """What tells the same entry of the same feed, whatever its link has become."""
    received: int = 0
    """The wall-clock time at which a gateway or the feed poller took it in; 0 if it comes from a file."""
    is_direct: bool = False
    """It was stamped on receipt and did not wait in a spool, so nothing that came before it is newer."""
    properties: dict[str, Property] = {}
    """The publisher's own, for filters."""
    vector: bytes = b""
    """The publisher's own embedding of it, as `vectors.pack` makes it."""


class PageMessage(Message):
    """Something that a reader did on a page. Categories, keywords and status describe that page."""

    reader: str | None = None
    article: str | None = None
    region: str | None = None
    device: str | None = None
    os: str | None = None
    referrer: str | None = None
    widget: str | None = None
    categories: tuple[str, ...] = ()
    keywords: dict[str, float] = {}
    withdrawn: bool = False

    @property
    def is_view(self) -> bool:
        """Whether the message shows that the page was opened just now."""
        return False

    @property
    def previous(self) -> str | None:
        """The article that the reader came from, where a view or a request tells."""
        return None


class View(PageMessage):
    shown: tuple[str, ...] = ()
    """The recommendations that the page displayed, whoever made them."""
    discounted: bool = False
    """Over its sender's limit for this article, so it only joins the reader's history."""
    is_public: bool = False
    """Anyone could have sent it, so it does not show that there is such an article."""
    previous: str | None = None

    @property
    def is_view(self) -> bool:
        return True


class Request(PageMessage):
    limit: int = 6
    opens_page: bool = True
    reports_shown: bool = False
    """The client will send `Shown` if the list becomes visible, so until then the reply does not count."""
    category: str | None = None
    """Only articles of this category are wanted."""
    exclude: tuple[str, ...] = ()
    previous: str | None = None
    placement: str | None = None
    """None is the default placement."""
    filters: tuple[str, ...] = ()
    max_age: int | None = None
    candidates: tuple[str, ...] | None = None
    """Only these are wanted, in the best order."""
    cursor: str = ""
    """Names the articles of the earlier pages."""

    @property
    def is_view(self) -> bool:
        return self.opens_page


class Click(PageMessage):
    """A click on a recommendation. `article` is the page it came from."""

    clicked: str | None = None
    reply: str | None = None
    """The id of the reply that held the link, where the protocol tells."""
    discounted: bool = False
    """As for a view: it is credited, and teaches no model."""
    sender: str | None = None
    """With a public key: a pseudonym of the caller's address, which holds for one day."""


class Shown(PageMessage):
    """A list of recommendations became visible. Unlike a `View`, this is no page view."""

    shown: tuple[str, ...] = ()
    reply: str | None = None
    """The id of the reply that held the list, where the protocol tells."""
    sender: str | None = None
    """As for a click."""


class Login(PageMessage):
    """What `anonymous` has read so far moves to the account `reader`. What it reads later does not."""

    anonymous: str = ""

    @property
    def merges(self) -> bool:
        """Whether it names two readers. One from an ORP feed need not."""
        return bool(self.reader and self.anonymous) and self.reader != self.anonymous


class Engagement(PageMessage):
    """A reader spent more time on `article`, or converted. It teaches nothing, and counts for goals."""

    seconds: int = 0
    conversion: str | None = None
    """The publisher's name for it, such as "subscription"."""


class OtherEvent(PageMessage):
    """An event of a kind that is archived and teaches nothing."""

    kind: str = ""


class ErrorNotice(Message):
    """The platform's error report on an earlier reply."""

    code: str = ""
    text: str = ""


class Reply(PageMessage):
    """Our answer to a request, with that request's stamp and context."""

    request: str = ""
    """The id of the request's delivery."""
    limit: int = 6
    recommender: str = ""
    articles: tuple[str, ...] = ()
    filled_by: tuple[str, ...] = ()
    latency_us: int = 0
    degraded: bool = False
    reports_shown: bool = False
    phase: int = 0
    """The number of the publisher's experiment phase, or 0 outside any experiment."""
    variant: str = ""
    share: float = 1.0
    """The chance that the request had of getting this variant."""
    sender: str | None = None
    """As for a click."""
    phase_sender: str | None = None
    """In an experiment that has a use for it: a pseudonym of that address which holds for the phase."""
    placement: str | None = None
    explored: tuple[tuple[int, float], ...] = ()
    """Each slot, from 0, that went to exploration, with its article's probability of being drawn."""
    teams: tuple[str, ...] = ()
    """With interleaving: the variant that filled each slot, or "" if it is neither's."""
    previous: str | None = None


AnyMessage = Article | View | Request | Click | Shown | Login | Engagement | OtherEvent | ErrorNotice | Reply
