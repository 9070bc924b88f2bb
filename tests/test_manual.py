"""The manual's commands, settings and links are those of the product."""

import re
import shlex
import tomllib
from pathlib import Path

import pytest
import typer
from typer.testing import CliRunner

from readnext import cli, settings
from readnext.recommenders import registry

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted((ROOT / "docs").rglob("*.md"))]
each_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)


def blocks(page, language):
    return re.findall(rf"^ *```(?:{language})\n(.*?)^ *```", page.read_text(), re.MULTILINE | re.DOTALL)


@each_page
def test_its_commands_take_the_options_shown(page):
    lines = "\n".join(blocks(page, "sh|bash|console")).replace("\\\n", " ")
    for line in re.findall(r"^ *(?:\$ |uv run )?readnext ([^|>&\n]*)", lines, re.MULTILINE):
        command, words = typer.main.get_command(cli.build()), shlex.split(line, comments=True)
        while hasattr(command, "commands"):
            command = command.commands[words.pop(0)]
        known = {option for each in command.params for option in (*each.opts, *each.secondary_opts)}
        assert {word.partition("=")[0] for word in words if word.startswith("--")} <= known, line


@each_page
def test_its_links_lead_somewhere(page):
    for target, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
        file = page.parent / target if target else page
        assert file.exists(), target
        if anchor:
            headings = re.findall(r"^#+ (.*)", file.read_text().lower(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", heading).replace(" ", "-") for heading in headings]


def test_the_version_is_the_changelogs_newest():
    newest = re.findall(r"^## (\S+)", (ROOT / "CHANGELOG.md").read_text(), re.MULTILINE)[0]
    result = CliRunner().invoke(cli.build(), ["--version"])
    assert (result.exit_code, result.output) == (0, f"readnext {newest}\n")


def test_sample_settings_are_valid():
    samples = [tomllib.loads(block) for page in PAGES for block in blocks(page, "toml")]
    samples = [sample for sample in samples if sample.keys() & settings.Settings.model_fields.keys()]
    assert samples
    for sample in samples:
        for section in (sample, *sample.get("publishers", {}).values()):
            section |= {key: __file__ for key in settings.PATHS if key in section}
        settings.Settings(**sample)


def test_every_setting_and_recommender_is_described():
    page = (ROOT / "docs" / "reference" / "settings.md").read_text()
    assert [key for key in settings.Settings.model_fields if f"`{key}`" not in page] == ["publishers"]
    manual = "".join(page.read_text() for page in PAGES)
    assert not [name for name in registry.names() if f"`{name}`" not in manual]
