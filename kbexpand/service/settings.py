"""What a service is told: by `kbexpand serve`, or by the `args` of a Serve config file."""

import hashlib
from pathlib import Path

from pydantic import Field

from kbexpand.records import Record

TOKEN_VARIABLE = "KBEXPAND_TOKEN"


def token_digest(token: bytes) -> bytes:
    return hashlib.sha256(token.strip()).digest()


class Limits(Record):
    max_request_bytes: int = Field(default=10_000_000, gt=0, description="the largest request body")
    max_document_characters: int = Field(default=1_000_000, gt=0, description="the longest document")
    max_items: int = Field(default=1000, gt=0, description="the most documents or entities in a request")


class Settings(Limits):
    kb: Path
    open_reads: bool = False
    """Whether linking and reading need no token. Writes always need it."""
    threads: int | None = Field(default=None, gt=0)
    """Of each replica. By default, the CPUs that it reserves."""
