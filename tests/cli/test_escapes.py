"""No command lets a publisher's or a reader's text steer the terminal."""

import json
import os
import pty
import re
import subprocess
import sys
from contextlib import suppress

import pytest

from readnext import process
from tests.api_support import Api

HOSTILE = "x\x1b]0;owned\x07\x9b2J\x08\ry"
CONTROL = re.compile("\x1b]|[\x07\x08\x9b]|\ry")


def on_terminal(*command, env=None):
    ours, theirs = pty.openpty()
    env = dict(env or os.environ) | {"TERM": "xterm", "COLUMNS": "300"}
    with subprocess.Popen(command, stdout=theirs, stderr=theirs, env=env):
        os.close(theirs)
        shown = b""
        with suppress(OSError):  # how Linux says that the other end is closed
            while more := os.read(ours, 65536):
                shown += more
    os.close(ours)
    return shown.decode()


@pytest.fixture(scope="module")
def api(system):
    (api := Api(system)).publish("a", title=HOSTILE)
    api.ask(device=HOSTILE)
    api.settle()
    return api


@pytest.mark.parametrize(
    "command",
    [
        "report --by article --csv --publisher {}",
        "report --by device --json --publisher {}",
        "report --by article --publisher {}",
        "export --publisher {}",
        "export --replies --publisher {}",
        "explain --publisher {} --json",
        f"rule list {HOSTILE}",
        f"import {HOSTILE}.csv",
        f"status --{HOSTILE}",
    ],
)
def test_a_terminal_gets_text(api, command):
    arguments = [*command.format(api.publisher).split(" "), "--dir", str(api.system.folder)]
    shown = on_terminal(*process.COMMAND, *arguments, env=api.system.env)
    assert "owned" in shown
    assert not CONTROL.search(shown)


def test_pipes_and_downloads_get_no_escape_and_json_keeps_the_text(api):
    report = "report", "--by", "article", "--publisher", api.publisher
    download = api.system.http("GET", f"/breakdowns?publisher={api.publisher}&csv=article")[1]
    for text in (api.system.run(*report, "--csv").stdout, download):
        assert r"x\u001b]0;owned\u0007\u009b2J\u0008\u000dy" in text
    assert json.loads(api.system.run(*report, "--json").stdout)[0]["headline"] == HOSTILE


def test_a_progress_bar_is_drawn_and_lets_nothing_through():
    program = f"""
from readnext.cli.output import escape_output, progress_bar
escape_output()
with progress_bar({HOSTILE!r}):
    print({HOSTILE!r})
print({HOSTILE!r})
"""
    shown = on_terminal(sys.executable, "-c", program)
    assert "\x1b[?25l" in shown
    assert shown.count("\\u001b]0;owned") == 2
    assert not CONTROL.search(shown)
