"""A token and its tag on each line, with an empty line after each sentence. Tags are OntoNotes's."""

from collections.abc import Iterator
from itertools import chain
from pathlib import Path
from typing import Any

import regex

from kbexpand.records.core import Document, parse
from kbexpand.records.errors import InputError
from kbexpand.records.mention_types import OTHER
from kbexpand.sources.files import read_lines

_TYPES = {
    "GPE": "LOC_NAME",
    "LOC": "LOC_NAME|LINE_NAME",
    "FAC": "FAC_NAME|LINE_NAME",
    "ORG": f"{OTHER}|FAC_NAME",  # Schools and shops.
    **dict.fromkeys(["PER", "PERSON", "PRODUCT", "WORK_OF_ART", "EVENT"], OTHER),
}
_LINE = regex.compile(r"(\S+|\s)[\t ]+(?:O|([BI])-(\w+))\s*", regex.IGNORECASE)
_UNSPACED = regex.compile(r"[\p{Han}\p{Hiragana}\p{Katakana}\p{Thai}]")
_BOTH_LETTERS = regex.compile(r"[A-Za-z]{2}")


def read_bio(path: Path) -> Iterator[tuple[str, Document]]:
    """Yield each sentence as a document."""
    began = ""
    tagged = list[tuple[str, str, str]]()
    for place, line in chain(read_lines(path), [("", "")]):
        if line.strip():
            match = _LINE.fullmatch(line)
            if not match:
                raise InputError(f"{place}: give a token, a tab, and a tag such as O, B-GPE or I-GPE.")
            began = began if tagged else place
            tagged.append((match[1], (match[2] or "O").upper(), (match[3] or "").upper()))
        elif tagged:
            yield began, parse(Document, _sentence(tagged), began)
            tagged = []


def _sentence(tagged: list[tuple[str, str, str]]) -> dict[str, Any]:
    spaced = not any(_UNSPACED.search(token) for token, _, _ in tagged)
    text = ""
    mentions = list[dict[str, Any]]()
    before = ""
    for token, position, tag in tagged:
        if text and (spaced or _BOTH_LETTERS.match(text[-1] + token[0])):
            text += " "
        text += token
        if tag in _TYPES and position == "I" and tag == before:
            mentions[-1]["end"] = len(text)
        elif tag in _TYPES:
            mentions.append({"start": len(text) - len(token), "end": len(text), "type": _TYPES[tag]})
        before = tag
    return {"text": text, "mentions": mentions, "names_only": True}
