"""Labels that name an entity by another of its ids, as published sets often do."""

import json
import re
from collections import defaultdict
from collections.abc import Collection, Sequence

import numpy as np
import pyarrow.compute as pc

from kbexpand.records.core import Document
from kbexpand.records.errors import InputError
from kbexpand.store.view import View

_SPELLINGS = 1000
"""In one regular expression, whose size has a limit."""
_LONGEST_NUMBER = 20


def use_stored_ids(view: View, documents: Sequence[Document]) -> None:
    """Where the knowledge base lacks a label's id, put the id of the one entity that is the same.

    That is the entity whose `same_as` holds it, or whose id is that of MeSH without its prefix.
    """
    mentions = [m for document in documents for m in document.mentions or () if m.entity is not None]
    labelled = {mention.entity or "" for mention in mentions}
    unknown = labelled - view.resolve(labelled).keys()
    bare = {id_.removeprefix("MESH:"): id_ for id_ in unknown}
    stored_ids = _by_same_as(view, unknown) | {bare[id_]: id_ for id_ in view.resolve(bare)}
    for mention in mentions:
        mention.entity = stored_ids.get(mention.entity or "", mention.entity)


def typed_id(view: View, text: str, place: str, advice: str) -> str:
    """Return the id that a user means by a cell, which holds an id or the name of just one entity.

    A spreadsheet drops the zeros from the front of an id that it takes for a number.
    """
    spellings = (
        [text.zfill(length) for length in range(len(text), _LONGEST_NUMBER)] if text.isdecimal() else []
    )
    ids = list(view.resolve([text, *spellings]))
    if text in ids:
        return text
    ids = ids or [
        view.fact(address, "id") for address, match in view.name_matches(text).items() if match.named
    ]
    if len(ids) == 1:
        return ids[0]
    if ids:
        listed = ", ".join(map(repr, sorted(ids)[:10]))
        raise InputError(f"{place}: {text[:100]!r} may be any of {listed}. Give the id, as text.")
    raise InputError(f"{place}: no entity has the id or the name {text[:100]!r}. {advice}")


def _by_same_as(view: View, wanted: Collection[str]) -> dict[str, str]:
    """`same_as` has a QID after `wikidata:`, and a title after its wiki's name."""
    holders = defaultdict(set)
    ids = list(wanted)
    for start in range(0, len(ids), _SPELLINGS):
        ends = (re.escape(json.dumps(id_, ensure_ascii=False)[1:]) for id_ in ids[start : start + _SPELLINGS])
        pattern = f'[":](?:{"|".join(ends)})'
        for part in view.parts.values():
            facts = part.shard.facts
            holds = pc.match_substring_regex(facts["extras"], pattern).fill_null(False)
            for row in np.flatnonzero(holds.to_numpy(zero_copy_only=False) & part.live).tolist():
                for other in json.loads(facts["extras"][row].as_py())["same_as"]:
                    holders[re.sub(r"^(?:wikidata|\w+wiki):", "", other)].add(facts["id"][row].as_py())
    return {id_: holders[id_].pop() for id_ in wanted if len(holders[id_]) == 1}
