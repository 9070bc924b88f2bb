import subprocess
import sys
from pathlib import Path

from readnext.gateway.api.operations import OPERATIONS

CONFIG = """
[parameters]
"path.publisher" = "{publisher}"

[[operations]]
include-operation-id = "get_article"
checks.use_after_free.enabled = false  # a withdrawn article can be read back
"""


def test_schemathesis_finds_no_fault(api, system, tmp_path):
    (tmp_path / "schemathesis.toml").write_text(CONFIG.format(publisher=api.publisher))
    api.publish("a", "b", url="https://news.example/a", categories=["x"])
    command = [Path(sys.executable).with_name("schemathesis"), "run", f"{system.url}/openapi.json"]
    options = ["--checks=all", "--max-examples=25", "--seed=1", f"--header=Authorization: Bearer {api.write}"]
    done = subprocess.run([*command, *options], cwd=tmp_path, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    assert f"Tested: {sum(map(len, OPERATIONS.values()))}" in done.stdout
    assert len(api.archived()) > 50
