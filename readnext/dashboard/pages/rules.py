"""A publisher's editorial rules."""

from functools import partial
from itertools import islice
from typing import Any

from readnext.analytics.reports.tables import Table, columns_of
from readnext.dashboard.page import Page
from readnext.durations import NEVER, Duration
from readnext.errors import UserError
from readnext.serving.editorial import ABOUT_ARTICLES, Rule
from readnext.storage.mongo.editorial import MAX_RULES, RuleStore, describe
from readnext.storage.redis import lists

_COLUMNS = columns_of("text", kind="Rule", subject="Of", headline="Headline", effect="Effect")
_EMPTY = "None yet. A rule applies to every reply within a second, whichever recommender makes it."
_SUGGESTIONS = 200


class RulesPage(Page):
    path, title, order = "/rules", "Rules", 45
    filters = ("publisher",)
    is_live = False

    def template_values(self) -> dict[str, Any]:
        if not self.publisher:
            return {}
        cards = lists.read_state(self.stores.redis, self.publisher).cards

        def row(rule: Rule) -> dict[str, str]:
            headline, effect = "", describe(rule)
            if rule.kind in ABOUT_ARTICLES:
                id = cards.resolve(rule.subject)
                headline = cards[id].title if id else "(not in the catalogue)"
            return {
                "kind": rule.kind,
                "subject": rule.subject,
                "headline": headline,
                "effect": effect,
                "only": rule.placement,
            }

        rows = list(map(row, RuleStore(self.stores).rules(self.publisher)))
        largest = dict(cards.categories.most_common(_SUGGESTIONS))
        return {
            "rules": Table("rules", "Rules in force", _COLUMNS, rows, _EMPTY, shown=MAX_RULES),
            "articles": {id: cards[id].title for id in islice(cards.newest(NEVER), _SUGGESTIONS)},
            "categories": sorted(largest),
        }

    def change(self) -> None:
        typed = partial(self.get_body_argument, default="")
        if not (publisher := self.publisher):
            raise UserError("choose a publisher")
        if typed("action") != "remove":
            self.placements.named(typed("placement"))
        editorial = RuleStore(self.stores, typed("placement"))
        match typed("action"):
            case "pin":
                editorial.pin(publisher, typed("article"), Duration.parse(typed("length")))
            case "block-article":
                editorial.block_article(publisher, typed("article"))
            case "block-category":
                editorial.block_category(publisher, typed("category"))
            case "max-age":
                editorial.set_max_age(publisher, Duration.parse(typed("age")))
            case "cap":
                count = typed("count")[:9]
                editorial.cap(publisher, int(count) if count.isdecimal() else 0, typed("category"))
            case "remove":
                editorial.remove(publisher, typed("kind"), self.get_body_argument("subject", "", strip=False))
            case _:
                raise UserError("there is no such change")
