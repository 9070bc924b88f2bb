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
each_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))


def blocks(page, language):
    return re.findall(rf"^ *```(?:{language})\n(.*?)^ *```", page.read_text(), re.MULTILINE | re.DOTALL)


def prose(page):
    return re.sub(r"^ *```.*?^ *```", "", page.read_text(), flags=re.MULTILINE | re.DOTALL)


def links(page):
    """The file and anchor of each link within the repository."""
    found = re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", prose(page))
    return [((page.parent / target if target else page).resolve(), anchor) for target, anchor in found]


def anchors(page):
    headings = re.findall(r"^#+ (.*)", prose(page).lower(), re.MULTILINE)
    return [re.sub(r"[^\w -]", "", heading).replace(" ", "-") for heading in headings]


@pytest.fixture(scope="module")
def commands():
    return typer.main.get_command(cli.build())


@each_page
def test_its_commands_take_the_options_shown(page, commands):
    script = "\n".join(blocks(page, "sh|bash|console")).replace("\\\n", " ")
    lines = re.findall(r"^ *(?:\$ |uv run )?readnext ([^|>&\n]*)", script, re.MULTILINE)
    for line in lines + re.findall(r"`readnext\s([^`]*)`", prose(page)):
        command, words = commands, shlex.split(line, comments=True)
        while hasattr(command, "commands") and words and not words[0].startswith("-"):
            command = command.commands[words.pop(0)]
        known = {option for each in command.params for option in (*each.opts, *each.secondary_opts)}
        assert {word.partition("=")[0] for word in words if word.startswith("--")} <= known | {"--help"}, line


@each_page
def test_its_links_lead_somewhere(page):
    for file, anchor in links(page):
        assert file.exists()
        assert not anchor or anchor in anchors(file), file


def test_every_page_can_be_reached_from_the_readme():
    reached = [(ROOT / "README.md").resolve()]
    for page in reached:
        reached += {file for file, _ in links(page) if file.suffix == ".md"}.difference(reached)
    assert {page.resolve() for page in PAGES} <= set(reached)


def test_the_pages_that_other_files_name_exist():
    files = [file for folder in ("readnext", "deploy", "benchmarks") for file in (ROOT / folder).rglob("*")]
    texts = [file.read_bytes() for file in files if file.is_file() and file.suffix != ".pyc"]
    named = {path.decode() for text in texts for path in re.findall(rb"\bdocs/[\w/-]+\.md", text)}
    assert named
    assert not [path for path in named if not (ROOT / path).exists()]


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
