"""Made-up Japanese travel notes, with the names of the training documents.

The open sets are encyclopedic. They hardly ever say 'the temple' or 'there' of a place that they have named.
"""

import random
from collections.abc import Sequence

import regex

from kbexpand.records.core import Document, Mention
from kbexpand.records.mention_types import labelled_types

_STEM = regex.compile(r"(\p{Han}{2,3}?)[都府県市区町村郡]?")
# What a name ends with, its type, and the nouns that refer back to it.
_KINDS = [
    *[("", "LOC", "町 街 市内 街並み")] * 5,
    *[("駅", "FAC", "駅 駅舎 ホーム")] * 3,
    ("市 町", "LOC", "町 街 市内"),
    ("島", "LOC", "島 島内"),
    ("山 岳", "LOC", "山"),
    ("湖 沼", "LOC", "湖"),
    ("温泉", "LOC", "温泉 温泉街"),
    ("峠 岬 高原 海岸 渓谷 の滝", "LOC", "場所"),
    ("寺 院 大師", "FAC", "寺 お寺 境内"),
    ("神社 大社 八幡宮 神宮 天満宮", "FAC", "神社 境内"),
    ("城", "FAC", "城 お城"),
    ("空港", "FAC", "空港"),
    ("公園 園 庭園", "FAC", "公園 庭園 園内"),
    ("美術館", "FAC", "美術館 館内"),
    ("博物館 記念館", "FAC", "博物館 館内"),
    ("ホテル 旅館 荘 グランドホテル", "FAC", "ホテル 宿"),
    ("食堂 屋 亭 珈琲", "FAC", "店 お店 店内"),
    ("市場", "FAC", "市場"),
    ("港", "FAC", "港"),
    ("タワー", "FAC", "タワー"),
    ("川", "LINE", "川"),
    ("街道 通り", "LINE", "道 通り"),
    ("橋 大橋", "LINE", "橋"),
    ("線 本線", "LINE", "路線"),
]
# N is a name, R a noun and D a pronoun that refer back to it, G any other place, and V a vehicle.
_ARRIVALS = """
    Nに到着。 Nに着きました。 Vで、Nへ。 次はNです。 朝、Nを出発しました。 午後はNに行ってみた。
    Nを散策。 最初にNを訪れました。 VでNに向かう。 Nに立ち寄ります。 Gを出て、Nまで歩きました。
    今日の目的はN！ Nで昼食。 DからNまでは歩いてすぐです。 RからVでNへ向かいました。
    Dを後にしてNへ。 Nが見えてきた。 やっと来ましたN。 二日目はNから始めます。 友人とNをぶらぶら。
    Nに至る。 Nを過ぎて日暮れぬ。 Nといふ所に宿る。 明くればNを立つ。 Nを越えて行けば雨ふり出でたり。
    Nに詣づ。 遥かにNを望む。
""".split()  # noqa: SIM905
_REMARKS = """
    このRはとても広い。 Rは人でいっぱいでした。 Rの写真を撮りました。 Dで一休み。
    Dからの眺めは最高です。 そのRには昔も来たことがある。 Rを一回りしました。 Rの近くのGで休憩。
    Dは初めてです。 きれいなRでした。 Rで鹿に会いました。 Rを出ると雨でした。 Dにはまた来たい。
    Gが好きなので満足です。 Vは混んでいました。 天気は快晴。 名物の蕎麦を食べました。 紅葉が見頃でした。
    田中さんと合流。 お土産に饅頭を買う。 料金は五百円。 桜の花いと盛りなり。 風寒く心細し。
""".split()  # noqa: SIM905
_OTHERS = {
    "D": ("DEICTIC", "ここ そこ こちら"),
    "G": ("FAC_NOM", "カフェ 売店 駐車場 展望台 土産物屋 レストラン バス停 お寺 美術館 ホテル"),
    "V": ("TRANS_NOM", "バス 電車 タクシー 新幹線 レンタカー フェリー 自転車 汽車 船"),
}
_SHARE = 10
"""One note for this many documents whose nominals are not labelled."""


def travel_notes(documents: Sequence[Document], seed: int) -> list[Document]:
    """Return made-up travel notes about the places that these documents name."""
    places = (
        d.text[m.start : m.end]
        for d in documents
        for m in d.mentions or ()
        if "LOC_NAME" in labelled_types(m)
    )
    stems = sorted({match[1] for match in map(_STEM.fullmatch, places) if match})
    count = sum(bool((document.model_extra or {}).get("names_only")) for document in documents) // _SHARE
    draw = random.Random(seed)
    return [_note(stems, draw) for _ in range(count)] if len(stems) > 50 else []


def _note(stems: list[str], draw: random.Random) -> Document:
    text = ""
    mentions = list[Mention]()
    last = dict[str, tuple[str, str]]()
    for turn in range(draw.randint(2, 3)):
        ends, kind, nouns = draw.choice(_KINDS)
        name = draw.choice(stems) + draw.choice(ends.split() or [""])
        name = draw.choice(["", "", "JR", "新"]) * (ends == "駅") + name
        arrival = draw.choice([line for line in _ARRIVALS if last or not {"D", "R"} & set(line)])
        words = {**_OTHERS, **last, "N": (f"{kind}_NAME", name)}
        last = {"R": (f"{kind}_NOM", nouns)}
        for line, earlier in (
            (arrival, True),
            *((line, False) for line in draw.sample(_REMARKS, draw.randint(0, 2))),
        ):
            for letter in line:
                label, options = (words if earlier else words | last).get(letter, ("", letter))
                word = draw.choice(options.split())
                start = len(text)
                cluster = {"N": turn, "R": turn - earlier, "D": turn - earlier}.get(letter, -1 - start)
                fields = {"start": start, "end": start + len(word), "type": label, "cluster": cluster}
                mentions += [Mention.model_validate(fields)] if label else []
                text += word
    return Document(text=text, mentions=mentions)
