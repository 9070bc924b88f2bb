import json
import re
import shutil
import subprocess
import sys
from datetime import UTC, datetime, timedelta
from pathlib import Path
from uuid import NAMESPACE_URL, uuid5

import pandas as pd
import polars as pl
import pytest
from polars.testing import assert_frame_equal
from typer.testing import CliRunner

import readnext
from readnext import cli
from readnext.errors import UserError
from readnext.recommenders import Model, Recommender, registry
from readnext.recommenders.algorithms.counting.popular import Popular

ROOT = Path(__file__).parents[2]
START = datetime(2026, 1, 1, tzinfo=UTC)
PLUGIN = re.search(r"```python\n(.*?)```", (ROOT / "docs/reference/plugins.md").read_text(), re.DOTALL)[1]


class FixedModel(Model):
    def learn(self, batch):
        return {}


class Fixed(Recommender, frozen=True):
    article: str = "a"
    spare: int = 1
    fallback = ()

    def model(self):
        return FixedModel()

    def recommend(self, query, lists):
        return [self.article, *"uvwxyz"]


def visits(*targets):
    """A minute apart, each reader goes from a start page to a target. The first has read everything."""
    rows = [(START, "first", article) for article in "abuvwxyz"]
    for n, target in enumerate(targets, 60):
        time = START + timedelta(minutes=n)
        rows += [(time, f"r{n}", "start"), (time + timedelta(seconds=20), f"r{n}", target)]
    return pl.DataFrame(rows, ["time", "reader", "article"], orient="row")


LATER = {"score_from": START + timedelta(minutes=60)}


def command(*words):
    done = CliRunner().invoke(cli.build(), list(map(str, words)), catch_exceptions=False)
    return done.stdout


def test_importing_the_package_imports_no_library_and_the_api_no_pandas():
    script = "import readnext, sys; assert 'polars' not in sys.modules; readnext.tune; print(*sys.modules)"
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True)
    assert not {"pandas", "pymongo", "redis", "tornado"} & {*done.stdout.split()}


def test_paths_and_frames_give_the_commands_figures(tmp_path):
    views = pl.read_csv(ROOT / "examples/views.csv").head(600)
    views.write_csv(file := tmp_path / "views.csv")
    printed = json.loads(command("evaluate", file, "-r", "ring", "-r", "popular:window=5m", "--json"))
    scores = readnext.evaluate(file, ["ring", Popular(window=timedelta(minutes=5))])
    first, second = printed["overall"]["recommenders"]
    assert scores["recommender"].to_list() == ["ring", "popular:window=5m"]
    assert scores["hr@6"].to_list() == [each["metrics"]["hr@6"]["value"] for each in (first, second)]
    assert scores["ctr_diff_low"].to_list() == [None, second["differences"]["ctr"]["low"]]
    dated = pd.read_csv(file, dtype={"article_id": "category", "user_id": "Int64"})
    dated["time"] = pd.to_datetime(dated["time"], unit="s", utc=True).dt.tz_convert("Asia/Tokyo")
    for data in views, views.lazy(), [views[:99], views[99:]], pd.read_csv(file), dated.set_index("time"):
        assert_frame_equal(readnext.evaluate(data, ["ring", "popular:window=5m"]), scores)


def test_objects_are_scored_under_their_settings_for_each_publisher(capsys):
    sites = {"one": visits(*"aaab"), "two": visits(*"bb")}
    data = pl.concat(views.with_columns(publisher=pl.lit(name)) for name, views in sites.items())
    scores = readnext.evaluate(data, [Fixed, Fixed(article="b")], by_publisher=True, **LATER)
    assert scores.select("publisher", "recommender", "hr@6").rows() == [
        ("one", "Fixed", 0.75),
        ("one", "Fixed:article=b", 0.25),
        ("two", "Fixed", 0),
        ("two", "Fixed:article=b", 1),
    ]
    assert "reader=reader" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda data: readnext.evaluate(data, "ring", smple=0.5), "did you mean 'sample'"),
        (lambda data: readnext.evaluate(data, "ring", sample="half"), "sample"),
        (lambda data: readnext.evaluate(data.drop("time"), "ring"), "^frame 1: no time column"),
        (lambda data: readnext.evaluate(data.rows(), "ring"), "polars or pandas frame"),
        (lambda data: readnext.evaluate(data, FixedModel()), "a name or a Recommender"),
        (lambda data: readnext.evaluate(data, Popular(window="soon")), "duration"),
        (lambda data: readnext.evaluate(data, "popular:window"), "write NAME or"),
        (lambda data: readnext.evaluate(data, "json:loads"), "no subclass of Recommender"),
        (lambda data: readnext.evaluate(data, "absent_module:Mine"), "ModuleNotFoundError"),
        (lambda data: readnext.tune(data, Fixed, {"articel": ["a"]}), "did you mean 'article'"),
        (lambda data: readnext.tune(data, Fixed, split="2020-01-01"), "must fall among the views"),
        (lambda data: readnext.tune(data, Fixed, metric="auc"), "unknown metric"),
        (lambda data: readnext.tune(data, "most-recent"), "name the values"),
        (lambda data: readnext.train(data, Fixed).recommend(publisher="9"), "unknown publisher"),
    ],
)
def test_bad_input_is_named(call, message):
    with pytest.raises(UserError, match=message):
        call(visits(*"aab"))


def test_a_trained_recommender_follows_the_log_and_the_reply_rules():
    articles = pd.DataFrame({"id": [*"ab"], "title": ["One", "Two"], "categories": [["x"], ["y", "z"]]})
    trained = readnext.train(visits(*"bbbbba"), "read-next", articles=articles)
    assert trained.recommend("start", limit=2) == ["b", "a"] == trained.recommend("start", limit=2)
    assert trained.recommend("start", "r60", limit=1) == ["a"]
    assert trained.recommend("start", history=["b"], limit=1) == ["a"]
    assert trained.recommend("start", category="x") == ["a"]
    assert trained.recommend(reader="first") == ["start"]


def test_tuning_chooses_on_the_earlier_window_and_reports_the_later():
    tuned = readnext.tune(visits(*"bbbbbaa", *"aaa"), Fixed, {"article": ["b", "u"]}, **LATER)
    assert (tuned.best, tuned.split) == (Fixed(article="b"), "2026-01-01T01:07:00Z")
    assert tuned.trials.select("article", "hr@6").rows() == [("b", 5 / 7), ("a", 2 / 7), ("u", 0)]
    assert tuned.results.select("recommender", "hr@6").rows() == [("Fixed", 1), ("Fixed:article=b", 0)]


def test_a_large_grid_is_sampled_alike_each_time_and_a_tie_changes_nothing():
    first, second = (
        readnext.tune(visits(*"aab"), Fixed, {"spare": range(99)}, trials=12, **LATER) for _ in "12"
    )
    assert first.trials["spare"].n_unique() == 12
    assert_frame_equal(first.trials, second.trials)
    assert first.best == Fixed() and len(first.results) == 1


def test_the_commands_take_a_class_that_is_not_packaged_and_servers_do_not(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", [each for each in sys.path if each])
    monkeypatch.setattr(registry, "_IMPORTED", {})
    (tmp_path / "lab").mkdir()
    for file in "unpackaged.py", "lab/elsewhere.py":
        Path(file).write_text(PLUGIN)
    visits(*"aabab").write_csv("views.csv")
    with pytest.raises(UserError):
        registry.create("unpackaged:Sticky")
    assert "unpackaged" not in sys.modules
    specs = "unpackaged:Sticky", "lab/elsewhere.py:Sticky:length=3"
    printed = command("evaluate", "views.csv", "-r", specs[0], "-r", specs[1])
    assert all(f"| {spec} " in printed for spec in specs)
    Path("lab/unpackaged.py").write_text(PLUGIN)
    with pytest.raises(UserError, match="has the same name as"):
        readnext.evaluate("views.csv", [specs[0], "lab/unpackaged.py:Sticky"])
    tuned = json.loads(command("tune", "views.csv", "-r", specs[0], "--json"))
    assert sorted(each["settings"]["length"] for each in tuned["trials"]) == [11, 33, 100, 300, 900]
    assert "| unpackaged:Sticky:length=2 " in command(
        "tune", "views.csv", "-r", specs[0], "--try", "length=1,2"
    )


def test_the_example_notebook_runs_and_its_tuning_pays(tmp_path):
    shutil.copytree(ROOT / "examples", tmp_path, dirs_exist_ok=True)
    notebook = json.loads((file := tmp_path / "tune_a_plugin.ipynb").read_text())
    check = 'assert tuned.results["hr@6_diff_low"][1] > 0 and len(trained.recommend()) == 6'
    notebook["cells"].append(notebook["cells"][-1] | {"id": "check", "source": check})
    file.write_text(json.dumps(notebook))
    execute = [Path(sys.executable).with_name("jupyter-execute"), file]
    done = subprocess.run(execute, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr[-3000:]


def test_a_pandas_frame_may_have_uuids():
    views = pl.read_csv(ROOT / "examples/views.csv").head(300).drop_nulls()
    frame = pd.DataFrame(views.to_dict(as_series=False))
    frame["user_id"] = [uuid5(NAMESPACE_URL, str(id)) for id in frame["user_id"]]
    assert (
        readnext.evaluate(frame, "read-next")["hr@6"][0] == readnext.evaluate(views, "read-next")["hr@6"][0]
    )
