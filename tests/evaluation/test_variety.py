from math import log2

import pytest

from readnext.catalogue.cards import Card
from readnext.durations import HOUR, NEVER
from readnext.errors import UserError
from readnext.evaluation import run, variety
from readnext.evaluation.config import EvaluationConfig
from readnext.evaluation.reports import html_report, text_report


def test_the_four_figures_of_a_case_worked_by_hand():
    cards = {
        "a": Card(9 * HOUR, NEVER, (), ("sport",), "Cup final"),
        "b": Card(7 * HOUR, NEVER, (), ("sport",), "Cup draw"),
        "c": Card(0, NEVER, (), ("art",), "Opera"),
    }
    exposure = variety.Exposure()
    for articles in ("ab", "ab", "ac"):
        exposure.add(list(articles), cards, 10 * HOUR + HOUR * (articles == "ac"))
    assert variety.measure([(exposure, {"a": 7, "b": 3, "c": 2, "unlisted": 0})]) == pytest.approx(
        {
            "diversity": (1 / 3 + 1 / 3 + 1) / 3,
            "novelty": (3 * 1 + 2 * 2 + log2(16 / 3)) / 6,
            "gini": 5 / 12,  # the mean difference of 0, 1, 2 and 3 over twice their mean
            "median_age": 2,
        }
    )


def test_what_does_not_apply_is_left_out():
    exposure = variety.Exposure()
    assert variety.measure([(exposure, {"a": 1})]) == {}
    exposure.add(["a", "b"], dict.fromkeys("ab", Card(0, NEVER)), HOUR)
    assert variety.measure([(exposure, {"a": 1, "b": 1})]) == {"novelty": 1, "gini": 0, "median_age": 1}


def test_an_evaluation_tells_what_diversity_costs_and_gains(tmp_path):
    views = (f"{1_700_000_000 + n},{n // 2},{n % 5 if n % 4 else n % 37}" for n in range(2000))
    (log := tmp_path / "views.csv").write_text("\n".join(["time,user_id,article_id", *views]))
    result = run.evaluate(EvaluationConfig(data=[log], recommenders=["trending"], diversity=[0.8]))
    plain, varied = result.overall.recommenders
    assert varied.differences["hr@6"].high < 0
    assert varied.metrics["gini"].value < plain.metrics["gini"].value
    assert varied.metrics["novelty"].value > plain.metrics["novelty"].value
    for report in (text_report.report(result), html_report.render(result)):
        assert "trending at diversity 0.8" in report and "Exposure Gini" in report
    with pytest.raises(UserError, match="from 0 to 1"):
        EvaluationConfig(data=[log], diversity=[2])
