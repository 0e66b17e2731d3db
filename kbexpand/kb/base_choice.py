"""The pretrained model to start from when the user names none."""

import logging
from collections.abc import Sequence
from itertools import islice

from kbexpand.kb.install import awaits_base, settle_base
from kbexpand.model.hub import ENGLISH_BASE, MULTILINGUAL_BASE
from kbexpand.records.core import OSM_OBJECTS, Entity
from kbexpand.sources.corpus import Corpus
from kbexpand.sources.language import is_english
from kbexpand.store.store import Store

log = logging.getLogger(__name__)

_ENTITIES_READ = 10_000
_DOCUMENTS_READ = 100


def base_for(entities: Sequence[Entity], texts: Sequence[str] = ()) -> str:
    """Return the base that suits these entities, and any texts that mention them."""
    # OpenStreetMap's names are in every language, though the descriptions that they are given are English.
    of_osm = sum(any(member.startswith(OSM_OBJECTS) for member in entity.members) for entity in entities)
    english = 2 * of_osm <= len(entities) and is_english(entities, texts)
    return ENGLISH_BASE if english else MULTILINGUAL_BASE


def default_base(corpus: Corpus) -> str:
    """Return the base that suits a corpus. The languages that its user chose from Wikidata decide."""
    chosen = {code.partition("-")[0] for code in corpus.languages} - {"mul"}
    if chosen:
        return ENGLISH_BASE if chosen == {"en"} else MULTILINGUAL_BASE
    entities = list(islice(corpus.read_entities(), _ENTITIES_READ))
    return base_for(entities, [page["text"] for page in islice(corpus.read_pages(), _DOCUMENTS_READ)])


def choose_base(store: Store, entities: Sequence[Entity] = (), texts: Sequence[str] = ()) -> None:
    """Call this before a write. The first one decides the base, if no model was named."""
    if (entities or texts) and awaits_base(store):
        base = base_for(entities, texts[:_DOCUMENTS_READ])
        if settle_base(store, base):
            log.warning("%s", explain_choice(base, store.path, "create it with model='{}'"))


def explain_choice(base: str, kb: object, remedy: str) -> str:
    """Say why `kb` gets this base. `remedy` says how to choose another, whose name replaces its braces."""
    if base == ENGLISH_BASE:
        reason = "its entities seem to be in English. If they or your texts are not"
        other = MULTILINGUAL_BASE
    else:
        reason = "its entities do not seem to be in English. If they and your texts are"
        other = ENGLISH_BASE
    return (
        f"{kb} gets the base {base}, since {reason}, {remedy.format(other)}, "
        "or move it to that later with `kbexpand reencode --model`."
    )
