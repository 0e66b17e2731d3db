"""Who may call: tokens, and the Host header."""

import hashlib
import hmac
import ipaddress
import os
import re
from collections.abc import Sequence
from dataclasses import dataclass

from kbexpand.service.replies import Refusal

TOKEN_VARIABLE = "KBEXPAND_TOKEN"


def _digest(token: bytes) -> bytes:
    return hashlib.sha256(token.strip()).digest()


@dataclass(frozen=True, repr=False)
class Tokens:
    """Only their digests, so that no token is stored in the cluster or can reach a log."""

    writers: list[bytes]
    readers: list[bytes]

    @classmethod
    def from_environment(cls, token: str = "") -> "Tokens":
        """Return the tokens in the environment, and `token` as one more that may write."""
        writers, readers = (
            os.environ.get(f"KBEXPAND_{kind}_TOKENS", "").split(",") for kind in ("WRITE", "READ")
        )
        writers += [token, os.environ.get(TOKEN_VARIABLE, "")]
        return cls(*([_digest(os.fsencode(t)) for t in tokens if t.strip()] for tokens in (writers, readers)))

    def check(self, authorization: str, writing: bool) -> None:
        """Refuse an Authorization header that lacks a token with this right."""
        scheme, _, token = authorization.partition(" ")
        digest = _digest(token.encode("latin-1")) if scheme.lower() == "bearer" else b""
        # Each is compared, in constant time, whichever matches.
        writer, reader = (
            sum(hmac.compare_digest(digest, d) for d in ds) for ds in (self.writers, self.readers)
        )
        if not writer and not reader:
            raise Refusal(401, f"Send the service's token as 'Authorization: Bearer ${TOKEN_VARIABLE}'.")
        if writing and not writer:
            raise Refusal(403, "This token can only read. Send one that can write.")


def is_loopback(host: str) -> bool:
    """Return whether a host is this machine alone."""
    try:
        return ipaddress.ip_address(host.strip("[]")).is_loopback
    except ValueError:
        return host == "localhost"


def check_host(header: str, allowed: Sequence[str]) -> None:
    """Refuse a foreign name. A web page can point its name at 127.0.0.1, to read with no token."""
    name, *others = (re.sub(r":\d*$", "", host).lower() for host in (header, *allowed))
    if not is_loopback(name) and name not in others:
        raise Refusal(
            421, "The Host header is not this service's. Call it as localhost, or add --allow-host."
        )
