import pytest
from helpers import quick
from hypothesis import given
from hypothesis import strategies as st

from kbexpand.text.folding import fold, folded_key, stem_key
from kbexpand.text.grams import terms, word_terms


@pytest.mark.parametrize(
    "spellings",
    [
        "Białystok|Bialystok|BIAŁYSTOK",
        "Tromsø|Tromso",
        "Kadıköy|Kadikoy|KADIKÖY",
        "Gießen|GIESSEN|GIEẞEN",
        "NF-κB|NF-kappa B|nf kappaB",
        "Louis XII|Louis 12|Louis Ⅻ",
        "Charles V|Charles 5",
        "栄二十三丁目|栄23丁目|栄２３丁目",
        "Bose–Einstein|Bose-Einstein|Bose Einstein",
        "Velcro®|Velcro™|Velcro",
        "Marks & Spencer|Marks and Spencer",
        "أَحْمَد|احمد",
        "廣東|广东|広東",
        "KX-500TG2|kx500tg2|KX 500 TG 2",
        "Elm St.|Elm Street",
        "Bahnhofstr.|Bahnhofstraße",
        "micro\u00adscope|micro-\nscope|microscope",
    ],
)
def test_spellings_of_one_name_fold_together(spellings):
    assert len(set(map(folded_key, spellings.split("|")))) == 1


@pytest.mark.parametrize(
    "forms",
    [
        "Düsseldorf|Duesseldorf|Dusseldorf",
        "Anemia, Hemolytic|hemolytic anemias",
        "Siemens AG|Siemens|The Siemens Co., Ltd.",
        "株式会社東芝|東芝",
        "Казань|Казани|Казанью",
    ],
)
def test_forms_of_one_name_share_their_stems(forms):
    assert len(set(map(stem_key, forms.split("|")))) == 1


@pytest.mark.parametrize(
    "names", ["Pixel 9|Pixel 7", "C|C++|C#", "Windows 3.1|Windows 31", "京都|都京", "V 8|5 8"]
)
def test_other_names_stay_apart(names):
    assert len(set(map(stem_key, names.split("|")))) == len(set(map(folded_key, names.split("|")))) > 1
    assert len(set(map(folded_key, names.split("|")))) == len(names.split("|"))


@quick
@given(st.lists(st.text(max_size=12), max_size=5))
def test_a_names_terms_hold_its_words_and_do_not_depend_on_its_neighbours(names):
    folded = [" ".join(fold(name)) for name in names]
    owners, hashes = terms(folded)
    for number, name in enumerate(names):
        assert hashes[owners == number].tolist() == terms([folded[number]])[1].tolist()
        assert set(word_terms(fold(name))) <= set(hashes[owners == number])


@quick
@given(st.text("abIVXs019 -", min_size=1, max_size=12).filter(lambda name: name[0].isalnum()))
def test_a_plain_name_folds_as_any_other_does(name):
    assert fold(name) == fold(f"{name}!")
