"""A publisher's editorial rules."""

from typing import Any

from readnext.dashboard.editorial import EditorialPage
from readnext.storage.mongo.editorial import RuleStore

_SUGGESTIONS = 200


class RulesPage(EditorialPage):
    path, title, order = "/rules", "Rules", 45

    def template_values(self) -> dict[str, Any]:
        if not self.publisher:
            return {}
        with self.open_lookup() as lookup:
            return {
                "rules": self.rules_table(lookup, RuleStore(self.stores).rules(self.publisher)),
                "categories": sorted(dict(lookup.categories.most_common(_SUGGESTIONS))),
                "changes": self.changes(),
            }
