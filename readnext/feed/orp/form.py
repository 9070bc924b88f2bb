"""The HTTP envelope around an ORP body, in every spelling that senders use."""

import re
from urllib.parse import quote_plus, unquote_plus

from fast_query_parsers import parse_query_string

from readnext.errors import UserError

MAX_BYTES = 256 * 1024

_PASTED = re.compile(rb"(?:type=([\w-]+)&)?body=(\{\s*\".*\})\s*(?:&type=([\w-]+))?", re.DOTALL)


def unwrap(content: bytes) -> tuple[str | None, str]:
    """The message type, if the envelope names one, and the JSON body."""
    try:
        if b"{" in content:  # which a proper form has escaped
            if content.lstrip()[:1] == b"{":
                return None, content.decode()
            # JSON pasted in: a form parser would damage its &, + and %.
            if pasted := _PASTED.fullmatch(content):
                return (pasted[1] or pasted[3] or b"").decode() or None, pasted[2].decode()
        fields = dict(parse_query_string(content, "&"))
        body = fields.get("body") or fields.get("properties")
        if not body or "\N{REPLACEMENT CHARACTER}" in body:  # the fast parser drops or masks bad bytes
            unquote_plus(content.decode(), errors="strict")
        if not body:
            raise UserError("the form has no 'body' field holding the message's JSON")
        if body[0] in "%+":  # encoded twice
            body = unquote_plus(body, errors="strict")
    except UnicodeDecodeError:
        raise UserError("the message is not UTF-8 text") from None
    return fields.get("type"), body


def wrap(kind: str, body: str) -> bytes:
    return f"type={kind}&body={quote_plus(body)}".encode()
