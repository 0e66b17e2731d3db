"""Copies of a text as people really write it: in other cases, wrapped, misspelt, or about other things."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from random import Random

import regex

from kbexpand.training.spans.labelled import ORGANISATION, PRODUCT, Edit, Labelled

_SENTENCE = regex.compile(r"(?s)\S.*?(?:(?<=\p{Ll}{3}|\d|\))[.!?](?=\s)|\n|$)")
_MARKUP = (
    "**…**",
    "*…*",
    "_…_",
    "`…`",
    "[…](#{n})",
    "[[…]]",
    "<i>…</i>",
    "…[{n}]",
    "…[^{n}]",
    "…*",
    "…†",
    "…²",
)
LEGAL_FORMS = (
    " Inc.", ", Inc.", " Inc", " Ltd", " Ltd.", " Corp.",
    " Corporation", " plc", " AG", " GmbH", " LLC", " S.A.", " Co.", " NV",
)  # fmt: skip


def with_other_names(text: Labelled, names: Mapping[str, Sequence[str]], draw: Random) -> Labelled:
    """Some names are swapped, wherever they occur, for others from the list for their kind."""
    chosen = {
        text.surface(label): draw.choice(names[label.kind]) if draw.random() < 0.5 else ""
        for label in text.labels
        if label.kind in names
    }
    swapped = [label for label in text.labels if label.is_name and chosen.get(text.surface(label))]
    labels = [label._replace(name="", about="") if label in swapped else label for label in text.labels]
    return Labelled(text.text, labels).edited((x.start, x.end, chosen[text.surface(x)]) for x in swapped)


def retyped(text: Labelled, draw: Random) -> Labelled:
    """The text, perhaps after some of the changes below."""
    changes = (_decorated, 0.3), (_marked_up, 0.15), (_misspelt, 0.12), (_recased, 0.24), (_wrapped, 0.12)
    for change, chance in changes:
        if draw.random() < chance:
            text = text.edited(change(text, draw))
    return text


def _decorated(text: Labelled, draw: Random) -> Iterator[Edit]:
    """Names gain a legal form or a trademark sign, become hashtags, or lose their hyphens."""
    for label in text.labels:
        surface = text.surface(label)
        chance = draw.random()
        if not (label.is_name and surface.isascii()):
            continue
        if chance < 0.15 and label.kind == ORGANISATION and not surface.endswith(LEGAL_FORMS):
            yield label.start, label.end, surface + draw.choice(LEGAL_FORMS)
        elif 0.15 < chance < 0.22 and label.kind in (ORGANISATION, PRODUCT):
            sign = draw.choice("®™")
            yield label.end, label.end, sign
            yield label.start, label.end, surface.replace(" ", f"{sign} ", draw.randrange(2))
        elif 0.22 < chance < 0.25:
            yield label.start, label.start, draw.choice("##@")
            yield label.start, label.end, regex.sub(r"\W", "", surface) or surface
        elif chance > 0.6:
            yield label.start, label.end, surface.replace("-", draw.choice([" ", "", "–", "‑"]))


def _marked_up(text: Labelled, draw: Random) -> Iterator[Edit]:
    """Mentions, and as many other words, are emphasised, linked or given a note."""
    words = [word.span() for word in regex.finditer(r"\b\p{Ll}{4,}\b", text.text)]
    plain = [(a, b) for a, b in words if not any(x.start < b and a < x.end for x in text.labels)]
    spans = [label[:2] for label in text.labels] + draw.sample(plain, min(len(plain), len(text.labels)))
    for start, end in spans:
        if draw.random() < 0.4:
            before, after = draw.choice(_MARKUP).format(n=draw.randint(1, 30)).split("…")
            yield start, start, before
            yield end, end, after


def _misspelt(text: Labelled, draw: Random) -> Iterator[Edit]:
    for word in regex.finditer(r"\p{LC}{5,}", text.text):
        if draw.random() < 0.08:
            at = draw.randrange(word.start() + 1, word.end() - 2)
            first = text.text[at]
            second = text.text[at + 1]
            yield (
                at,
                at + 2,
                draw.choice([second + first, second, first * 2 + second, f"{first}\xad{second}"]),
            )


def _recased(text: Labelled, draw: Random) -> Iterator[Edit]:
    """All in lower case, as in a message, or some sentences as headlines."""
    if draw.random() < 0.45:
        yield from _words_recased(text.text, (0, len(text.text)), str.lower)
        return
    shortest = draw.choice([1, 4, 4])

    def title(word: str) -> str:
        return word[0].upper() + word[1:] if len(word) >= shortest and word.islower() else word

    for number, sentence in enumerate(_SENTENCE.finditer(text.text)):
        if not number or draw.random() < 0.3:
            yield from _words_recased(text.text, sentence.span(), str.upper if draw.random() < 0.2 else title)
            if sentence[0].endswith(".") and not any(x.end == sentence.end() for x in text.labels):
                yield sentence.end() - 1, sentence.end() + 1, draw.choice(["\n", "\n\n", ". "])


def _words_recased(text: str, part: tuple[int, int], change: Callable[[str], str]) -> Iterator[Edit]:
    for word in regex.compile(r"\w[\w'’]*").finditer(text, *part):
        new = change(word[0])
        if len(new) == len(word[0]) and new != word[0]:
            yield word.start(), word.end(), new


def _wrapped(text: Labelled, draw: Random) -> Iterator[Edit]:
    width = draw.randint(25, 80)
    ending = draw.choice(["\n", "\n", "\r\n", " \n", "\n  "])
    line_start = 0
    for word in regex.finditer(r" (\S+)", text.text):
        if word.end() - line_start > width:
            if len(word[1]) > 7 and word[1].isalpha() and draw.random() < 0.3:
                line_start = word.start() + draw.randint(4, len(word[1]) - 2)
                yield line_start, line_start, f"-{ending}"
            else:
                line_start = word.start()
                yield line_start, line_start + 1, ending
