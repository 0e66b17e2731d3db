"""Whether a known name stands by itself, in text that has no spaces to show it."""

import regex

_KANJI = regex.compile(r"\p{Han}{1,9}")
_KANJI_BEFORE = regex.compile(r"(?r)\p{Han}{1,9}")
_HIRAGANA = regex.compile(r"[\p{Hiragana}ー]+")
_ENDS_WORD = frozenset("都道府県市区町村郡駅線年月日時分後朝昼夜晩今私僕約")
_SUFFIXES = frozenset("内外産発着行側等間中前後経氏様君製版用型系的社化風店編旅")


def stands_alone(text: str, start: int, end: int, taken: int, exact: bool) -> bool:
    """Not so 京都 in 東京都: words of kanji mostly have two, so an odd one out belongs to the name.

    `taken` is where the name before it ends. A few kana are more often the end of a verb than a reading.
    """
    if _HIRAGANA.fullmatch(text, start, end):
        return end - start >= (3 if exact else 4)
    before = _KANJI_BEFORE.match(text, taken, start) if _KANJI.match(text, start, start + 1) else None
    after = _KANJI.match(text, end) if _KANJI.match(text, end - 1, end) else None
    if before and len(before[0]) % 2 and before[0][-1] not in _ENDS_WORD:
        return False
    return not after or len(after[0]) > 1 or after[0] in _SUFFIXES
