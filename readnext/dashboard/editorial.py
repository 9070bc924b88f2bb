"""What the pages that show or set editorial rules share."""

from functools import partial

from readnext.analytics.reports.tables import Table, columns_of
from readnext.dashboard.article_lookup import ArticleLookup
from readnext.dashboard.catalogue_cache import headline
from readnext.dashboard.page import Page
from readnext.durations import Duration
from readnext.errors import UserError
from readnext.serving.editorial import ABOUT_ARTICLES, Rule
from readnext.storage.mongo.editorial import MAX_RULES, RuleStore, describe

_COLUMNS = columns_of("text", kind="Rule", subject="Of", headline="Headline", effect="Effect")
_EMPTY = "None yet. A rule applies to every reply within a second, whichever recommender makes it."


class EditorialPage(Page):
    filters = ("publisher",)
    is_live = False
    changed_by = "editor"

    def rules_table(self, lookup: ArticleLookup, rules: list[Rule]) -> Table:
        rows = [self._row(lookup, rule) for rule in rules]
        return Table("rules", "Rules in force", _COLUMNS, rows, _EMPTY, shown=MAX_RULES)

    def change(self) -> None:
        if not self.publisher:
            raise UserError("choose a publisher")
        with self.open_lookup() as lookup:
            self._change(self.publisher, lookup)

    def _change(self, publisher: str, lookup: ArticleLookup) -> None:
        typed = partial(self.get_body_argument, default="")
        action, placement = typed("action"), typed("placement")
        if action != "remove":
            self.placements.named(placement)
        store = RuleStore(self.stores, placement)
        match action:
            case "pin":
                entry = lookup.pick(typed("article"))
                if (why := lookup.obstacle(entry, placement)) and lookup.state_of(entry) != "scheduled":
                    raise UserError(f"“{headline(entry)}” cannot be shown, so it was not pinned: {why}")
                rule = store.pin(publisher, entry.id, Duration.parse(typed("length")))
            case "block-article":
                for entry in lookup.pick_all(typed("article")):
                    self._log_rule(store.block_article(publisher, entry.id))
                return
            case "block-category":
                rule = store.block_category(publisher, lookup.category(typed("category")))
            case "max-age":
                rule = store.set_max_age(publisher, Duration.parse(typed("age")))
            case "cap":
                count, category = typed("count")[:9], typed("category") and lookup.category(typed("category"))
                rule = store.cap(publisher, int(count) if count.isdecimal() else 0, category)
            case "remove":
                kind, subject = typed("kind"), self.get_body_argument("subject", "", strip=False)
                store.remove(publisher, kind, subject)
                where = f", in the placement {placement}" if placement else ""
                self.log_change(f"Removed {kind} {subject}".strip() + where)
                return
            case _:
                raise UserError("there is no such change")
        self._log_rule(rule)

    def _log_rule(self, rule: Rule) -> None:
        self.log_change(f"Set {rule.kind} {rule.subject}".strip() + f": {describe(rule, self.zone)}")

    def _row(self, lookup: ArticleLookup, rule: Rule) -> dict[str, str]:
        title, effect = "", describe(rule, self.zone)
        if rule.kind in ABOUT_ARTICLES:
            if not (entry := lookup.get(rule.subject)):
                effect = "No effect yet: there is no such article"
            elif rule.kind == "pin" and (why := lookup.obstacle(entry, rule.placement)):
                effect = f"Cannot be shown now: {why}"
            title = headline(entry) if entry else "(not in the catalogue)"
        elif rule.subject:
            try:
                lookup.category(rule.subject)
            except UserError:
                effect = "No effect yet: no article is in this category"
        about = {"kind": rule.kind, "subject": rule.subject, "only": rule.placement}
        return about | {"headline": title, "effect": effect}
