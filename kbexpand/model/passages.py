"""What each encoder reads of an entity. Stored rows depend on these templates."""

import json
from collections.abc import Sequence

from kbexpand.model.batch import Passage
from kbexpand.model.config import Method
from kbexpand.model.tokenizer import Tokenizer
from kbexpand.records.core import Entity, Sentence

_CHARACTERS_PER_TOKEN = 20
"""More than any text averages: the rest of a huge field is not even tokenised."""


def description_text(entity: Entity) -> str:
    """The name, then the description or, lacking one, the attributes."""
    about = entity.description.strip() or "; ".join(
        f"{key}: {value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)}"
        for key, value in sorted(entity.attributes.items())
    )
    return f"{entity.name}: {about}" if about else entity.name


def description_passages(
    texts: Sequence[str], tokenizer: Tokenizer, method: Method, are_queries: bool = False
) -> list[Passage]:
    """Some bases have one prompt for what is searched, and another for the text that searches."""
    limit = method.description_tokens - 2
    modules = method.modules
    if modules:
        prompt = modules.query_prompt if are_queries else modules.prompt
        texts = [(prompt + text).lower() if modules.lower_case else prompt + text for text in texts]
    encoded = tokenizer.encode([text[: limit * _CHARACTERS_PER_TOKEN] for text in texts])
    return [Passage([tokenizer.cls, *tokens.ids[:limit], tokenizer.sep]) for tokens in encoded]


def with_special_tokens(window: Passage, tokenizer: Tokenizer) -> Passage:
    """Return a window as a whole transformer reads it, between [CLS] and [SEP]."""
    slots = [(first + 1, last + 1) for first, last in window.slots]
    return Passage([tokenizer.cls, *window.words, tokenizer.sep], slots)


def hyperlink_passages(
    groups: Sequence[Sequence[Sentence]], tokenizer: Tokenizer, method: Method
) -> list[Passage]:
    """Each group's sentences, cut around their links and joined by [SEP], with a slot on each link."""
    limit = method.sentence_tokens
    encoded = iter(tokenizer.encode([sentence.text for group in groups for sentence in group]))
    passages = []
    for group in groups:
        words = [tokenizer.cls]
        slots = []
        for sentence, tokens in zip(group, encoded, strict=False):
            first, last = tokens.span(sentence.start, sentence.end)
            last = min(last, first + limit)
            left = max(0, min((first + last - limit) // 2, len(tokens.ids) - limit), last - limit)
            slots.append((len(words) + first - left, len(words) + last - left))
            words += [*tokens.ids[left : left + limit], tokenizer.sep]
        passages.append(Passage(words, slots))
    return passages
