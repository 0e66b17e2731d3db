"""The terms of an OBO file, of any version from 1.0. Its imports are not followed."""

import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from kbexpand.records.errors import InputError
from kbexpand.sources.files import checked, unchecked_lines
from kbexpand.sources.ontologies.terms import Term
from kbexpand.sources.rdf import Value, short_id

_SYNONYMS = ("synonym", "exact_synonym", "narrow_synonym", "broad_synonym", "related_synonym")
_QUOTED = re.compile(r'"((?:[^"\\]|\\.)*+)"')
_HAS_QUOTED = re.compile(r"(?:def|(?:[a-z]+_)?synonym):\s*")
_ESCAPES = {"n": "\n", "t": "\t", "W": " "}


def is_obo(start: bytes) -> bool:
    """Return whether a file that begins so is OBO."""
    return start.lstrip().startswith((b"format-version:", b"[Term]"))


def read_obo(path: Path, encoding: str) -> Iterator[Term]:
    """Yield the terms of a file."""
    # fastobo refuses a whole file for one date or cross-reference that departs from the grammar.
    from obonet.read import get_sections

    for number, stanza in enumerate(get_sections(_lines(path, encoding))[1], 1):
        if not stanza.get("id"):
            raise InputError(f"{path}: [Term] number {number} has no id. Add it, or get a whole copy.")
        yield Term(
            id=short_id(_unescaped(stanza["id"])),
            labels=[Value(_unescaped(stanza.get("name", "")))],
            synonyms=[_quoted(text) for tag in _SYNONYMS for text in stanza.get(tag, ())],
            definitions=[_quoted(stanza["def"])] if "def" in stanza else [],
            parents=_ids(stanza, "is_a"),
            cross_references=_ids(stanza, "xref") + _ids(stanza, "xref_analog"),
            former_ids=_ids(stanza, "alt_id"),
            is_obsolete=stanza.get("is_obsolete", "").lower() == "true",
            replacements=_ids(stanza, "replaced_by"),
        )


def _lines(path: Path, encoding: str) -> Iterator[str]:
    """As obonet needs them: a blank line before each stanza and nowhere else, and no comment in a text."""
    yield "format-version: 1.2"
    for number, raw in enumerate(unchecked_lines(path, encoding), 1):
        place = f"{path}, line {number}"
        line = checked(raw, place, encoding).strip()
        if line.startswith("[") and "]" in line:
            yield from ("", line if line.startswith("[Term]") else "[Typedef]")
        elif tag := _HAS_QUOTED.match(line):
            text = _QUOTED.match(line, tag.end())
            if not text:
                raise InputError(
                    f"{place}: its text is not in quotation marks. Add them, or get a whole copy."
                )
            yield line[: text.end()].replace(" !", r" \!")
        elif line and not line.startswith("!"):
            if not re.match(r"[\w-]+:", line):
                raise InputError(f"{place}: this is not OBO's `tag: value`. Correct it, or get a whole copy.")
            yield line


def _unescaped(text: str) -> str:
    return re.sub(r"\\(.)", lambda escape: _ESCAPES.get(escape[1], escape[1]), text)


def _quoted(text: str) -> Value:
    return Value(_unescaped(text[1:-1]))


def _ids(stanza: dict[str, Any], tag: str) -> list[str]:
    """A cross-reference may be followed by its description."""
    return [short_id(_unescaped(value.partition(' "')[0].strip())) for value in stanza.get(tag, ())]
