"""Markup that mwparserfromhell leaves as text: language variants, and what is opened but never closed."""

import re

_VARIANTS = re.compile(r"(?s)<nowiki>.{0,2000}?</nowiki>|-\{(?!\{)((?:(?!-\{).){0,2000}?)\}-(?!\})")
_FLAGS = re.compile(r"\s*((?:[-ADHNRT]|zh[\w-]*)(?:\s*;\s*(?:[-ADHNRT]|zh[\w-]*))*)\s*\|")
_LANGUAGE = r"\s*(?:zh|sr|kk|ku|uz|gan|wuu|crh|iu|tg|shi)(?:-[A-Za-z]+)?\s*:"
_FIRST_VARIANT = re.compile(rf"(?s)(?:(.*?)=>{_LANGUAGE}|{_LANGUAGE}(.*?)(?:;{_LANGUAGE}|;?\s*$))")
_TAGS = "noinclude|includeonly|onlyinclude|nowiki|ref|div|span|center|small|big|font|su[bp]|[bipsu]"
_IN_TAG = r"[^<>\n\x01-\x03]{0,200}"
_STRAY = re.compile(
    r"\{\{+(?:[^\n|]{0,100}(?:\n?[ \t]*\|[^\n]*)+)?|\}\}+"
    rf"|(?i:</?(?:{_TAGS})(?:\s{_IN_TAG}={_IN_TAG})?\s*/?>)"
)
"""A template that is never closed takes the lines of its arguments with it."""
_HIDDEN = str.maketrans("{}<", "\6\7\x0e")
_SHOWN = str.maketrans("\6\7\x0e", "{}<")


def one_variant(wikitext: str) -> str:
    """Return the text with the first variant of each `-{zh-hans:计算机; zh-hant:電腦}-`."""
    return _VARIANTS.sub(_variant, wikitext) if "-{" in wikitext else wikitext


def _variant(match: re.Match[str]) -> str:
    rule = match[1]
    if rule is None:
        return match[0]
    flags = _FLAGS.match(rule)
    if flags:
        if {flag.strip() for flag in flags[1].split(";")} & set("-DHNT"):
            return ""
        rule = rule[flags.end() :]
    first = _FIRST_VARIANT.match(rule)
    return (first[1] or first[2] or "").strip() if first else rule


def literal(text: str) -> str:
    """Return text that its author escaped, in a form that `without_stray` keeps."""
    return text.translate(_HIDDEN)


def without_stray(text: str) -> str:
    """Return the text without the braces and tags that were never closed."""
    return _STRAY.sub("", text) if "{{" in text or "}}" in text or "<" in text else text


def restored(text: str) -> str:
    """Return the text with what `literal` hid."""
    return text.translate(_SHOWN) if "\6" in text or "\7" in text or "\x0e" in text else text
