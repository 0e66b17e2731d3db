"""The web page, in Chromium."""

import shutil

import pytest
from playwright.sync_api import expect, sync_playwright

from rig.serving import TOKEN

MARKUP = '<img src=x onerror="document.title=1">'
expect.set_options(timeout=30_000)


@pytest.fixture(scope="module")
def browser():
    if not (chromium := shutil.which("chromium")):
        pytest.skip("chromium is not on PATH")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium, args=["--disable-quic"])


@pytest.fixture
def visit(browser, served):
    """Opens the page. At the end no script has failed, and no other server has been called."""
    page, faults = browser.new_page(), []

    def open_page(**settings):
        address = served(**settings)
        page.on("pageerror", lambda error: faults.append(error))
        page.on("request", lambda request: request.url.startswith(address) or faults.append(request.url))
        page.goto(address)
        return page

    open_page.faults = faults
    yield open_page
    page.close()
    assert not faults


def link(page, text):
    page.get_by_role("textbox", name="Text").fill(text)
    page.get_by_role("button", name="Link", exact=True).click()


def press_until(page, name):
    for _ in range(30):
        if page.evaluate("document.activeElement.ariaLabel ?? document.activeElement.textContent") == name:
            return page.keyboard.press("Enter")
        page.keyboard.press("Tab")
    raise AssertionError(f"the keyboard does not reach {name}")


def test_by_keyboard_alone_an_unlinked_name_is_registered_and_links(visit, sample_kb):
    keyboard = (page := visit()).keyboard
    expect(page.locator("#size")).to_contain_text("31 entities")
    keyboard.press("Tab")
    keyboard.press("Tab")
    keyboard.insert_text("😀 Mercury is the nearest planet. 😀 It was mapped by Zorblax from orbit.")
    keyboard.press("Control+Enter")
    expect(page.locator("#mention h2")).to_have_text("Mercury → Mercury (planet)")
    expect(page.locator("#mention")).to_contain_text("Mercury (element)")
    expect(page.get_by_label("Reasons").first).to_contain_text("the name is the same")

    press_until(page, "Zorblax: no link")
    press_until(page, "Register Zorblax")
    keyboard.insert_text("A space probe that mapped the planets.")
    press_until(page, "Save")
    for token in ("wrong", f"KBEXPAND_TOKEN={TOKEN}"):
        expect(page.locator("#token .problem")).to_have_text(
            "" if token == "wrong" else "That token was refused."
        )
        expect(page.locator("#token input")).to_be_focused()
        keyboard.insert_text(token)
        keyboard.press("Enter")
    expect(page.locator("#linked .link").last).to_contain_text("Zorblax")
    expect(page.locator("#linked .link").last).to_be_focused()
    expect(page.locator("#size")).to_contain_text("32 entities+1")
    (sentence,) = sample_kb.get("Zorblax").sentences
    assert dict(sentence) == {"text": "😀 It was mapped by Zorblax from orbit.", "start": 19, "end": 26}


def test_selected_words_are_registered_but_never_over_another_entity(visit):
    page = visit()
    page.evaluate("token => sessionStorage.token = token", TOKEN)
    link(page, "😀 We sell the blue widget now.")
    page.locator("#text").evaluate("box => box.setSelectionRange(14, 27)")
    page.get_by_role("button", name="Register selected words").click()
    page.get_by_label("Id", exact=True).fill("Sun")
    page.get_by_role("button", name="Save").click()
    expect(page.locator("#editor .problem")).to_contain_text("Another entity has this id")
    page.get_by_label("Id", exact=True).fill("007")
    page.get_by_role("button", name="Save").click()
    expect(page.locator("#mention h2")).to_have_text("blue widget → blue widget")


def test_an_edit_keeps_the_rest_and_overwrites_nobody_and_markup_stays_text(visit, sample_kb):
    page = visit()
    page.evaluate("token => sessionStorage.token = token", TOKEN)
    expect(page.locator("#size")).to_contain_text("31 entities")
    record = {
        "id": f"a/{MARKUP}",
        "name": f"Zorb {MARKUP}",
        "attributes": {"n": 2**60 + 1, "f": 1.0},
        "popularity": 3,
    }
    sample_kb.register([record | {"aliases": ["Zorb"], "location": {"lat": 1, "lon": 2}}])
    expect(page.locator("#changes")).to_contain_text(f"{record['id']}added")
    link(page, f"Ask Zorb now. {MARKUP}")
    expect(page.locator("#map")).to_contain_text(record["name"])
    page.get_by_role("searchbox").fill("Zorb")
    page.get_by_role("searchbox").press("Enter")
    for meddled in (True, False):
        page.locator("#found").get_by_role("button", name=record["name"]).click()
        page.get_by_label("Description").fill(MARKUP)
        if meddled:
            sample_kb.edit(record["id"], add_aliases=["Other"])
            before = sample_kb.get(record["id"])
        page.get_by_role("button", name="Save").click()
        if meddled:
            expect(page.locator("#editor .problem")).to_contain_text("It has changed")
            page.keyboard.press("Escape")
    expect(page.locator("#editor")).to_be_hidden()
    expected = before.model_copy(update={"description": MARKUP})
    assert sample_kb.get(record["id"]).model_dump_json() == expected.model_dump_json()
    assert (page.locator("img").count(), page.title()) == (0, "kbexpand")


@pytest.mark.parametrize("tiles", [None, "http://localhost:9/{z}/{x}/{y}.png"])
def test_on_a_phone_places_are_on_a_map_whose_tiles_are_opt_in(visit, sample_kb, tiles):
    towns = {"Ulverby": (60, 10), "Zandmeer": (-30, 140)}
    sample_kb.register({"id": n, "name": n, "location": {"lat": a, "lon": o}} for n, (a, o) in towns.items())
    page = visit(tiles=tiles)
    page.route("http://localhost:9/**", lambda route: route.fulfill(status=204))
    page.set_viewport_size({"width": 360, "height": 700})
    link(page, f"We flew from Ulverby to Zandmeer. {'x' * 200}")
    expect(page.locator(".marker")).to_have_count(2)
    frame = page.locator("#map").bounding_box()
    north, south = (page.locator(f".marker[aria-label^={name}] circle").bounding_box() for name in towns)
    assert frame["x"] < north["x"] < south["x"] < frame["x"] + frame["width"]
    assert frame["y"] < north["y"] < south["y"] < frame["y"] + frame["height"]
    page.locator(".marker[aria-label^=Zandmeer] circle").click()
    expect(page.locator("#mention h2")).to_have_text("Zandmeer → Zandmeer")
    assert page.evaluate("document.documentElement.scrollWidth") == 360
    if tiles:
        assert "http://localhost:9/1/1/0.png" in visit.faults
        visit.faults[:] = [fault for fault in visit.faults if "localhost:9/" not in str(fault)]
