"""Tokens, by which a publisher's server lets a browser act as one account for a while.

A token is signed for the write key that asked for it, so that revoking the key revokes it, and with the
feed secret, which no store or backup holds. Gateways keep no record of it.
"""

import hmac
import time
from base64 import urlsafe_b64decode, urlsafe_b64encode
from collections.abc import Mapping

from readnext.gateway.http.router import Refusal
from readnext.serving.state import KeyGrant

HEADER = "X-Reader-Token"


def sign(account: str, expires: int, key_hash: str, secret: str | None) -> str:
    """`expires` is in Unix seconds."""
    claim = f"{expires}.{urlsafe_b64encode(account.encode()).decode().rstrip('=')}"
    return f"{claim}.{_signature(claim, key_hash, secret)}"


def verify(token: str, keys: Mapping[str, KeyGrant], secret: str | None) -> str:
    """The account, given the publisher's keys by their hashes."""
    claim, _, signature = token.rpartition(".")
    expected = (_signature(claim, key, secret) for key, grant in keys.items() if grant.scope == "write")
    if not (token.isascii() and any(hmac.compare_digest(signature, each) for each in expected)):
        raise Refusal(401, "is not from `POST tokens` at this publisher, or its key is revoked", HEADER)
    expires, _, account = claim.partition(".")
    if int(expires) <= time.time():
        raise Refusal(401, "has expired: get another from `POST tokens`", HEADER)
    return urlsafe_b64decode(account + "==").decode()


def _signature(claim: str, key_hash: str, secret: str | None) -> str:
    return hmac.digest(f"{key_hash} {secret or ''}".encode(), claim.encode(), "sha256").hex()
