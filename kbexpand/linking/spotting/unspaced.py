"""Whether a known name stands by itself, in text that has no spaces to show it."""

import regex

_KANJI, _KANJI_BEFORE = regex.compile(r"\p{Han}{1,9}"), regex.compile(r"(?r)\p{Han}{1,9}")
_HIRAGANA = regex.compile(r"\p{Hiragana}[\p{Hiragana}ー]*")
_PREFIXES = frozenset("東西南北新旧上下中大小奥")
"""These make another name of the one that follows."""
_ENDS_WORD = frozenset("都道府県市区町村郡駅線年月日時分後朝昼夜晩今私僕元前故")
_SUFFIXES = frozenset("内外産発着行側等間中前後氏様君製版用型系的社化風店編旅")


def stands_alone(text: str, start: int, end: int, taken: int, exact: bool) -> bool:
    """Not so 京都 in 東京都: words of kanji mostly have two, so an odd one out belongs to the name.

    `taken` is where the name before it ends. `exact` says that a name or an alias is spelt so.
    """
    if _HIRAGANA.fullmatch(text, start, end):  # A few kana are more often the end of a verb.
        apart = not _HIRAGANA.match(text, max(0, start - 1), start)
        return end - start >= (3 - apart if exact else 4)
    before = _KANJI_BEFORE.match(text, taken, start) if _KANJI.match(text, start, start + 1) else None
    after = _KANJI.match(text, end) if _KANJI.match(text, end - 1, end) else None
    if before and len(before[0]) % 2 and before[0][-1] in _PREFIXES:
        return False
    odd = [
        run
        for run, own in ((before, _ENDS_WORD), (after, _SUFFIXES))
        if run and len(run[0]) == 1 and run[0] not in own
    ]
    return not (odd and _HIRAGANA.search(text, max(0, start - 30), end + 30))  # Chinese has words of one.
