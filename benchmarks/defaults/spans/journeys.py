"""Made-up Japanese travel writing, modern and literary. The open sets hold only encyclopedic prose."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from random import Random

import regex

from defaults.spans.kanji_runs import OLD_FORMS
from kbexpand.records.core import Document, Mention
from kbexpand.records.mention_types import NAMES, labelled_types
from kbexpand.training.places.travel import travel_notes

_CLAUSES = Path(__file__).with_suffix(".txt").read_text().split()
"""Model-written, in the literary language. N stands for a place, and P for a person."""
_FIRSTS = "大小中上下高長白黒赤青松杉梅竹石岩金水山川野平吉福三八千今古尾矢熊鳥亀鶴塩藤柏桑草笹沼浜宮"
_SECONDS = "田野原沢島浜坂井戸崎津江瀬尾倉谷岡森木本口部根見生越浦橋川山宮子"
_ENDINGS = {
    "LOC_NAME": "- - - - - - - - - - 村 宿 郡 国 山 山 峠 岳 島 が原 の浦 の里 ヶ崎 湖 坂",
    "FAC_NAME": "寺 寺 院 神社 明神 権現 八幡宮 城 駅 の関 堂",
    "LINE_NAME": "川 川 河 街道 橋",
}
_PEOPLE = "衛門 兵衛 太郎 之助 法師 上人 和尚 朝臣"
_IN_KATAKANA = {code: code + 0x60 for code in range(ord("ぁ"), ord("ゖ"))}


def journeys(documents: Sequence[Document], count: int, draw: Random) -> Iterator[Document]:
    """With the places of these documents, and made-up ones. Only names are labelled."""
    for note in travel_notes(documents, draw.getrandbits(32)):
        yield Document(text=note.text, mentions=[m for m in note.mentions if labelled_types(m)[0] in NAMES])
    surfaces = (
        d.text[m.start : m.end] for d in documents for m in d.mentions if "LOC_NAME" in labelled_types(m)
    )
    stems = sorted({m[1] for s in surfaces if (m := regex.fullmatch(r"(\p{Han}{2,3}?)[府県市町村郡国]?", s))})
    yield from (_literary(stems, draw) for _ in range(count))


def _literary(stems: Sequence[str], draw: Random) -> Document:
    text, mentions = "", []
    for clause in draw.sample(_CLAUSES, draw.randint(2, 7)):
        for letter in clause:
            if letter in "NP":
                name, kind = _name(letter, stems, draw)
                mentions.append(Mention(start=len(text), end=len(text) + len(name), type=kind))
            text += name if letter in "NP" else letter
        text += draw.choice(["。", "。", "、", "、", ""])
    for spelling, share in ((OLD_FORMS, 0.3), (_IN_KATAKANA, 0.08)):
        text = text.translate(spelling) if draw.random() < share else text
    return Document(text=text, mentions=mentions)


def _name(letter: str, stems: Sequence[str], draw: Random) -> tuple[str, str]:
    stem = draw.choice(stems) if draw.random() < 0.5 else draw.choice(_FIRSTS) + draw.choice(_SECONDS)
    if letter == "P":
        return draw.choice(["", stem]) + draw.choice("源平清与弥甚庄善") + draw.choice(
            _PEOPLE.split()
        ), "OTHER"
    (kind,) = draw.choices(list(_ENDINGS), [7, 2, 1])
    return stem + draw.choice(_ENDINGS[kind].split()).strip("-"), kind
