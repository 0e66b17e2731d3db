"""Finding in raw text the spans that labels have taught, which the detector may miss or cut otherwise."""

from collections.abc import Iterator
from dataclasses import replace

import regex

from kbexpand.linking.detect import Detected
from kbexpand.linking.memory import Memory
from kbexpand.linking.sentences import Sentences, sentence_embeddings
from kbexpand.model.base import Model
from kbexpand.model.batch import Span
from kbexpand.records.core import Mention
from kbexpand.store.label_index import LONGEST_SURFACE
from kbexpand.store.view import View
from kbexpand.text.words import WORD

_TOKEN = regex.compile(WORD.pattern + r"| \S")


def with_taught_spans(
    model: Model, view: View, memory: Memory, detected: Detected, sentences: Sentences
) -> Detected:
    """A span that is labelled as a name in this very sentence wins over any other.

    One whose labels only apply wins over shorter ones. A null label without `is_name` adds no mention, so one
    on 'the Amazon' just keeps 'Amazon' from being found inside it.
    """
    if not (spans := list(_occurrences(detected.text, view))):
        return detected
    embeddings = sentence_embeddings(model, [(sentences, span) for span in spans])
    recalled = memory.recall(detected.text, spans, embeddings)
    if not (applied := {span: own for span, own in zip(spans, recalled, strict=True) if own.weights}):
        return detected
    sure = {s for s, own in applied.items() if own.is_name or max(own.weights, key=own.weights.__getitem__)}
    labelled, covered = [span for span in sure if applied[span].taught], {n for s in sure for n in range(*s)}
    contenders = [span for span in applied if span in sure or covered.isdisjoint(range(*span))]
    found = {span: number for number, span in enumerate(detected.spans)}
    contenders += [span for span, number in found.items() if detected.probabilities[number] > 0.5]
    taken, kept = bytearray(len(detected.text)), set(labelled)
    for start, end in labelled + sorted(contenders, key=lambda span: span[0] - span[1]) + list(found):
        if (start, end) in kept or not any(taken[start:end]):
            taken[start:end] = b"\1" * (end - start)
            kept.add((start, end))
    order = sorted(span for span in kept if span in sure or span in found)
    moved: dict[int | None, int] = {found[span]: n for n, span in enumerate(order) if span in found}
    return replace(
        detected,
        mentions=[Mention(start=start, end=end) for start, end in order],
        probabilities=[1.0 if span in sure else detected.probabilities[found[span]] for span in order],
        types=[detected.types[found[span]] if span in found else None for span in order],
        antecedents=[moved.get(detected.antecedents[found[s]]) if s in found else None for s in order],
    )


def _occurrences(text: str, view: View) -> Iterator[Span]:
    """Where a label's surface stands as whole words, with any white space between them."""
    tries = [part.shard.labels.spellings for part in view.labelled_parts.values()]
    pieces, starts, ends, length, last = [], {}, {}, 0, 0
    for token in _TOKEN.finditer(text):
        pieces.append(piece := " " * (token.start() > last) + token[0])
        length, last = length + len(piece), token.end()
        starts[length - len(token[0])], ends[length] = token.span()
    line = "".join(pieces).replace("\0", " ")
    for at, start in starts.items():
        ahead = line[at : at + LONGEST_SURFACE]
        lengths = {len(spelling) for trie in tries for spelling in trie.prefixes(ahead)}
        yield from ((start, ends[at + length]) for length in sorted(lengths) if at + length in ends)
