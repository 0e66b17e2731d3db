"""The entities that a labelled mention is right to link to."""

import json
import re
from collections.abc import Iterable

import numpy as np
import pyarrow.compute as pc

from kbexpand.records.core import Document, Mention
from kbexpand.records.mention_types import listed_ids
from kbexpand.store.view import RowAddress, View


def is_labelled(mention: Mention) -> bool:
    """Return whether a mention has the field `entity`, even as null, or `osm`."""
    return "entity" in mention.model_fields_set or bool(osm_ids(mention))


def osm_ids(mention: Mention) -> list[str]:
    """Return the objects, such as way/12, of which the right group holds at least one."""
    return listed_ids(mention, "osm")


def _entity_ids(mention: Mention) -> list[str]:
    """Its `entity`, and the further right ids in `also`."""
    return [] if mention.entity is None else [mention.entity, *listed_ids(mention, "also")]


class Answers:
    """The entities of a knowledge base that some documents' labels name."""

    def __init__(self, view: View, documents: Iterable[Document]) -> None:
        mentions = [mention for document in documents for mention in document.mentions or ()]
        self._entities = view.resolve({id_ for mention in mentions for id_ in _entity_ids(mention)})
        self._groups: dict[str, RowAddress] = {}
        wanted = {id_ for mention in mentions for id_ in osm_ids(mention)}
        if wanted:
            pattern = "|".join(re.escape(json.dumps(id_)) for id_ in wanted)
            for number, part in view.parts.items():
                places = part.shard.facts["place"]
                holds = pc.match_substring_regex(places, pattern).fill_null(False)
                for row in np.flatnonzero(holds.to_numpy(zero_copy_only=False) & part.live).tolist():
                    members = json.loads(places[row].as_py()).get("members", ())
                    self._groups |= dict.fromkeys(members, RowAddress(number, row))

    def of(self, mention: Mention) -> list[RowAddress]:
        """Return those of a mention's right answers that the knowledge base has."""
        found = [*map(self._entities.get, _entity_ids(mention)), *map(self._groups.get, osm_ids(mention))]
        return [address for address in dict.fromkeys(found) if address is not None]
