"""Parsing wikitext, without what never shows as prose.

Most markup is citations, infoboxes and tables, and building its tree takes five times as long as
tokenising it. So those tokens are dropped in between.
"""

from mwparserfromhell.parser import Builder, CTokenizer, tokens
from mwparserfromhell.wikicode import Wikicode

NOT_PROSE = {
    "ref", "references", "table", "gallery", "math", "chem", "ce", "timeline", "imagemap", "score", "graph",
    "syntaxhighlight", "source", "pre", "hiero", "mapframe", "maplink", "templatedata", "inputbox",
    "categorytree", "includeonly", "style", "script",
}  # fmt: skip
_INLINE_TEMPLATES = {
    "lang": "2", "nowrap": "1", "nobr": "1", "small": "1", "nihongo": "1", "abbr": "1", "ill": "1",
    "interlanguage link": "1", "仮リンク": "1", "読み仮名": "1", "読み仮名 ruby不使用": "1",
    "要出典範囲": "1", "citation needed span": "1", "convert": "12", "cvt": "12",
}  # fmt: skip
_NESTING = {
    tokens.TemplateOpen: 1,
    tokens.TemplateClose: -1,
    tokens.TagOpenOpen: 1,
    tokens.TagCloseClose: -1,
    tokens.TagCloseSelfclose: -1,
}
_AFTER_TAG_NAME = (tokens.TagAttrStart, tokens.TagCloseOpen, tokens.TagCloseSelfclose)


def shown_arguments(template: str) -> str:
    """The numbers of those that a template shows inside a sentence. Most show nothing."""
    name = template.replace("_", " ").strip().lower()
    return "1" if name.startswith("lang-") else _INLINE_TEMPLATES.get(name, "")


def parse(wikitext: str) -> Wikicode:
    """A template that shows nothing keeps its name, which may mark a disambiguation page."""
    found, kept, depth = CTokenizer().tokenize(wikitext, 0, True), [], 0  # True leaves '' as text.
    for index, token in enumerate(found):
        kind = type(token)
        if depth:
            depth += _NESTING.get(kind, 0)
            if not depth and kind is tokens.TemplateClose:
                kept.append(token)
        elif (kind is tokens.TagOpenOpen and _is_hidden_tag(*found[index + 1 : index + 3])) or (
            kind is tokens.TemplateParamSeparator and _is_hidden_template(*found[index - 2 : index])
        ):
            depth = 1
        else:
            kept.append(token)
    return Builder().build(kept)


def _is_hidden_tag(name: tokens.Token, following: tokens.Token) -> bool:
    return isinstance(following, _AFTER_TAG_NAME) and name.get("text", "").strip().lower() in NOT_PROSE


def _is_hidden_template(opening: tokens.Token, name: tokens.Token) -> bool:
    return isinstance(opening, tokens.TemplateOpen) and not shown_arguments(name.get("text", ""))
