"""How text falls into words. Stored word indexes hold these keys, so a change needs a new shard version."""

from functools import lru_cache

import mmh3
import regex

WORD = regex.compile(
    r"""(?V1x)
    [\p{Han}\p{Hiragana}\p{Thai}]\p{M}*  # Scripts without spaces break between any two characters.
    | [\p{Katakana}ー\p{M}]+
    | [\w--[\p{Han}\p{Hiragana}\p{Katakana}\p{Thai}]]+[+\#]*
    """
)
_STEM = 6
# A full stop after an initial or a short title, or before a lower-case word, ends no sentence.
_SENTENCE_END = regex.compile(
    r"\n\s*\n|[。！？।]|[.!?](?<!\b(?:\p{Lu}|[DMS][rst]|Mrs|Mt).)[\"”')]?\s+(?=[^\p{Ll}\s])"
)
_BEFORE = regex.compile(r"(?r)(?:\w+|\S)(?=\s*\Z)")
_AFTER = regex.compile(r"\w+|\S")
_EMOJI = regex.compile(r"\p{Emoji_Presentation}|\p{Extended_Pictographic}(?=\ufe0f)")
_ENCODED = regex.compile(r"(?<![A-Za-z0-9+/_-])[A-Za-z0-9+/_-]{1000,}")


def without_encoded_data(text: str) -> str:
    """With line breaks for each long run of base64 or hexadecimal, so that offsets hold.

    An image in a mail or in Markdown has a token for every character or two, and no mention.
    """
    return _ENCODED.sub(lambda run: "\n" * len(run[0]), text)


def without_emoji(text: str) -> str:
    """With a space for each, so that offsets hold. WordPiece reads 'Paris😀' as one unknown word."""
    return text if text.isascii() else _EMOJI.sub(" ", text)


@lru_cache(maxsize=20_000)
def word_key(word: str) -> int:
    """A hash that the forms of a word mostly share: that of its first letters, less a plural's s."""
    return mmh3.hash(word.casefold().removesuffix("s")[:_STEM], signed=False)


def neighbour_keys(text: str, start: int, end: int) -> tuple[int, int]:
    """Hashes of the word or mark before a span, and of the one after it."""
    before = _BEFORE.search(text[max(0, start - 20) : start])
    after = _AFTER.search(text[end : end + 20])
    return word_key(f"<{before[0] if before else '.'}"), word_key(f">{after[0] if after else '.'}")


def sentence_starts(text: str) -> list[int]:
    """A single line break ends no sentence, since text is often wrapped."""
    return [0, *(match.end() for match in _SENTENCE_END.finditer(text))]
