"""What a read costs, which decides where it runs and whom it may hold up."""

from collections.abc import Iterable

import regex

from kbexpand.records.core import Document, load_object, parse_all
from kbexpand.records.errors import InputError

LIGHT = 600
"""The cost of a sentence or two. So much is sent to the replicas that take nothing heavier."""
_MENTION = 20
_RETRIEVED = 50
_CHARACTERS_PER_MENTION = 50
_LONGEST_LIGHT_BODY = 8192
_CAPITALISED = regex.compile(r"(?:\b\p{Lu}\w* ?)+")


def cost(documents: Iterable[Document]) -> int:
    """Return the cost of linking. Its unit is the time to read one character, or to score one candidate."""
    total = 0
    for document in documents:
        total += _MENTION + len(document.text)
        if document.mentions is None:
            total += int(_likely_mentions(document.text) * (_MENTION + _RETRIEVED))
        for mention in document.mentions or ():
            total += _MENTION + (_RETRIEVED if mention.candidates is None else len(mention.candidates))
    return total


def _likely_mentions(text: str) -> float:
    """As many as prose has, or more if it opens with a list of names."""
    return max(len(text) / _CHARACTERS_PER_MENTION, len(_CAPITALISED.findall(text[:LIGHT])))


def is_light(body: bytes) -> bool:
    """Return whether a request to link is light. A long body is not parsed, and a faulty one is heavy."""
    if len(body) > _LONGEST_LIGHT_BODY:
        return False
    try:
        documents = load_object(body, "", "").get("documents")
        return isinstance(documents, list) and cost(parse_all(Document, documents, "")) <= LIGHT
    except InputError:
        return False


def is_light_search(query: str, limit: int, *_: object) -> bool:
    """Return whether a search is light."""
    return len(query) + _MENTION * limit <= LIGHT
