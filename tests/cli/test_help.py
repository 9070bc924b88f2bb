import re
import subprocess
import sys
from pathlib import Path

import pytest
import typer

from readnext import cli


@pytest.fixture(scope="module")
def done():
    command = [sys.executable, "-X", "importtime", "-m", "readnext", "--help"]
    return subprocess.run(command, capture_output=True, text=True, check=True)


def test_commands_are_grouped_by_who_uses_them_with_up_and_demo_first(done):
    sections = re.findall(r"^(\S.*):\n((?:  .*\n)+)", done.stdout, re.MULTILINE)
    groups = [(heading, re.findall(r"^  (\w+)", rows, re.MULTILINE)) for heading, rows in sections[1:]]
    assert groups[0] == ("To start", ["up", "demo"])
    assert {"status", "backup", "worker"} <= set(dict(groups)["For operators"])
    assert {"evaluate", "study"} <= set(dict(groups)["For researchers"])
    assert len(groups) == len(list(Path(cli.__file__).parent.glob("*/__init__.py")))
    assert [name for _, names in groups for name in names] == [*typer.main.get_command(cli.build()).commands]


def test_help_imports_no_slow_library(done):
    imported = {line.split()[-1].partition(".")[0] for line in done.stderr.splitlines()}
    assert "typer" in imported
    assert not imported & {"numpy", "scipy", "redis", "pymongo", "tornado", "rich", "psutil"}
