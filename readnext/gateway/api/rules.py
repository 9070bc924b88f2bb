"""The API's operations on editorial rules."""

from collections.abc import Callable
from datetime import UTC, datetime
from typing import Annotated, TypeVar

from msgspec import Meta, Struct

from readnext.durations import DAY, SECOND, Duration
from readnext.feed.orp import MAX_LIMIT
from readnext.gateway.api.call import Call, Operation, Operations
from readnext.gateway.api.lists import placements
from readnext.gateway.api.schemas import ArticleId, ArticleName, Id, Label, Moment, article_id, refusing
from readnext.gateway.http.router import Refusal
from readnext.serving import editorial
from readnext.storage.mongo.editorial import LONGEST_PIN, NoSuchRule, RuleStore, TooManyRules

T = TypeVar("T")


class _NewRule(Struct, kw_only=True, forbid_unknown_fields=True, tag_field="kind"):
    placement: Annotated[Label, Meta(description="The only one that it is for.")] = ""


class Pin(_NewRule, tag="pin"):
    """Lists an article first, for so many seconds."""

    article: ArticleId
    seconds: Annotated[int, Meta(ge=1, le=LONGEST_PIN // SECOND)]


class BlockArticle(_NewRule, tag="block-article"):
    article: ArticleId


class BlockCategory(_NewRule, tag="block-category"):
    category: Id


class MaxAge(_NewRule, tag="max-age"):
    """Keeps out articles older than so many seconds."""

    seconds: Annotated[int, Meta(ge=1, le=36_500 * DAY // SECOND)]


class Cap(_NewRule, tag="cap"):
    """At most so many of the category in a list, or of any one category if none is named."""

    count: Annotated[int, Meta(ge=1, le=MAX_LIMIT)]
    category: Label = ""


NewRule = Pin | BlockArticle | BlockCategory | MaxAge | Cap


class RuleQuery(Struct, forbid_unknown_fields=True):
    article: ArticleName = ""
    category: Label = ""
    placement: Label = ""


class Rule(Struct, omit_defaults=True):
    kind: editorial.Kind
    article: str = ""
    category: str = ""
    ends_at: Moment | None = None
    seconds: float = 0
    count: int = 0
    placement: str = ""


class Rules(Struct):
    rules: Annotated[list[Rule], Meta(description="Oldest first.")]


async def list_rules(call: Call) -> None:
    found = await _in_store(call, lambda store: store.rules(call.publisher))
    call.answer(Rules(list(map(_described, found))))


async def set_rule(call: Call, body: NewRule) -> None:
    def add(store: RuleStore) -> editorial.Rule:
        match body:
            case Pin():
                length = Duration(body.seconds * SECOND)
                return store.pin(call.publisher, article_id(body.article, "article"), length)
            case BlockArticle():
                return store.block_article(call.publisher, article_id(body.article, "article"))
            case BlockCategory():
                return store.block_category(call.publisher, body.category)
            case MaxAge():
                return store.set_max_age(call.publisher, Duration(body.seconds * SECOND))
            case Cap():
                return store.cap(call.publisher, body.count, body.category)

    if body.placement:  # not by this gateway's copy, which may lack one that was made just now
        with refusing(404, "placement"):
            (await placements.in_store(call)).named(body.placement)
    call.answer(_described(await _in_store(call, add, body.placement)))


async def remove_rule(call: Call, kind: editorial.Kind, query: RuleQuery) -> None:
    article = article_id(query.article, "article")
    subject, other = (
        (article, query.category) if kind in editorial.ABOUT_ARTICLES else (query.category, article)
    )
    if other:  # or it would be taken for the rule that has no subject
        raise Refusal(404, f"no {kind} rule names one", "article" if other == article else "category")
    await _in_store(call, lambda store: store.remove(call.publisher, kind, subject), query.placement)
    await list_rules(call)


async def _in_store(call: Call, work: Callable[[RuleStore], T], placement: str = "") -> T:
    try:
        return await call.services.database.run(lambda stores: work(RuleStore(stores, placement)))
    except NoSuchRule as error:
        raise Refusal(404, str(error)) from None
    except TooManyRules as error:
        raise Refusal(409, str(error)) from None


def _described(rule: editorial.Rule) -> Rule:
    described = Rule(rule.kind, placement=rule.placement)
    if rule.kind in editorial.ABOUT_ARTICLES:
        described.article = rule.subject
    else:
        described.category = rule.subject
    if rule.kind == "pin":
        described.ends_at = datetime.fromtimestamp(rule.value / SECOND, UTC)
    elif rule.kind == "max-age":
        described.seconds = rule.value / SECOND if rule.value % SECOND else rule.value // SECOND
    else:
        described.count = rule.value
    return described


OPERATIONS: Operations = {
    "rules": {
        "GET": Operation(list_rules, "List the editorial rules", Rules, answers={200: "Those in force."}),
        "POST": Operation(set_rule, "Set a rule, in place of any of its kind and subject", Rule),
    },
    "rules/{kind}": {
        "DELETE": Operation(remove_rule, "Remove a rule", Rules, answers={200: "The rules that are left."})
    },
}
