"""Draft entities for the names that link to nothing."""

from collections import Counter, defaultdict
from itertools import count

from kbexpand.linking.labels.nulls import is_ignored
from kbexpand.records.core import Document, Entity, Mention
from kbexpand.records.mention_types import field
from kbexpand.sources.evidence import Evidence, gather
from kbexpand.store.view import View
from kbexpand.text.folding import fold, without_legal_form
from kbexpand.text.short_forms import POSSESSIVE, short_forms

SOURCE = "suggest"
"""The source of a draft's counts."""
_LONGEST = 200


class Suggestions:
    """The mentions of one name are a group, with its short forms in the same document."""

    def __init__(self) -> None:
        self._groups: dict[str, Evidence] = {}
        self._documents: Counter[str] = Counter()

    def add(self, document: Document) -> None:
        """Note the null links of a linked document."""
        named = [(m, name) for m in document.mentions or () if (name := _name(document.text, m))]
        linked = {_key(name) for mention, name in named if mention.link}
        longer = _long_forms({_key(name) for _, name in named})
        spans = []
        for mention, name in ((mention, name) for mention, name in named if not mention.link):
            forms = [] if name.islower() else longer[_key(name)]
            key = forms[0] if len(forms) == 1 else _key(name)
            if key not in linked:
                spans.append({"start": mention.start, "end": mention.start + len(name), "entity": key})
        for key, evidence in gather([{"text": document.text, "mentions": spans}]).items():
            self._groups[key] = _joined(evidence, self._groups.get(key, Evidence()))
            self._documents[key] += 1

    def drafts(self, view: View, at_least: int = 1, limit: int | None = None) -> list[Entity]:
        """The most mentioned first. No draft has an id that `view` has, so none replaces an entity.

        A name that a null label asks to ignore is left out.
        """
        groups = dict(self._groups)
        documents = self._documents.copy()
        owners = defaultdict(set)
        for key, evidence in groups.items():
            for short in {_key(surface) for surface in evidence.counts} - {key}:
                owners[short].add(key)
        for short, (owner, *others) in owners.items():  # What stands for one name there does so everywhere.
            if short in groups and owner in groups and not others:
                groups[owner] = _joined(groups[owner], groups.pop(short))
                documents[owner] += documents[short]
        frequent = [key for key, evidence in groups.items() if evidence.counts.total() >= at_least]
        frequent = [key for key in frequent if not _is_ignored(key, groups[key], view)]
        frequent.sort(key=lambda key: (-groups[key].counts.total(), -documents[key], key))
        return [_draft(key, groups[key], view) for key in frequent[:limit]]


def _is_ignored(key: str, evidence: Evidence, view: View) -> bool:
    """A label of just a short form, such as a surname, does not hide the long one."""
    names = [key, *(surface for surface in evidence.counts if _key(surface) == key)]
    return any(is_ignored(view, name + ending) for name in names for ending in ("", "'s"))


def _name(text: str, mention: Mention) -> str | None:
    name = POSSESSIVE.sub("", text[mention.start : mention.end]).rstrip()
    is_nominal = str(field(mention, "type")).endswith(("_NOM", "DEICTIC", "LOC_OR_FAC"))
    return name if len(name) <= _LONGEST and any(map(str.isalpha, name)) and not is_nominal else None


def _key(name: str) -> str:
    words = without_legal_form(fold(name))
    return " ".join(words[len(words) > 1 and words[0] == "the" :])


def _long_forms(keys: set[str]) -> defaultdict[str, list[str]]:
    """For a surname or an acronym, those of `keys` that it may stand for."""
    longer = defaultdict(list)
    for key, words in ((key, tuple(key.split())) for key in keys):
        for short in short_forms(words) - {words[:1]}:
            if len(short) == 1 and (len(words) <= 3 or short != words[-1:]):
                longer[short[0]].append(key)
    return longer


def _joined(*parts: Evidence) -> Evidence:
    return Evidence.of((part.counts, part.samples) for part in parts)


def _draft(key: str, evidence: Evidence, view: View) -> Entity:
    counts: Counter[str] = Counter()
    for surface, times in sorted(evidence.counts.items()):
        counts[" ".join(surface.split())] += times
    name, *others = sorted(counts, key=lambda surface: (_key(surface) != key, -counts[surface]))
    ids = (name if number == 1 else f"{name} ({number})" for number in count(1))
    return Entity(
        id=next(id_ for id_ in ids if not view.locate([id_])),
        name=name,
        aliases=others,
        sentences=evidence.sentences,
        counts={SOURCE: dict(counts.most_common())},
    )
