"""ATD-MCL's layout: `{document: {sentences, mentions, entities}}`, published without its text."""

import re
import unicodedata
from collections.abc import Iterator
from itertools import accumulate
from pathlib import Path
from typing import Any

from pydantic import BaseModel, Field, RootModel

from kbexpand.records.core import Document, parse
from kbexpand.records.errors import InputError
from kbexpand.records.mention_types import TYPES
from kbexpand.sources.files import read_json

_OSM_ID = re.compile(r"openstreetmap\.org/((?:node|way|relation)/\d+)")
_HISTORICAL = {"VEHICLE": "TRANS", "UNCERTAIN": "|".join(TYPES)}
"""The types that only the historical travelogues have."""


class _Sentence(BaseModel):
    text: str = ""
    span_in_orig_text: tuple[int, int] | None = None


class _Mention(BaseModel):
    sentence_id: str
    span: tuple[int, int]
    entity_type: str
    entity_id: str | None = None


class _Entity(BaseModel):
    best_ref_url: str | None = None
    best_ref_is_overseas: bool | None = None


class _Travelogue(BaseModel):
    sentences: dict[str, _Sentence]
    mentions: dict[str, _Mention] = Field(default_factory=dict)
    entities: dict[str, _Entity] = Field(default_factory=dict)


class _Section(BaseModel):
    text: list[str]


def read_atd_set(folder: Path, split: str, texts: Path | None) -> Iterator[tuple[str, Document]]:
    """Yield the published folder's documents in one part of the paper's split."""
    lists = sorted((folder / "doc_id_lists" / "split-118").glob(f"*_{split}*_ids.txt"))
    files = {path.stem: path for path in folder.glob("atd-mcl/meta/main/json_per_doc/*/*.json")}
    for listed, name in ((path, name) for path in lists for name in path.read_text().split()):
        if name not in files:
            raise InputError(f"{listed}: the document {name} is not in {folder}. Get a whole copy.")
        yield from read_atd(files[name], texts)


def read_atd(path: Path, texts: Path | None) -> Iterator[tuple[str, Document]]:
    """Yield each document of a file. Its text is its sentences, one on each line."""
    for name, travelogue in parse(RootModel[dict[str, _Travelogue]], read_json(path), str(path)).root.items():
        place = f"{path}, document {name!r}"
        lines = {key: sentence.text for key, sentence in travelogue.sentences.items()}
        if lines and not any(lines.values()):
            lines = _restored(travelogue, name, texts, place)
        starts = dict(zip(lines, accumulate((len(t) + 1 for t in lines.values()), initial=0), strict=False))
        mentions = []
        for key, mention in travelogue.mentions.items():
            if not 0 <= mention.span[0] < mention.span[1] <= len(lines.get(mention.sentence_id, "")):
                raise InputError(
                    f"{place}: the mention {key} lies outside its sentence {mention.sentence_id}. "
                    "Correct its span, or check that the text is the one that was labelled."
                )
            mentions.append(_mention(mention, starts[mention.sentence_id], travelogue.entities))
        mentions.sort(key=lambda mention: (mention["start"], mention["end"]))
        document = {"id": name, "text": "\n".join(lines.values()), "mentions": mentions}
        yield place, parse(Document, document, place)


def _mention(mention: _Mention, offset: int, entities: dict[str, _Entity]) -> dict[str, Any]:
    start, end = (offset + index for index in mention.span)
    found = {"start": start, "end": end, "type": _HISTORICAL.get(mention.entity_type, mention.entity_type)}
    if mention.entity_id is not None:
        found["cluster"] = mention.entity_id
        entity = entities.get(mention.entity_id, _Entity())
        ids = _OSM_ID.findall(entity.best_ref_url or "")
        if ids and not entity.best_ref_is_overseas:
            found["osm"] = ids
    return found


def _restored(travelogue: _Travelogue, name: str, texts: Path | None, place: str) -> dict[str, str]:
    """Sentence NNN is the travelogue's line NNN, and NNN-MM a part of that line."""
    file = f"{name}.tra.json"
    source = next((path for path in texts.rglob("*.tra.json") if path.name == file), None) if texts else None
    if source is None:
        raise InputError(
            f"{place} has no text, which ATD-MCL leaves out. Request the Arukikata Travelogue Dataset from "
            f"NII, and give the folder that holds {file} with --texts."
        )
    sections = parse(RootModel[list[_Section]], read_json(source), str(source)).root
    lines = [unicodedata.normalize("NFKC", line) for section in sections for line in section.text]
    lines = [re.sub("[ \x7f]", "\u3000", line).strip("\u3000\u2028") for line in lines]
    restored = {}
    for key, sentence in travelogue.sentences.items():
        number = key.partition("-")[0]
        if not (number.isdecimal() and 0 < int(number) <= len(lines)):
            raise InputError(f"{place}: {source} has no line for the sentence {key}. Get a whole copy.")
        restored[key] = lines[int(number) - 1][slice(*sentence.span_in_orig_text or (None,))]
    return restored
