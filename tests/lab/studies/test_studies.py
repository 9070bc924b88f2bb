import json
from itertools import islice
from random import Random

import pytest

from readnext.errors import UserError
from readnext.lab.studies import cold_start, filtering, neighbours, rectree, stories


def rows(table):
    return {row[""]: row for row in table.rows}


def test_r_precision_is_the_mean_over_six_lengths():
    ranked = list(map(str, range(30)))
    assert cold_start.r_precision(ranked, {"0", "12"}) == pytest.approx((0.5 + 0.5 + 4) / 6)
    assert cold_start.r_precision(ranked, {*ranked[:10], "x", "y"}) == pytest.approx((2 + 4 * 10 / 12) / 6)


def test_filtering_finds_that_feedback_teaches_a_topics_other_words(tmp_path):
    random, lines = Random(0), []
    for number in range(150):
        topic = ("cocoa", "rubber", "")[number % 3] if number >= 12 else ""
        own = [f"{topic}word{n}" for n in range(4)] + [topic] * (number % 2) if topic else []
        text = " ".join(own + [f"filler{random.randrange(30)}" for _ in range(6 if topic else 30)])
        lines.append({"date": f"{number:03}", "title": "", "text": text, "topics": [topic] * bool(topic)})
    (tmp_path / "stories.jsonl").write_text("\n".join(map(json.dumps, lines)))
    thresholds, feedback, _, sketches = islice(filtering.study(tmp_path), 4)
    assert rows(thresholds)["LAUTO"]["macro F1"] > 0.9
    assert rows(feedback)["constant 0.0"]["recall"] < 0.6
    assert rows(sketches)["error 1"]["bytes each"] < rows(sketches)["error 0"]["bytes each"]
    assert str(thresholds).startswith("Thresholds (2 topics, 138 stories)\n")


def test_stories_are_grouped_precisely_on_reuters(shared):
    row = stories.study(shared / "reuters").rows[0]
    assert (row["pairs"], row["text"]) == ("test", "whole")
    assert row["precision"] >= 0.95 and row["recall"] >= 0.7


def test_neighbours_counts_an_empty_slot_as_a_miss(tmp_path):
    lines = [f"{section};'{section} {section}{n}'" for section in ("sport", "opera") for n in range(4)]
    (path := tmp_path / "articles.csv").write_text("\n".join(lines))
    (row,) = neighbours.study(path, ["content"], "en", 250, None).rows
    assert (row["same label"], row["slots filled"], row["of those, same label"]) == (0.5, 0.5, 1)
    with pytest.raises(UserError, match="does not compare articles"):
        neighbours.study(path, ["trending"], "en", 250, None)


@pytest.fixture
def views(tmp_path):
    """Each reader reads three fresh articles of one subject."""
    random, lines = Random(0), ["user_id,item_id,timestamp,title"]
    for reader in range(1, 1000):
        subject, newest = reader % 8, 4 + reader // 60
        for step, edition in enumerate(random.sample(range(newest - 4, newest), 3)):
            time = 1_400_000_000 + reader * 300 + step
            lines.append(f"{reader},{edition + 1}{subject},{time},subject{subject} e{edition}")
    (tmp_path / "views.csv").write_text("\n".join(lines))
    return tmp_path / "views.csv"


def test_cold_start_gains_from_both_text_and_age(views):
    marp = {name: row["MARp"] for name, row in rows(next(cold_start.study(views))).items()}
    assert marp["regression"] > marp["text similarity alone"] > marp["random order"]
    assert marp["regression"] > marp["newest first"]


def test_rectree_places_nearly_all_readers(views):
    (table,) = rectree.study(views)
    assert table.title == "A tree for 999 readers"
    assert table.rows[0]["readers placed"] > 0.95
    assert 100 < table.rows[0]["smallest leaf"] <= table.rows[0]["largest"] < 150


@pytest.mark.parametrize("module", [filtering, cold_start, rectree])
def test_a_study_refuses_data_that_cannot_answer_it(module, tmp_path):
    (tmp_path / "views.csv").write_text("user_id,item_id,timestamp\n1,2,1400000000\n")
    with pytest.raises(UserError):
        list(module.study(tmp_path / "views.csv"))
