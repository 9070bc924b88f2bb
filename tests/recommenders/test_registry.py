from importlib.metadata import EntryPoint

import pytest
from typer.testing import CliRunner

from readnext.cli import build
from readnext.errors import UserError
from readnext.recommenders import registry


@pytest.mark.parametrize(
    ("target", "message"),
    [
        ("no_such_module:Mine", "does not load: ModuleNotFoundError"),
        ("json:loads", "subclass of Recommender"),
    ],
)
def test_a_broken_plug_in_is_named_and_spoils_no_other(monkeypatch, target, message):
    monkeypatch.setitem(registry._entry_points(), "mine", EntryPoint("mine", target, registry.ENTRY_POINTS))
    with pytest.raises(UserError, match=f"plug-in mine .*{message}"):
        registry.create("mine")
    *others, mine = CliRunner().invoke(build(), ["recommenders"]).stdout.splitlines()
    assert message in mine
    assert others[0].startswith("ring ")
