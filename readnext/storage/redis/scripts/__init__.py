"""The Lua scripts."""

from importlib.resources import files


def read(name: str) -> str:
    return files(__name__).joinpath(f"{name}.lua").read_text()
