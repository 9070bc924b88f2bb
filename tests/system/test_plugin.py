"""The manual's plug-in, installed from its own two files."""

import os
import re
import subprocess
import sys
from pathlib import Path

import msgspec
import pytest

from readnext import process
from tests.support import LONG_DEADLINE, Running, eventually

ROOT = Path(__file__).parents[2]


@pytest.fixture(scope="module")
def with_plugin(tmp_path_factory):
    source, installed = tmp_path_factory.mktemp("sticky"), tmp_path_factory.mktemp("installed")
    manual = (ROOT / "docs" / "reference" / "plugins.md").read_text()
    for name, content in re.findall(r"^`([\w.]+)`:\n\n```\w+\n(.*?)^```", manual, re.DOTALL | re.MULTILINE):
        (source / name).write_text(content)
    install = ["uv", "pip", "install", "--quiet", "--python", sys.executable, "--target", installed, source]
    subprocess.run(install, check=True)
    return {"PYTHONPATH": str(installed)}


def run(command, variables):
    done = subprocess.run(command, env=os.environ | variables, cwd=ROOT, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def test_it_is_listed(with_plugin):
    assert re.search(
        r"^sticky +The articles after", run([*process.COMMAND, "recommenders"], with_plugin), re.M
    )


def test_it_is_evaluated(with_plugin, tmp_path):
    # Everyone reads on from "hub", while "end" has the most views.
    visits = [["hub", "end"]] * 3 + [["end"]] * 3 + [["start", "hub"]]
    rows = [
        f"{reader},{article},{1_700_000_000 + 60 * reader + 20 * step}"
        for reader, visit in enumerate(visits, 1)
        for step, article in enumerate(visit)
    ]
    views, predictions = tmp_path / "views.csv", tmp_path / "predictions.jsonl"
    views.write_text("\n".join(["user,item,timestamp", *rows]))
    options = ["--recommender", "sticky:length=50", "--predictions", predictions]
    assert "sticky:length=50" in run([*process.COMMAND, "evaluate", views, *options], with_plugin)
    assert msgspec.json.decode(predictions.read_text().splitlines()[-1])["recs"] == ["hub", "end"]


def test_it_is_served(with_plugin, tmp_path):
    with Running(tmp_path, LONG_DEADLINE + 'recommender = "sticky"\ngateways = 1', env=with_plugin) as system:
        site = system.site()
        site.publish(1, 2, 3)
        site.view(2, reader=7)
        site.view(3, reader=7)
        site.view(3, times=5)
        eventually(lambda: site.ask() == [2, 3, 1])


def test_it_passes_the_contract(with_plugin):
    pytest_it = [sys.executable, "-m", "pytest", "-q", "tests/recommenders/test_contract.py", "-k", "sticky"]
    assert " passed" in run(pytest_it, with_plugin)
