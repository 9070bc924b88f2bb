import csv
import io
import json
from math import log2

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from readnext.durations import MINUTE, SECOND, Duration
from readnext.errors import UserError
from readnext.evaluation import metrics
from readnext.evaluation.config import EvaluationConfig
from readnext.evaluation.predictions import Predictions
from readnext.evaluation.replay import PredictionsOutput, Replay
from readnext.evaluation.reports import html_report, text_report
from readnext.evaluation.run import evaluate
from readnext.feed.messages import Article, Request
from readnext.lab.simulator import SimulatedSite
from readnext.recommenders import registry

T = 1_700_000_000 * SECOND


def write_table(path, rows, header="user,item,time"):
    with path.open("w", newline="", encoding="utf-8") as file:
        csv.writer(file).writerows([header.split(","), *rows])
    return path


def values(scores, place=0):
    return {name: figure and figure.value for name, figure in scores.recommenders[place].metrics.items()}


def predict(config, length=6):
    output = PredictionsOutput(io.BytesIO(), length)
    return evaluate(config, output), output.file.getvalue().decode().splitlines()


@pytest.fixture(scope="module")
def rows():
    articles, rows = {}, []
    for message in SimulatedSite(seed=2, readers=60).log(T, pages=400, page_every=20 * SECOND):
        if isinstance(message, Article):
            articles[message.id] = message
        elif isinstance(message, Request):
            about = articles[message.article].title, "|".join(message.categories), "|".join(message.keywords)
            rows.append((message.reader, message.article, message.time, message.region, *about))
    return rows


HEADER = "user,item,time,region,title,category,keywords"


@pytest.fixture(scope="module")
def log(rows, tmp_path_factory):
    return write_table(tmp_path_factory.mktemp("log") / "views.csv", rows, HEADER)


VIEWS = st.lists(
    st.tuples(
        st.sampled_from("pq"),
        st.sampled_from(["1", "1", "2", None]),
        st.sampled_from("abcdefgh"),
        st.sampled_from([0, 1, 1, 3, 6, 24, 30]),
        st.permutations("abcdefgh"),
    ),
    min_size=1,
    max_size=40,
)


@given(VIEWS)
def test_the_metrics_are_those_of_a_plain_reading_of_their_definitions(log, drawn):
    views, lists, file, time = [], [], Predictions(), T
    for publisher, reader, article, gap, articles in drawn:
        time += gap * MINUTE
        views.append(Request(publisher, time, reader=reader, article=article))
        lists.append(file.lists.setdefault((time, reader, article, publisher), [tuple(articles)] * 40)[0])
    ranks, used = [], set()
    for at, (view, articles) in enumerate(zip(views, lists, strict=True)):
        same = [n for n, v in enumerate(views) if (v.publisher, v.reader) == (view.publisher, view.reader)]
        later = [(n, views[n].article, views[n].time - view.time) for n in same if n > at and view.reader]
        if later and later[0][1] != view.article and later[0][2] <= 30 * MINUTE:
            ranks.append(articles.index(later[0][1]) + 1)
        for article in set(articles[:6]) - {view.article}:
            used.update(
                [n for n, a, wait in later if a == article and wait <= 6 * MINUTE and n not in used][:1]
            )
    found = values(metrics.scores(Replay(EvaluationConfig(data=[log]), {}, {"file": file}).run(views)))
    assert found["ctr"] == pytest.approx(len(used) / 6 / len(views))
    gains = [(rank <= 6, (rank <= 6) / rank, 1 / log2(rank + 1)) for rank in ranks]
    expected = pytest.approx(np.mean(gains, axis=0)) if ranks else [None] * 3
    assert [found["hr@6"], found["mrr@6"], found["ndcg@20"]] == expected


def test_a_small_log_worked_by_hand(tmp_path):
    views = [("", item, T + n) for n, item in enumerate("abcdefghij")]
    views += [("1", "a", T + MINUTE), ("1", "j", T + 2 * MINUTE), ("1", "b", T + 20 * MINUTE)]
    config = EvaluationConfig(data=[write_table(tmp_path / "views.csv", views)], recommenders=["ring:size=4"])
    result, lines = predict(config)
    assert json.loads(lines[0]) == {
        "time_ms": T + MINUTE, "user": "1", "item": "a", "recs": list("jihgfe"),
    }  # fmt: skip
    # The second list is i h from the ring, then g f e d c b, newest first.
    assert values(result.overall) == pytest.approx({
        "hr@6": 1 / 2, "mrr@6": 1 / 2, "ndcg@20": (1 + 1 / log2(9)) / 2, "ctr": 1 / 78,
        "coverage": 7 / 10, "own_slots": 6 / 12, "own_lists": 0,
        "diversity": None, "novelty": (log2(23 / 3) + 11 * log2(23 / 2)) / 12,
        "gini": 46 / 120, "median_age": 0,
    })  # fmt: skip


def test_intervals_are_paired_and_count_readers_rather_than_requests(log):
    def interval(repeats):
        views, first, second = [], Predictions(), Predictions()
        for reader in range(40):
            for n in range(repeats + 1):
                views.append(view := Request("1", T + len(views), reader=str(reader), article=str(n)))
                for file, hitters in ((first, 10), (second, 18)):
                    file.lists[view.time, view.reader, view.article, None] = [
                        (str(n + 1),) * (reader < hitters)
                    ]
        request_log = Replay(EvaluationConfig(data=[log]), {}, {"first": first, "second": second}).run(views)
        found = metrics.scores(request_log).recommenders[1].differences["hr@6"]
        return found.low, found.value, found.high

    margin = 1.96 * np.std([1] * 8 + [0] * 32, ddof=1) / np.sqrt(40)
    assert interval(1) == pytest.approx((0.2 - margin, 0.2, 0.2 + margin), abs=1e-4)
    assert interval(5) == pytest.approx(interval(1))


def test_cutting_the_log_short_changes_no_earlier_prediction(rows, log, tmp_path):
    # Those that run language models meet the same test in the contract suite.
    names = [name for name in registry.names() if "entities" not in name and name != "rank-sum"]
    names += ["rank-sum:members=popular+popular-fresh+content"]
    names += ["itemcf-tanimoto:batch_size=50", "itemcf-llr:batch_size=50"]
    _, whole = predict(EvaluationConfig(data=[log], recommenders=names))
    _, short = predict(
        EvaluationConfig(data=[write_table(tmp_path / "cut.csv", rows[:250], HEADER)], recommenders=names)
    )
    assert set(short) < set(whole)
    assert {json.loads(line)["recommender"] for line in short} == set(names)


def test_scoring_written_predictions_gives_the_same_figures(log, tmp_path):
    window = {"data": [log], "score_from": str(T + 20 * MINUTE), "score_until": str(T + 90 * MINUTE)}
    result, lines = predict(EvaluationConfig(recommenders=["ring", "read-next"], **window), length=20)
    assert all(20 * MINUTE <= json.loads(line)["time_ms"] - T < 90 * MINUTE for line in lines)
    (file := tmp_path / "predictions.jsonl").write_text("\n".join(lines))
    again = evaluate(EvaluationConfig(score=[file], **window))
    for place in (0, 1):
        for metric in ("hr@6", "mrr@6", "ndcg@20", "coverage"):
            assert values(again.overall, place)[metric] == values(result.overall, place)[metric] > 0
    file.write_text("\n".join(lines[:-2]))
    assert "no line for 1 scored requests" in evaluate(EvaluationConfig(score=[file], **window)).notes[0]
    with pytest.raises(UserError, match="no line of"):
        evaluate(EvaluationConfig(data=[log], score=[file], score_from=str(T + 100 * MINUTE)))


def test_official_predictions_are_scored_as_the_official_evaluator_means_to(tmp_path):
    def line(kind, second, reader, article):
        body = {"context": {"simple": {"27": 9, "25": article, "57": reader}}, "timestamp": T + second * 1000}
        return f"{kind}\t{json.dumps(body)}\n"

    def prediction(second, reader, article, articles):
        reply = json.dumps({"recs": {"ints": {"3": articles}}}) if articles else "oops"
        return f"prediction\t1\t{T + second * 1000}\t5\t{article}\t{reader}\t9\t{reply}\n"

    events = [("request", 0, 7, 1), ("impression", 1, 7, 1), ("request", 60, 7, 2), ("request", 70, 0, 1)]
    events += [("impression", 80, 0, 3), ("impression", 90, 7, 3), ("impression", 400, 7, 4)]
    (tmp_path / "log").write_text("".join(line(*event) for event in events))
    (tmp_path / "predictions").write_text(
        prediction(0, 7, 1, [1, 2, 3, 4])  # not the page itself, nor 4, which comes too late
        + prediction(60, 7, 2, [3, 8, 8, 8, 8, 8, 4])  # 3 is used up, and 4 is seventh
        + prediction(70, 0, 1, [3])  # an unknown reader never hits
        + prediction(85, 7, 2, None)
    )
    config = EvaluationConfig(data=[tmp_path / "log"], score=[tmp_path / "predictions"])
    scores = evaluate(config).overall
    assert (scores.ctr_requests, values(scores)["ctr"], values(scores)["hr@6"]) == (4, 2 / 24, 2 / 3)
    config.ctr_window = Duration.parse("10m")
    assert values(evaluate(config).overall)["ctr"] == 3 / 24


def test_publishers_are_scored_apart_and_their_names_stay_text(rows, log, tmp_path):
    twice = [(site, *row) for row in rows for site in ("<script>x", "b")]
    config = EvaluationConfig(
        data=[write_table(tmp_path / "two.csv", twice, f"site,{HEADER}")], recommenders=["ring"]
    )
    both, alone = evaluate(config), evaluate(EvaluationConfig(data=[log], recommenders=["ring"])).overall
    assert both.publishers == {"<script>x": alone, "b": alone}
    assert both.overall.scored_requests == 2 * alone.scored_requests
    assert "&lt;script&gt;x" in html_report.render(both)
    assert "<script" not in html_report.render(both)


def test_settings_reach_the_recommenders(log):
    def hit_rate(**settings):
        return values(evaluate(EvaluationConfig(data=[log], recommenders=["trending"], **settings)).overall)[
            "hr@6"
        ]

    assert hit_rate(publish_every=Duration.parse("9d")) == 0
    assert hit_rate(max_age=Duration.parse("1m")) < hit_rate() != hit_rate(sample=0.5)


def test_all_says_which_input_a_recommender_lacks(rows, tmp_path):
    bare = write_table(tmp_path / "views.csv", [row[:4] for row in rows[:40]], "user,item,time,region")
    result = evaluate(EvaluationConfig(data=[bare], recommenders=["all"]))
    scored = [row.recommender for row in result.overall.recommenders]
    assert sorted([*scored, *result.skipped]) == sorted(registry.names())
    assert "popular-geo" in scored
    assert (result.skipped["content"], result.skipped["clicked"]) == ("no text", "no clicks")
    assert "no categories" in text_report.side_by_side({"Bare": result})
