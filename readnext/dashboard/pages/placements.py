"""A publisher's placements."""

from functools import partial
from typing import Any

from readnext.analytics.reports.tables import Table, columns_of
from readnext.dashboard.page import Page
from readnext.errors import UserError
from readnext.recommenders import registry
from readnext.serving.placements import PLAIN
from readnext.storage.mongo.placements import MAX_PLACEMENTS, PlacementStore

_COLUMNS = columns_of("text", name="Name", recommender="Recommender", settings="Other settings")
_LISTS = ("fallback", "filter", "widgets")
"""The settings that the form takes one to a line."""


class PlacementsPage(Page):
    path, title, order = "/placements", "Placements", 44
    filters = ("publisher",)
    is_live = False

    def template_values(self) -> dict[str, Any]:
        if not self.publisher:
            return {}
        own, serving = self.config.of(self.publisher), PlacementStore(self.stores).serving(self.publisher)
        rows = [
            {
                "name": name,
                "recommender": serving.get(name) or own.specs(placement)[0],
                "settings": placement.describe(),
                "is_configured": name in own.placements,
                "is_stored": placement is not PLAIN,
            }
            for name, placement in self.placements.items()
        ]
        note = "A call picks one with placement=NAME, and the widget with data-placement."
        return {
            "placements": Table("placements", "Placements", _COLUMNS, rows, note=note, shown=MAX_PLACEMENTS),
            "changes": self.changes(),
            "typed": self._typed(),
            "recommenders": registry.names(),
        }

    def change(self) -> None:
        typed = partial(self.get_body_argument, default="")
        if not (publisher := self.publisher):
            raise UserError("choose a publisher")
        store, own = PlacementStore(self.stores), self.config.of(publisher)
        match typed("action"):
            case "set":
                values: dict[str, Any] = self._typed()
                values |= {key: [*filter(None, map(str.strip, values[key].splitlines()))] for key in _LISTS}
                for spec in filter(None, (values.get("recommender"), *values["fallback"])):
                    self.check_recommender(spec)
                store.change(publisher, own, values.pop("name"), values)
                self.log_change(f"Saved the placement {typed('name')}")
            case "remove":
                store.remove(publisher, own, typed("name"))
                self.log_change(f"Removed the placement {typed('name')}")
            case _:
                raise UserError("there is no such change")

    def _typed(self) -> dict[str, str]:
        """The form's text: what was just sent, or else the settings of the placement being edited."""
        keys = "name", *PLAIN.__struct_fields__
        if self.get_body_argument("action", "") == "set":
            return {
                key: self.get_body_argument(key, "")
                for key in keys
                if key in self.request.body_arguments or key in ("name", *_LISTS)
            }
        name = self.param("edit") or ""
        placement = self.placements.get(name, PLAIN)
        values = {key: getattr(placement, key) for key in keys[1:]}
        texts = {
            key: "\n".join(value or ()) if key in _LISTS else "" if value is None else str(value)
            for key, value in values.items()
        }
        return texts | {"name": name if name in self.placements else ""}
