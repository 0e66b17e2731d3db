"""Names inside a run of kanji, where no kana or space shows their ends. The words are model-written."""

from collections.abc import Iterator, Sequence
from random import Random

import regex

from kbexpand.records.core import Entity, Location
from kbexpand.text.kanji import MODERN_KANJI
from kbexpand.training.spans.labelled import PLACE, Label, Labelled

_JAPANESE = (
    "昨日 今日 明日 先週 来月 去年 今朝 昨夜 毎年 当時 一度 再度 直接 急遽 今回 結局 午後 週末 先日 翌朝",
    "へ。 に行った。 に着いた。 へ向かう。 を訪れた。 で降りた。 から帰る。 と の 行きの便。 "
    "方面へ。 出身です。 到着。 観光をした。",
)
_CHINESE = (
    "他去了 她在 我们到 我想去 昨天到了 朋友住在 火车开往 他们离开 明年去 公司位于 欢迎来 她去了",
    "玩 工作 旅游 出差。 看看。 的时候 读书。 买东西 开会。 很久了。 玩了三天。 。",
)
"""What may stand before a name, and after it."""
_BEFORE, _AFTER = "東西南北新", ("駅", "大学", "都", "府", "空港", "銀行", "湾")
"""These make another name of the one beside them."""
_ORDINARY = ("", "", "", "雨は止んだ。", "山、川は別。", "时间不早了。")
_JOINING, _MARKS = "ヶケが", "🚃🎉😊🍜✨📍★→♪🙂"
OLD_FORMS = {ord(new): chr(old) for old, new in MODERN_KANJI.items()}


def kanji_runs(names: Sequence[str], count: int, draw: Random) -> Iterator[tuple[Labelled, list[Entity]]]:
    """Each text with a catalogue, which holds most of its names and some that only stand inside them."""
    names = sorted({name for name in names if regex.fullmatch(r"[\p{Han}ヶ]{2,5}", name)})
    for _ in range(count):
        text, labels, entities = "", [], []
        befores, afters = (words.split() for words in draw.choice([_JAPANESE, _JAPANESE, _CHINESE]))
        for number, name in enumerate(draw.sample(names, draw.choice([1, 1, 2, 3]))):
            if draw.random() < 0.15:  # A joining kana, which people write in several ways.
                name = name[0] + draw.choice(_JOINING) + name[-1]
            if draw.random() < 0.9:
                fields = {"name": name} if draw.random() < 0.6 else {"name": f"{name}市", "aliases": [name]}
                place = Location(lat=35, lon=135) if draw.random() < 0.7 else None
                entities.append(Entity(id=f"{name}{' ' * number}", location=place, **fields))
            if (way := draw.random()) < 0.15:
                name = draw.choice([draw.choice(_BEFORE) + name, name + draw.choice(_AFTER)])
            elif way < 0.6:
                name = regex.sub(f"[{_JOINING}]", draw.choice(_JOINING), name).translate(OLD_FORMS)
            text += draw.choices([draw.choice(befores), "", draw.choice(_MARKS)], [13, 4, 3])[0]
            labels.append(Label(len(text), len(text) + len(name), PLACE, name))
            text += name + (draw.choice(afters) if draw.random() < 0.75 else draw.choice("とや、"))
        if entities:
            yield Labelled(text + draw.choice(_ORDINARY), labels), entities
