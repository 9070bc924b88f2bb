"""The widget as it is served: one minified script that holds its styles. NGINX compresses it."""

from importlib.resources import files

import orjson
from rcssmin import cssmin
from rjsmin import jsmin


def widget() -> bytes:
    folder = files(__package__)
    script: str = jsmin(folder.joinpath("widget.js").read_text("utf-8"))
    script = script.replace(";}", "}").replace(",}", "}")  # which rjsmin keeps, and no string of ours holds
    styles = cssmin(folder.joinpath("widget.css").read_text("utf-8"))
    return script.encode().replace(b"STYLES", orjson.dumps(styles))
