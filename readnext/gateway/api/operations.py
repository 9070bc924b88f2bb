"""The API's operations. They make the same messages that ORP does."""

import asyncio
from collections.abc import Callable, Sequence
from functools import partial
from hashlib import sha256

from readnext.catalogue import cursors
from readnext.catalogue.aliases import path_of
from readnext.catalogue.cards import NEWEST, Card, Need
from readnext.experiments.phases import EXTERNAL
from readnext.feed import links, vectors
from readnext.feed.messages import Article, Click, Engagement, Reply, Request, Shown, View
from readnext.feed.orp import MAX_ID_LENGTH
from readnext.gateway.api import article_state, limits, readers, rules, schemas
from readnext.gateway.api.call import Call, Operation, Operations
from readnext.gateway.api.lists import newsletters, placements
from readnext.gateway.api.lists.selection import select
from readnext.gateway.api.schemas import Item, Receipt, Recommendations, article_id, to_time
from readnext.gateway.http.router import Refusal
from readnext.gateway.ingest.batcher import now
from readnext.recommenders import registry
from readnext.storage.redis.streams import Delivery, ReaderContext

KIND = "api"

_POLL_SECONDS, _POLLS = 0.05, 40
_WITHDRAWN = {
    200: "It is safely stored.",
    202: "It is safely stored, but whether there is such an article is not known yet.",
}
_NO_CARD = Card(0, 0)
_FOR_CRAWLERS = registry.chain_for(NEWEST, ())


def recommend(call: Call, query: schemas.RecommendationQuery) -> None:
    received, cards = now(), call.cards
    # What a list leaves out tells what its reader has read.
    reader = call.reader(query.reader if not call.is_public or limits.is_unguessable(query.reader) else None)
    article = _resolved(call, query.article, "article")
    request = Request(
        call.publisher,
        received,
        True,
        reader,
        article or None,
        query.region or None,
        query.device or None,
        query.os or None,
        query.referrer or None,
        query.widget or None,
        cards.get(article, _NO_CARD).categories,
        opens_page=False,
        reports_shown=query.reports_shown,
        previous=_previous(call, query.previous, "previous"),
        cursor=query.cursor,
    )
    select(call, query, request)
    delivery = Delivery(call.new_id(), received, KIND, request)
    if call.is_crawler(query.user_agent):  # it gets links to follow, and leaves no trace
        nobody = ReaderContext(received, {}, {})
        slots = call.services.recommendations.choose(request, nobody, _FOR_CRAWLERS, "a headline")
        call.answer(_items(call, delivery.id, request, slots.articles))
    else:
        call.services.ingestor.submit(delivery, partial(_answer, call, delivery, request))


def recommend_by_post(call: Call, body: schemas.RecommendationBody) -> None:
    recommend(call, body)


def _answer(
    call: Call, delivery: Delivery, request: Request, is_stored: bool, context: ReaderContext | None
) -> None:
    if call.note_stored(is_stored):
        # A browser has no other way to learn a headline.
        need: Need = "a headline" if call.is_public else None
        service = call.services.recommendations
        reply = service.answer(delivery, request, context, call.began_ns, need, call.client)
        items = _items(call, delivery.id, request, reply.articles, reply)
        call.services.ingestor.when_spooled(partial(call.answer, items))


def _items(
    call: Call, reply_id: str, request: Request, articles: Sequence[str], reply: Reply | None = None
) -> Recommendations:
    cards = call.cards
    cursor = cursors.extended(request.cursor, articles) if 0 < request.limit == len(articles) else None
    if cursor and request.candidates and cards.named_in(cursor).issuperset(request.candidates):
        cursor = None
    variant, is_external = (reply.variant or None, reply.recommender == EXTERNAL) if reply else (None, False)
    return Recommendations(
        reply_id, [Item.of(id, cards[id]) for id in articles], cursor, variant, is_external
    )


def _resolved(call: Call, name: str, field: str) -> str:
    """The id of the article that has this name. If none has yet, the id that the name would be."""
    id, cards = article_id(name, field), call.cards
    return id if id in cards else cards.resolve(name) or id


def _previous(call: Call, name: str | None, field: str) -> str | None:
    """A browser's referrer may be any page, such as a password-reset link, so only an article is kept."""
    id = name and _resolved(call, name, field)
    return id if id and (id in call.cards or not call.is_public) else None


def report(call: Call, body: schemas.Events) -> None:
    events, received, call_id = body, now(), call.new_id()
    call.charge(max(len(events) - 1, 0))
    messages = [_page_message(call, event, f"[{at}]", received) for at, event in enumerate(events)]
    deliveries = []
    for at, (event, message) in enumerate(zip(events, messages, strict=True)):
        if not call.is_crawler(event.user_agent) and (not call.is_public or _admit_public(call, message)):
            id = _event_id(call, event.id) if event.id else f"{call_id}.{at}"
            deliveries.append(Delivery(id, received, KIND, message))
    call.store(deliveries, len(events) - len(deliveries))


def _page_message(
    call: Call, event: schemas.AnyEvent, field: str, received: int
) -> View | Shown | Click | Engagement:
    time = to_time(event.time, received) if event.time and not call.is_public else received
    reader = call.reader(event.reader)
    page = (
        _resolved(call, event.article, f"{field}.article")
        if isinstance(event, schemas.View | schemas.Read)
        else event.source and _resolved(call, event.source, f"{field}.source")
    )
    context = (
        label or None for label in (event.region, event.device, event.os, event.referrer, event.widget)
    )
    common = (call.publisher, time, True, reader, page, *context)
    if isinstance(event, schemas.View):  # without categories: a card just out of date would undo an update
        previous = _previous(call, event.previous, f"{field}.previous")
        return View(*common, is_public=call.is_public, previous=previous)  # type: ignore[arg-type, misc]
    if isinstance(event, schemas.Read):
        return Engagement(*common, seconds=round(event.seconds))  # type: ignore[arg-type, misc]
    if isinstance(event, schemas.Conversion):
        return Engagement(*common, conversion=event.name)  # type: ignore[arg-type, misc]
    message: Shown | Click
    if isinstance(event, schemas.Shown):
        shown = tuple(_resolved(call, name, f"{field}.articles") for name in event.articles)
        message = Shown(*common, shown=shown)  # type: ignore[arg-type, misc]
    else:
        message = Click(*common, clicked=_resolved(call, event.article, f"{field}.article"))  # type: ignore[arg-type, misc]
    message.reply, message.categories = event.reply, call.cards.get(page or "", _NO_CARD).categories
    if call.is_public:
        message.sender = call.services.pseudonyms.for_day(call.publisher, call.client, received)
    return message


def _admit_public(call: Call, message: View | Shown | Click | Engagement) -> bool:
    """Whether to take a public key's event. A view of an unknown page counts if that becomes an article."""
    if isinstance(message, Shown | Engagement):
        return True
    article = message.clicked if isinstance(message, Click) else message.article
    card = call.cards.get(article := article or "")
    is_known = card is not None and not card.unknown_at
    if not (card.until if card and is_known else isinstance(message, View)):
        # A site's own list may hold such pages, and would lose an experiment without their clicks.
        message.discounted = True
        return isinstance(message, Click) and bool(message.reply)
    subject = article if is_known else path_of(article)  # or each made-up tag would be a vote
    message.discounted = call.services.votes.is_repeat(
        call.publisher, call.client, type(message).__name__, subject
    )
    return True


def _event_id(call: Call, id: str) -> str:
    """A public key must not use up the ids that a publisher's server is going to send."""
    return sha256(f"{call.publisher}/{call.is_public}/{id}".encode()).hexdigest()[:32]


def put_article(call: Call, id: schemas.ArticleId, body: schemas.Article) -> None:
    _store_articles(call, [_article(call, article_id(id, "id"), body)])


def put_articles(call: Call, body: schemas.Articles) -> None:
    _store_articles(
        call, [_article(call, article_id(each.id, f"[{at}].id"), each) for at, each in enumerate(body)]
    )


def delete_article(call: Call, id: schemas.ArticleId) -> None:
    """The withdrawal is stored whatever the id: the article may be inactive, or in the feed's next poll."""
    # An address is left to the catalogue, which withdraws every article that has it.
    name, id = id, article_id(id, "id")
    id = id if len(links.normalise(name)) <= MAX_ID_LENGTH else _resolved(call, name, "id")
    withdrawal = Article(call.publisher, now(), id=id, withdrawn=True, source="api")
    _store_articles(call, [withdrawal], partial(_answer_withdrawal, call, withdrawal, _POLLS))


def _answer_withdrawal(call: Call, withdrawal: Article, polls_left: int) -> None:
    """For an article that this gateway does not know, the catalogue has to say whether there is one."""
    card = call.cards.get(call.cards.resolve(withdrawal.id) or "")
    if card and not card.unknown_at:
        call.answer(Receipt(1, 0))
    elif card and card.unknown_at >= withdrawal.time:
        call.refuse(Refusal(404, "no article has this id. If a feed brings one, it will be withheld", "id"))
    elif polls_left:
        asyncio.get_running_loop().call_later(
            _POLL_SECONDS, _answer_withdrawal, call, withdrawal, polls_left - 1
        )
    else:
        call.answer(Receipt(0, 0), 202)


def _article(call: Call, id: str, given: schemas.Article) -> Article:
    return Article(
        call.publisher,
        now(),
        id=id,
        title=given.title,
        text=given.text or "",
        kicker=given.kicker or "",
        url=given.url or "",
        image=given.image or "",
        withdrawn=given.withdrawn,
        created_at=to_time(given.published_at) if given.published_at else None,
        expires_at=to_time(given.expires_at) if given.expires_at else None,
        categories=tuple(given.categories or ()),
        keywords=dict.fromkeys(given.keywords or (), 1.0),
        author=given.author or "",
        language=given.language or "",
        source="api",
        properties=given.properties or {},
        vector=vectors.pack(given.vector or ()),
    )


def _store_articles(call: Call, articles: list[Article], then: Callable[[], None] | None = None) -> None:
    call_id, received = call.new_id(), now()
    deliveries = [Delivery(f"{call_id}.{at}", received, KIND, each) for at, each in enumerate(articles)]
    call.store(deliveries, then=then)


_MAX_BYTES = 8 * 1024 * 1024

OPERATIONS: Operations = {
    "recommendations": {
        "GET": Operation(
            recommend, "What to read next. This is not a view.", Recommendations, is_public=True
        ),
        "POST": Operation(
            recommend_by_post, "The same, for long lists of ids", Recommendations, is_public=True
        ),
    },
    "events": {"POST": Operation(report, "Report what readers do", Receipt, is_public=True)},
    "articles": {
        "POST": Operation(put_articles, "Add or change many articles", Receipt, max_bytes=_MAX_BYTES)
    },
    "articles/{id...}": {
        "GET": article_state.OPERATION,
        "PUT": Operation(put_article, "Add or change an article", Receipt, max_bytes=_MAX_BYTES),
        "DELETE": Operation(delete_article, "Withdraw an article", Receipt, answers=_WITHDRAWN),
    },
    **newsletters.OPERATIONS,
    **placements.OPERATIONS,
    **rules.OPERATIONS,
    **readers.OPERATIONS,
}
