"""How well the catalogue groups Reuters-21578 into stories, on pairs that are model-labelled."""

import csv
from collections import Counter
from importlib.resources import files
from pathlib import Path

from readnext.catalogue.catalogue import Catalogue
from readnext.errors import UserError
from readnext.lab.studies import reuters
from readnext.lab.studies.tables import Row, StudyTable

_TEASER = 250


def study(path: Path) -> StudyTable:
    stories = reuters.read(path)
    pairs = list(csv.DictReader(files(__package__).joinpath("reuters_pairs.csv").read_text().splitlines()))
    if not {pair["later"] for pair in pairs} <= {str(story.id) for story in stories}:
        raise UserError(f"{path} lacks some of the labelled stories: it must have Reuters-21578's own ids")
    rows: list[Row] = []
    for name, most in (("whole", None), (f"{_TEASER} characters", _TEASER)):
        keys = _story_keys(stories, most)
        for part in ("test", "tuning"):
            rows.append({"pairs": part, "text": name} | _scores([p for p in pairs if p["set"] == part], keys))
    return StudyTable("Stories, on two sets of 200 model-labelled pairs", rows)


def _scores(pairs: list[dict[str, str]], keys: dict[str, set[str]]) -> Row:
    counts = Counter((pair["label"], bool(keys[pair["earlier"]] & keys[pair["later"]])) for pair in pairs)
    right, wrong, missed = counts["same", True], counts["different", True], counts["same", False]
    shares = {"precision": right / max(right + wrong, 1), "recall": right / (right + missed)}
    return {"right": right, "wrong": wrong, "missed": missed, **shares}


def _story_keys(stories: list[reuters.Story], most: int | None) -> dict[str, set[str]]:
    """What each article's card says as it arrives."""
    catalogue, keys = Catalogue(), {}
    for story in stories:
        article = story.article(most)
        catalogue.now = article.time
        catalogue.add_update(article)
        catalogue.settle()
        card = catalogue.card(article.id)
        keys[article.id] = set(card.stories if card else ())
    return keys
