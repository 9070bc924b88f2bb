"""The manual's first calls of the feed and of the API, run in a shell as they are written."""

import json
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from tests.support import eventually
from tests.test_manual import ROOT, blocks

pytestmark = pytest.mark.skipif(not shutil.which("curl"), reason="curl is not on PATH")


def run_first_example(page, publisher, site):
    """Returns the last JSON answer."""
    system = site.system
    script = blocks(ROOT / "docs" / page, "sh")[0].replace("http://127.0.0.1:8070", system.url)
    script = script.replace(publisher, site.publisher).replace("sleep 2", "")
    path = f"{Path(sys.executable).parent}:{system.env['PATH']}"
    variables = system.env | {"PATH": path, "READNEXT_DIR": str(system.folder)}
    done = subprocess.run(["bash", "-e"], input=script, env=variables, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return json.loads(re.split(r"(?<=\})(?=\{)", done.stdout)[-1])


def test_the_feed_answers_as_shown(site):
    shown = re.search(r"The reply is `(.*?)`", (ROOT / "docs" / "guides/feed.md").read_text())[1]
    eventually(lambda: run_first_example("guides/feed.md", "1677", site) == json.loads(shown))


def test_the_api_answers_as_shown(site):
    shown = json.loads(blocks(ROOT / "docs" / "reference/api.md", "json")[0])["items"][0]
    [item] = eventually(lambda: run_first_example("reference/api.md", "gazette", site).get("items"))
    assert item | {"published_at": None} == shown | {"published_at": None}
