"""The variants of Chinese characters, and numbers that are written in them."""

import re
from functools import cache
from importlib.resources import files

_DIGITS = "〇一二三四五六七八九"
_POWERS = {"十": 10, "百": 100}
_NUMBER = re.compile(f"[{_DIGITS}十百]+")
# Old and variant kanji, each before the form that Japanese writes today.
_PAIRS = """
髙高 﨑崎 嵜崎 碕崎 嶋島 嶌島 㠀島 邊辺 邉辺 濱浜 濵浜 澤沢 齋斎 齊斉 國国 圀国 廣広 櫻桜 龍竜 瀧滝 舘館 冨富
嶽岳 峯峰 𠮷吉 德徳 惠恵 條条 藏蔵 萬万 與与 眞真 淺浅 黑黒 瀨瀬 橫横 關関 鹽塩 驛駅 縣県 區区 學学 會会 圓円
寶宝 豐豊 彌弥 佛仏 禪禅 觀観 靈霊 權権 靜静 鐵鉄 號号 臺台 灣湾 溫温 淸清 靑青 綠緑 黃黄 內内 戶戸 步歩 涉渉
澁渋 榮栄 營営 壽寿 實実 將将 專専 對対 寫写 帶帯 廳庁 彥彦 從従 恆恒 惡悪 應応 戰戦 拜拝 擧挙 據拠 數数 斷断
舊旧 晝昼 曉暁 曾曽 來来 樂楽 樓楼 樣様 檜桧 檢検 歐欧 歸帰 殘残 氣気 淨浄 溪渓 滿満 濟済 燈灯 爐炉 爲為 狹狭
獨独 當当 發発 盡尽 礦鉱 鑛鉱 祿禄 禮礼 稻稲 穗穂 竈竃 粹粋 絲糸 經経 繩縄 總総 繪絵 續続 繼継 聲声 聽聴 莊荘
萠萌 藝芸 藥薬 蘆芦 處処 螢蛍 蟲虫 蠶蚕 衞衛 裝装 覺覚 覽覧 讀読 變変 賣売 輕軽 轉転 邨村 鄕郷 醫医 釋釈 錢銭
鎭鎮 鑄鋳 陷陥 隱隠 險険 雙双 雜雑 顯顕 餘余 驗験 體体 鷄鶏 鷗鴎 麥麦 龜亀 亞亜 傳伝 價価 兒児 兩両 劍剣 勞労
勸勧 卷巻 參参 單単 嚴厳 圖図 團団 圍囲 壯壮 壹壱 奧奥 峽峡 巖巌 巢巣 廢廃 增増 乘乗 亂乱 假仮 收収 效効 敎教
槇槙 檮梼 籠篭 諫諌 鰺鯵 蠣蛎 鶯鴬 壺壷 藪薮 頸頚 灌潅 曆暦 歷歴 每毎 渕淵 渊淵 埜野 杦杉 桒桑 柗松 栁柳 舩船
冲沖 凉涼 槗橋 薗園 遙遥 聰聡 晉晋 堯尭 繫繋 麴麹 醬醤 俠侠 驒騨 邇迩 礪砺 鉤鈎 賴頼 緖緒 吳呉
"""

MODERN_KANJI = {ord(pair[0]): pair[1] for pair in _PAIRS.split()}
"""For `str.translate`. It keeps a text's length."""


@cache
def han_variants() -> dict[int, str]:
    """For `str.translate`: one character for the traditional, the simplified and the Japanese form."""
    lines = files("opencc").joinpath("dictionary/TSCharacters.txt").read_text(encoding="utf-8").splitlines()
    simplified = {ord(line[0]): line[2] for line in lines}
    japanese = {ord(MODERN_KANJI[old]): new for old, new in simplified.items() if old in MODERN_KANJI}
    return {code: new.translate(japanese) for code, new in simplified.items()} | japanese


def with_digits(text: str) -> str:
    """'23丁目' for '二十三丁目' or '二三丁目'."""

    def number(match: re.Match[str]) -> str:
        total = 0
        digits = ""
        for character in match[0]:
            if character in _POWERS:
                total += int(digits or 1) * _POWERS[character]
                digits = ""
            else:
                digits += str(_DIGITS.index(character))
        return str(total + int(digits or 0)) if total else digits

    return _NUMBER.sub(number, text)
