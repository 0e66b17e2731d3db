"""The KNP format of Kyoto University's corpora: morphemes in phrases, with names and coreference."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import chain
from pathlib import Path
from typing import Any

from kbexpand.records.core import Document, parse
from kbexpand.records.errors import InputError
from kbexpand.records.mention_types import OTHER
from kbexpand.sources.files import read_lines
from kbexpand.sources.sets.nominals import NOMINAL_TYPES

_TYPES = {
    "LOCATION": "LOC_NAME|FAC_NAME|LINE_NAME",
    "ORGANIZATION": f"{OTHER}|FAC_NAME",
    "ARTIFACT": f"{OTHER}|FAC_NAME|LINE_NAME",
    "PERSON": OTHER,
}
_PHRASE = re.compile(r"([*+]) -?\d+[DPAI]\b")
_SAME = re.compile(r'<rel type="="(?: mode="[^"]*")? target="[^"]*" sid="([^"]*)" id="(\d+)"/>')
_NAME = re.compile(r"<NE:(\w+):(head|middle|tail|single)>")
_BRACKETS = re.compile(r"括弧始:(\S) 括弧終:(\S) 括弧位置:(\d+)")
_FUNCTIONAL = ("助詞", "判定詞", "助動詞", "特殊")
_Key = tuple[str, int]
"""A phrase: its sentence's id, and its number there."""


@dataclass(eq=False)
class _Morpheme:
    text: str
    part_of_speech: str = "特殊"
    chunk: int = -1
    name: list["_Morpheme"] = field(default_factory=list)
    """All those of the name that it is part of."""
    name_type: str = OTHER
    start: int = 0

    @property
    def end(self) -> int:
        return self.start + len(self.text)


def read_knp_set(folder: Path, split: str) -> Iterator[tuple[str, Document]]:
    """Yield the documents in knp/ that id/SPLIT.id lists."""
    listed = set((folder / "id" / f"{split}.id").read_text().split())
    yield from (read_knp(path) for path in sorted((folder / "knp").rglob("*.knp")) if path.stem in listed)


def read_knp(path: Path) -> tuple[str, Document]:
    """Return a document whose mentions are its names, the phrases that `=` joins, and listed nominals."""
    reader = _Reader()
    for place, line in read_lines(path):
        if not reader.add(line.rstrip("\r\n")):
            raise InputError(f"{place}: this is no line of a KNP file, or is out of order. Get a whole copy.")
    text = reader.text()
    mentions = reader.mentions()
    return str(path), parse(Document, {"id": path.stem, "text": text, "mentions": mentions}, str(path))


class _Reader:
    def __init__(self) -> None:
        self._sentences: list[tuple[str, list[_Morpheme]]] = []
        self._phrases: dict[_Key, list[_Morpheme]] = {}
        self._same: list[tuple[_Key, _Key]] = []
        self._key = ("", -1)
        self._chunk = 0

    def add(self, line: str) -> bool:
        """Take the next line, or say that it is none."""
        phrase = _PHRASE.match(line)
        columns = line.split(" ")
        if line.startswith("# S-ID:"):
            self._sentences.append((line, []))
            self._key = line.split()[1].removeprefix("S-ID:"), -1
        elif phrase and phrase[1] == "*":
            self._chunk += 1
        elif phrase and self._sentences:
            self._key = self._key[0], self._key[1] + 1
            self._phrases[self._key] = []
            self._same += [(self._key, (sentence, int(n))) for sentence, n in _SAME.findall(line)]
        elif len(columns) >= 11 and self._key in self._phrases:
            morpheme = _Morpheme(columns[0], columns[3], self._chunk)
            sentence = self._sentences[-1][1]
            name = _NAME.search(line)
            if name and name[1] in _TYPES:
                morpheme.name = sentence[-1].name if sentence and name[2] in ("middle", "tail") else []
                morpheme.name.append(morpheme)
                morpheme.name_type = _TYPES[name[1]]
            sentence.append(morpheme)
            self._phrases[self._key].append(morpheme)
        else:
            return line.strip() in ("EOS", "")
        return True

    def text(self) -> str:
        """The corpus lifts what stands in brackets into a sentence of its own. It goes back here."""
        hosts: list[list[_Morpheme]] = []
        for header, morphemes in self._sentences:
            brackets = _BRACKETS.search(header)
            if hosts and brackets:
                at = length = 0
                while at < len(hosts[-1]) and length < int(brackets[3]):
                    length += len(hosts[-1][at].text)
                    at += 1
                hosts[-1][at:at] = [_Morpheme(brackets[1]), *morphemes, _Morpheme(brackets[2])]
            else:
                hosts.append(list(morphemes))
        text = ""
        for morpheme in chain.from_iterable(hosts):
            morpheme.start = len(text)
            text += morpheme.text
        return text

    def mentions(self) -> list[dict[str, Any]]:
        """Call `text` first. A chain is named after one of its spans."""
        found: dict[tuple[int, int], dict[str, Any]] = {}
        for name in (m.name for _, morphemes in self._sentences for m in morphemes if m.name):
            found[name[0].start, name[-1].end] = {"type": name[0].name_type}
        spans = {}
        joined = {key for pair in self._same for key in pair}
        for key, phrase in self._phrases.items():
            words = [m for m in phrase if m.name or m.part_of_speech not in _FUNCTIONAL]
            if words:
                name = words[-1].name
                kind = self._nominal_type(key, words)
                spans[key] = (name[0].start, name[-1].end) if name[-1:] == words[-1:] else _span(words)
                if key in joined or kind:
                    rule = {} if key in joined else {"by_rule": True}
                    found.setdefault(spans[key], {"type": kind or OTHER, **rule})
        chains = {span: span for span in found}
        for first, second in self._same:
            if first in spans and second in spans:
                old = chains[spans[first]]
                new = chains[spans[second]]
                chains = {span: new if name == old else name for span, name in chains.items()}
        return [
            {"start": start, "end": end, "cluster": "{}-{}".format(*chains[start, end]), **fields}
            for (start, end), fields in sorted(found.items())
        ]

    def _nominal_type(self, key: _Key, words: list[_Morpheme]) -> str | None:
        following = self._phrases.get((key[0], key[1] + 1))
        if any(word.name for word in words) or (following and following[0].chunk == words[-1].chunk):
            return None  # Part of a name, or of a longer noun.
        return NOMINAL_TYPES.get("".join(word.text for word in words).lstrip("おご同当本")) or (
            NOMINAL_TYPES.get(words[-1].text)
        )


def _span(words: list[_Morpheme]) -> tuple[int, int]:
    return words[0].start, words[-1].end
