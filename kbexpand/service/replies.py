"""What passes between the gateway and a replica. An answer is JSON, or a problem as in RFC 9457."""

import json
from http import HTTPStatus
from typing import NamedTuple

TOO_MANY = "Too many requests are waiting. Try again shortly."


class Conditions(NamedTuple):
    """A request's headers of these names."""

    if_match: str | None = None
    if_none_match: str | None = None


class Reply(NamedTuple):
    """A status, and a body of JSON."""

    status: int
    body: bytes
    headers: tuple[tuple[str, str], ...] = ()

    @property
    def media_type(self) -> str:
        """That of JSON, or of a problem."""
        return "application/json" if self.status < 400 else "application/problem+json"


class Refusal(Exception):
    """A request that is not carried out. `detail` names the place and the fix."""

    def __init__(self, status: int, detail: str) -> None:
        super().__init__(detail)
        self.reply = problem(status, detail)


def problem(status: int, detail: str) -> Reply:
    """Return the reply of an error."""
    fields = {"type": "about:blank", "title": HTTPStatus(status).phrase, "status": status, "detail": detail}
    return Reply(status, json.dumps(fields).encode())
