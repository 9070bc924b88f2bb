"""A publisher's editorial rules."""

from typing import Any

from readnext.dashboard.page import Page
from readnext.dashboard.tables import Column, Table
from readnext.durations import Duration
from readnext.errors import UserError
from readnext.recommenders.cards import NEWEST
from readnext.recommenders.editorial import ABOUT_ARTICLES, Rule
from readnext.recommenders.reply import CARDS, SECTION, SECTIONS
from readnext.storage import lists
from readnext.storage.editorial import MAX_RULES, Editorial, describe

_COLUMNS = [
    Column("kind", "Rule"),
    Column("subject", "Of"),
    Column("headline", "Headline"),
    Column("effect", "Effect"),
]
_SUGGESTIONS = 200


class Rules(Page):
    path, title, order = "/rules", "Rules", 45
    filters = ("publisher",)
    is_live = False

    def look(self) -> dict[str, Any]:
        if not self.publisher:
            return {}
        shelf = lists.read_shelf(self.stores.redis, self.publisher)
        cards = shelf.get(CARDS, {})

        def row(rule: Rule) -> dict[str, str]:
            headline = ""
            if rule.kind in ABOUT_ARTICLES:
                headline = cards[rule.subject].title if rule.subject in cards else "(not in the catalogue)"
            return {
                "kind": rule.kind,
                "subject": rule.subject,
                "headline": headline,
                "effect": describe(rule),
            }

        rows = list(map(row, Editorial(self.stores).rules(self.publisher)))
        sections = shelf.get(SECTIONS, {})
        largest = sorted(sections, key=lambda name: -len(sections[name]))[:_SUGGESTIONS]
        return {
            "rules": Table("rules", "Rules in force", _COLUMNS, rows, shown=MAX_RULES),
            "articles": {id: cards[id].title for id in shelf.get(NEWEST, {}).get("top", ()) if id in cards},
            "categories": sorted(filter(None, (name.removeprefix(SECTION) for name in largest))),
        }

    def change(self) -> None:
        def typed(name: str) -> str:
            return self.get_body_argument(name, "")

        if not (publisher := self.publisher):
            raise UserError("choose a publisher")
        editorial = Editorial(self.stores)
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
