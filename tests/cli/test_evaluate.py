import json

import pytest
from typer.testing import CliRunner

from readnext.cli import build
from readnext.errors import UserError


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    views = "".join(f"{n % 7},{n * n % 23},{1_700_000_000 + 20 * n}\n" for n in range(200))
    (tmp_path / "views.csv").write_text(f"who,item,time\n{views}")
    return tmp_path


def run(command, env=None):
    return CliRunner().invoke(build(), command.split(), catch_exceptions=False, env=env)


EVALUATE = "evaluate views.csv --column reader=who"


def test_every_output_tells_the_same_hit_rate(folder):
    both = f"{EVALUATE} -r ring -r popular:window=1h"
    result = json.loads(run(f"{both} --json --html r.html --predictions p.jsonl").stdout)["overall"]
    hit_rate = f"{result['recommenders'][1]['metrics']['hr@6']['value']:.4f}"
    assert hit_rate in run(both).stdout
    assert hit_rate in run(f"{EVALUATE} --score p.jsonl").stdout
    assert hit_rate in (folder / "r.html").read_text()
    assert len((folder / "p.jsonl").read_text().splitlines()) == 2 * result["scored_requests"]
    (folder / "sets.toml").write_text(
        '[Mine]\ndata = "views.csv"\ncolumns = {reader = "who"}\nmax-age = "9d"'
    )
    coverage = f"{result['recommenders'][1]['metrics']['coverage']['value']:.1%}"
    headings, _, row = run("compare sets.toml -r popular:window=1h").stdout.splitlines()
    cells = dict(zip(*(map(str.strip, line.split("|")) for line in (headings, row)), strict=True))
    assert (cells["Mine HR@6"], cells["Mine Coverage"]) == (hit_rate, coverage)


def test_times_without_a_time_of_day_are_remarked_on(folder):
    assert "only exact to" not in run(f"{EVALUATE} -r ring").stdout
    (folder / "views.csv").write_text("who,item,date\n1,a,2024-03-01\n1,b,2024-03-01\n1,c,2024-03-02\n")
    assert "only exact to 1d" in run(f"{EVALUATE} -r ring").stdout


def test_a_recommender_that_only_falls_back_is_remarked_on():
    assert "filled no slot" not in run(f"{EVALUATE} -r ring").stdout
    assert "It needs a log with regions" in run(f"{EVALUATE} -r popular-geo").stdout


def test_replay_does_not_write_over_its_log(folder):
    with pytest.raises(UserError, match="will not write over"):
        run("replay views.csv --predictions views.csv --url nowhere")
    assert (folder / "views.csv").read_text().startswith("who")


def test_progress_shows_only_on_a_terminal():
    assert run(f"{EVALUATE} -r ring").stderr == ""
    assert "Replaying" in run(f"{EVALUATE} -r ring", {"FORCE_COLOR": "1", "TERM": "xterm"}).stderr


def test_a_failed_run_keeps_the_old_output_and_bad_lines_can_be_skipped(folder):
    with (folder / "views.csv").open("a") as file:
        file.write("1,2,never\n")
    (folder / "p.jsonl").write_text("old")
    with pytest.raises(UserError, match="line 202"):
        run(f"{EVALUATE} -r ring --predictions p.jsonl")
    assert (folder / "p.jsonl").read_text() == "old"
    assert len(list(folder.iterdir())) == 2
    assert "Bad lines skipped: 1." in run(f"{EVALUATE} -r ring --skip-bad-lines").stdout


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("", "nothing to score"),
        ("-r rnig", "did you mean 'ring'"),
        ("-r ring --predictions views.csv", "will not write over"),
        ("-r ring --html nowhere/r.html", "no folder"),
        ("-r ring --score-from 2030-01-01", "no request to score between"),
        ("-r ring --score-from 2023-01-02 --score-until 2023-01-01", "must be later"),
        ("-r ring --score-from yesterday", "--score-from .*'yesterday'"),
        ("-r ring --timezone Europe/Berln", "did you mean 'Europe/Berlin'"),
        ("-r ring --column titel=x", "did you mean 'title'"),
        ("-r ring --sample 10", "share of the readers"),
        ("-r ring --encoding klingon", "unknown encoding"),
        ("--score views.csv", "line 1: expected JSON"),
    ],
)
def test_a_mistake_is_named(options, message):
    with pytest.raises(UserError, match=message):
        run(f"{EVALUATE} {options}")


def test_every_output_says_what_was_understood(folder):
    with (folder / "views.csv").open("a") as file:
        file.write(",1,1700004000\n3,,1700004000\n9,1,1700004000\n")
    options = "views.csv --column reader=who --where who!=9"
    understood = [
        "Format: table",
        "Columns: reader=who, article=item, time=time",
        "Time span: 2023-11-14 22:13:20 to 2023-11-14 23:20:00 UTC",
        "Views: 201, of which 1 by unknown readers",
        "Readers: 7",
        "Articles: 12 viewed",
        "Left out: 1 by --where who!=9; 1 without an article",
    ]
    assert run(f"import {options} --dry-run").stdout.splitlines()[:-1] == understood
    assert [file.name for file in folder.iterdir()] == ["views.csv"]
    report = run(f"evaluate {options} -r ring --html r.html").stdout
    assert report.splitlines()[:7] == [f"- {line}" for line in understood]
    assert all(line in (folder / "r.html").read_text() for line in understood)
    assert json.loads(run(f"evaluate {options} -r ring --json").stdout)["input"]["readers"] == 7
