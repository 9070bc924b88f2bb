"""The Lua scripts. Every one goes through `read` or `prepare`."""

import re
from importlib.resources import files


def read(*names: str) -> str:
    """The script that these files make, one after another."""
    return prepare("".join(map(_text, names)))


def prepare(script: str) -> str:
    """Adds what makes every version of Redis run it alike. Its flags stay first."""
    return re.sub(r"\A(#!.*\n)?", lambda flags: flags[0] + _text("whole_numbers"), script)


def _text(name: str) -> str:
    return files(__name__).joinpath(f"{name}.lua").read_text()
