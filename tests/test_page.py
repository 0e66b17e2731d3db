"""The web page, in Chromium, at a desktop's width and at a phone's.

The tests of one width share a knowledge base, so each has names of its own.
"""

import csv
import io
import json
import re
import shutil
from contextlib import contextmanager
from itertools import combinations
from pathlib import Path

import pytest
from helpers import document
from playwright.sync_api import expect, sync_playwright

from kbexpand import KnowledgeBase
from rig.local_service import local_service
from rig.serving import TOKEN, Service

pytestmark = pytest.mark.slow

MARKUP = '<img src=x onerror="document.title=1">'
DESKTOP, PHONE = {"width": 1280, "height": 800}, {"width": 360, "height": 700}
ENTITIES = "**/v1/entities/*"
IS_IN_SIGHT = """button => {
    const {x, bottom, width} = button.getBoundingClientRect();
    return document.elementFromPoint(x + width / 2, bottom - 2) === button;
}"""
expect.set_options(timeout=30_000)


@pytest.fixture(scope="module")
def browser():
    if not (chromium := shutil.which("chromium")):
        pytest.skip("chromium is not on PATH")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium, args=["--disable-quic"])


@pytest.fixture(scope="module", params=[DESKTOP, PHONE], ids=["desktop", "phone"])
def size(request):
    return request.param


@pytest.fixture(scope="module")
def kb_path(sample_original, tmp_path_factory, size):
    return shutil.copytree(sample_original, tmp_path_factory.mktemp(f"page-{size['width']}") / "kb")


@pytest.fixture(scope="module")
def kb(kb_path):
    return KnowledgeBase(kb_path)


@pytest.fixture(scope="module")
def address(kb_path, size):
    """The desktop calls the routes in this process, and the phone the real `kbexpand serve`."""
    if size is DESKTOP:
        with local_service(kb_path) as address:
            yield address
    else:
        with Service(kb_path) as service:
            yield f"http://127.0.0.1:{service.port}"


@contextmanager
def visiting(browser, address, size, token=TOKEN, tiles=()):
    """At the end no script has failed, no other server has been called, and nothing overflows sideways."""
    page, faults = browser.new_page(viewport=size, permissions=["clipboard-read", "clipboard-write"]), []
    own = (address, f"blob:{address}", *tiles)
    page.on("pageerror", lambda error: faults.append(error))
    page.on("console", lambda line: "Content Security Policy" in line.text and faults.append(line.text))
    page.on("request", lambda request: request.url.startswith(own) or faults.append(request.url))
    if token:
        page.add_init_script(f"sessionStorage.token = {json.dumps(token)}")
    page.goto(address)
    try:
        yield page
        assert page.evaluate("document.documentElement.scrollWidth") == size["width"]
    finally:
        page.close()
        assert not faults


@pytest.fixture
def page(browser, address, size):
    with visiting(browser, address, size) as opened:
        yield opened


def click(within, name):
    within.get_by_role("button", name=name, exact=True).click()


def link(page, text):
    page.get_by_role("textbox", name="Text").fill(text)
    click(page, "Link")


def select(page, text, name):
    page.get_by_role("textbox", name="Text").fill(text)
    start = len(text[: text.index(name)].encode("utf-16-le")) // 2
    page.locator("#text").evaluate(f"box => box.setSelectionRange({start}, {start + len(name)})")
    click(page, "Link selected words")


def search(within, query):
    within.get_by_role("searchbox").fill(query)
    within.get_by_role("searchbox").press("Enter")


def edit(page, id_):
    search(page.locator("#entities"), id_)
    page.locator("#entities").get_by_role("button", name="Edit").first.click()
    expect(page.locator("#editor").get_by_label("Id", exact=True)).to_have_value(id_)
    return page.locator("#editor")


def place(page):
    return page.locator(".steps:visible [role=status]")


def downloaded(page):
    with page.expect_download() as saved:
        click(page, "Download")
    return list(csv.DictReader(io.StringIO(Path(saved.value.path()).read_text("utf-8-sig"))))


def answering(page, accept):
    """Answers the next question. The list then holds its words."""
    asked = []
    page.once("dialog", lambda d: (asked.append(d.message), d.accept() if accept else d.dismiss()))
    return asked


def first_write(page, handle):
    """Hands the next write of an entity to `handle`, and lets all else through."""
    seen = []

    def route(call):
        if seen or call.request.method == "GET":
            return call.continue_()
        seen.append(call)
        handle(call)

    page.route(ENTITIES, route)
    return seen


def press_until(page, name):
    for _ in range(30):
        if page.evaluate("document.activeElement.ariaLabel ?? document.activeElement.textContent") == name:
            return page.keyboard.press("Enter")
        page.keyboard.press("Tab")
    raise AssertionError(f"the keyboard does not reach {name}")


def test_a_link_is_explained_corrected_and_undone(page):
    link(page, "The planet Mercury is closest to the Sun.")
    panel, winner = page.locator("#mention"), page.locator("#mention [aria-current=true]")
    expect(panel.locator("h2")).to_contain_text("Mercury → Mercury The smallest planet")
    expect(winner.locator(".reasons")).to_contain_text("for: the text says “planet”")
    expect(panel).to_contain_text("The Roman god of trade")
    expect(panel.locator("ol > li").last).to_contain_text("%None of these")
    click(panel, "This one: Mercury (god)")
    expect(winner).to_contain_text("Mercury (god)")
    expect(winner.locator(".reasons")).to_contain_text("for: your labels speak for it")
    latest = page.locator("#changes li").first
    expect(latest).to_contain_text("“Mercury” taught as Mercury Mercury (god)")
    latest.get_by_role("button", name="Undo").click()
    expect(winner).to_contain_text("Mercury (planet)")


def test_a_text_file_is_opened_as_one_document(page):
    page.locator("#file").set_input_files(upload("a.txt", "NASA flew to the Moon."))
    expect(page.locator("#document")).to_have_text("a.txt")
    click(page, "Drafts")
    expect(place(page)).to_contain_text("draft")


def test_a_mention_is_given_a_searched_entity_or_none_and_no_twin_is_urged(page):
    link(page, "They moved to Seattle last year.")
    panel = page.locator("#mention")
    expect(panel.locator("h2")).to_contain_text("Seattle → Seattle")
    search(panel, "Thermom")
    click(page.locator("#other"), "This one: Thermometer")
    expect(panel.locator("h2")).to_contain_text("Seattle → Thermometer")
    page.keyboard.press("0")
    expect(panel.locator("h2")).to_have_text("Seattle links to nothing")
    expect(panel.get_by_role("button", name="Register")).to_have_text("Register a different Seattle")
    click(panel, "Take it back")
    expect(panel.locator("h2")).to_contain_text("Seattle → Thermometer")
    page.keyboard.press("0")
    expect(panel.locator("h2")).to_have_text("Seattle links to nothing")
    click(panel, "This one: Seattle")  # What was refused is still offered.
    expect(panel.locator("h2")).to_contain_text("Seattle → Seattle")


def test_what_is_not_a_name_is_no_longer_marked_but_what_is_none_of_ours_is(page):
    link(page, "NASA wrote to Wendel Harrowby last week.")
    click(page, "Wendel Harrowby: no link")
    click(page, "None of ours")
    expect(latest := page.locator("#changes li").first).to_contain_text("taught as none of ours")
    page.reload()
    click(page, "Wendel Harrowby: no link")
    page.keyboard.press("x")
    expect(latest).to_contain_text("“Wendel Harrowby” taught as not a name")
    expect(page.locator("#linked button")).to_have_count(1)
    expect(page.locator("#linked")).to_contain_text("wrote to Wendel Harrowby last week.")


def test_a_name_that_was_none_of_ours_links_once_it_is_registered(page):
    select(page, "We buy from Tessaly Mills.", "Tessaly Mills")
    click(page, "None of ours")
    expect(page.locator("#mention .reasons").first).to_contain_text("against: ")
    expect(page.locator("#changes li").first).to_contain_text("“Tessaly Mills” taught as none of ours")
    expect(page.locator("#summary")).not_to_contain_text("Linking")
    click(page, "Register Tessaly Mills")
    click(page, "Save")
    expect(page.locator("#linked .link")).to_contain_text("Tessaly Mills")


def test_edited_fields_are_listed_and_withdrawn_without_losing_what_is_typed(page, kb):
    kb.register([{"id": "k1", "name": "Kettle", "description": "Old.", "attributes": {"price": 9}}])
    kb.edit("k1", description=MARKUP, attributes={"price": 7}, add_aliases=["Boiler"])
    editor, edits = edit(page, "k1"), page.locator("#layer span")
    expect(edits).to_have_text([f"description: Old. {MARKUP}", "attribute price: 9 7", "aliases: Boiler"])
    editor.get_by_label("Name").fill("Kettle Two")
    click(editor, "Withdraw description")
    expect(editor.get_by_role("textbox", name="Description")).to_have_value("Old.")
    click(editor, "Withdraw attribute price")
    expect(edits).to_have_text(["aliases: Boiler"])
    click(editor, "Save")
    expect(editor).to_be_hidden()
    assert kb.edits("k1") == {"name": "Kettle Two", "add_aliases": ["Boiler"]}


def test_by_keyboard_alone_an_unlinked_name_is_registered_and_links(browser, address, size, kb):
    with visiting(browser, address, size, token=None) as page:
        keyboard = page.keyboard
        expect(page.locator("#size")).to_contain_text("entities")
        keyboard.press("Tab")
        keyboard.press("Tab")
        keyboard.insert_text("😀 NASA sent a probe. 😀 It was built by Ilse Zorblax last year.")
        keyboard.press("Control+Enter")
        expect(page.locator("#linked button").first).to_be_focused()
        keyboard.press("End")
        keyboard.press("Enter")
        press_until(page, "Register Ilse Zorblax")
        expect(page.get_by_label("Description")).to_be_focused()
        keyboard.insert_text("An engineer who builds space probes.")
        press_until(page, "Save")
        expect(page.locator("#token input")).to_be_focused()
        keyboard.insert_text("wrong")
        keyboard.press("Enter")
        expect(page.locator("#token .problem")).to_have_text("That token was refused.")
        assert page.evaluate("sessionStorage.token") is None
        keyboard.insert_text(f"KBEXPAND_TOKEN={TOKEN}")
        keyboard.press("Enter")
        expect(page.locator("#linked .link").last).to_contain_text("Ilse Zorblax")
        expect(page.locator("#linked .link").last).to_be_focused()
        expect(page.locator("#size")).to_contain_text("entities+1")
    (sentence,) = kb.get("Ilse Zorblax").sentences
    assert dict(sentence) == {"text": "😀 It was built by Ilse Zorblax last year.", "start": 18, "end": 30}


def test_in_a_long_text_the_details_stay_in_view_and_one_key_away(page):
    link(page, "It rained all day, and nobody went out.\n" * 60 + "NASA flew to Brazil.\n" * 3)
    expect(page.locator("#linked button").first).to_be_focused()
    for key in ("End", "ArrowLeft", "Enter"):
        page.keyboard.press(key)
    expect(page.get_by_role("button", name="This one: NASA")).to_be_focused()
    page.keyboard.press("Escape")
    expect(chosen := page.locator("#linked button").nth(-2)).to_be_focused()
    for part in (chosen, page.locator("#mention [aria-current=true]")):
        expect(part).to_be_in_viewport(ratio=0.9)


def test_results_outlast_a_reload_and_say_when_they_are_out_of_date(page):
    link(page, "They flew to Brazil.")
    page.reload()
    expect(page.locator("#linked .link")).to_contain_text("Brazil")
    expect(page.locator("#stale")).to_be_hidden()
    page.locator("#text").fill("They flew to Indonesia.")
    expect(page.locator("#stale")).to_be_visible()
    page.route("**/v1/link", lambda call: None)
    click(page, "Link")
    click(page, "Stop waiting")
    expect(page.locator("#problem")).to_contain_text("You stopped waiting")
    page.route("**/v1/**", lambda call: call.abort())
    click(page, "Link")
    expect(page.locator("#offline")).to_contain_text("does not answer")
    page.unroute_all(behavior="ignoreErrors")
    expect(page.locator("#notices p:visible")).to_have_count(0)


def test_links_are_copied_or_downloaded_in_each_format(page, kb):
    kb.register([{"id": '=1,"x"', "name": "Ulverby", "location": {"lat": -60, "lon": 10}}])
    link(page, "😀 We flew to Ulverby.")
    expect(page.locator("#linked .link")).to_contain_text("Ulverby")
    (row,) = downloaded(page)
    assert (row["mention"], row["id"], row["lat"]) == ("Ulverby", '\'=1,"x"', "-60")

    def copied(form):
        page.locator("#export [role=status]").evaluate("status => status.replaceChildren()")
        page.get_by_label("Format").select_option(label=form)
        click(page, "Copy")
        expect(page.locator("#export")).to_contain_text("Copied")
        return json.loads(page.evaluate("navigator.clipboard.readText()"))

    assert copied("GeoJSON")["features"][0]["geometry"]["coordinates"] == [10, -60]
    (mention,) = copied("JSON Lines")["mentions"]
    assert (mention["start"], mention["link"]["id"], "explanation" in mention["link"]) == (
        13,
        '=1,"x"',
        False,
    )


def upload(name, text, encoding="utf-8"):
    return {"name": name, "mimeType": "text/plain", "buffer": text.encode(encoding)}


def open_documents(page, *documents):
    page.locator("#file").set_input_files(upload("d.jsonl", "\n".join(map(json.dumps, documents))))
    expect(place(page)).to_contain_text("0 decided")
    expect(page.locator("#linked [aria-pressed=true]")).to_be_focused()


def given(text, *names):
    return {"text": text, "mentions": [{"start": (at := text.index(n)), "end": at + len(n)} for n in names]}


def test_a_file_is_worked_through_by_drafts_and_by_mentions(page, kb):
    kb.register({"id": f"twin-{number}", "name": "Quorvane"} for number in (1, 2))
    documents = [
        given("NASA hired\r\nOdo Brenwick.", "NASA", "Odo Brenwick"),
        given("Ask Quorvane.", "Quorvane"),
    ]
    lines = "".join(json.dumps({"id": f"d{n}"} | one) + "\n" for n, one in enumerate(documents))
    page.locator("#file").set_input_files(upload("notes.jsonl", lines + "{"))
    expect(page.locator("#problem")).to_contain_text("notes.jsonl, line 3")
    page.locator("#file").set_input_files(upload("notes.jsonl", lines))
    expect(place(page)).to_have_text("1 of 3 mentions, 0 decided")
    click(page, "Drafts")
    expect(page.locator("#document")).to_have_text("the draft “Odo Brenwick”, with 1 mention")
    click(page, "Register Odo Brenwick")
    click(page, "Save")
    expect(place(page)).to_have_text("No more drafts, 1 decided")
    click(page, "Mentions")
    expect(page.locator("#document")).to_contain_text(re.compile(r"d\d"))
    expect(page.locator("#linked [aria-pressed=true]")).to_be_focused()
    held = []
    page.route("**/v1/link", lambda call: held.append(call), times=1)
    with page.expect_request("**/v1/link"):
        page.keyboard.press("1")
    expect(place(page)).to_contain_text(re.compile(r"2 of \d mentions, 1 decided"))
    page.keyboard.press("0")  # This comes too early, and must not undo the answer just given.
    held[0].continue_()
    assert [(r["document"], r["id"].rstrip("12")) for r in downloaded(page)] == [
        ("d0", "NASA"),
        ("d0", "Odo Brenwick"),
        ("d1", "twin-"),
    ]


def test_an_excel_file_is_opened_beside_a_preview_and_the_pasted_text_comes_back(page):
    link(page, "They flew to Brazil.")
    content = "Nr;Remark\r\n1;A café at NASA\r\n"
    page.locator("#file").set_input_files(upload("notes.csv", content, "cp1252"))
    dialog = page.locator("#opening")
    expect(dialog.locator(".problem")).to_contain_text("Choose its encoding")
    dialog.get_by_label("Encoding").select_option("cp1252")
    dialog.get_by_label("Column of texts").select_option("Remark")
    expect(dialog.locator("td[aria-current=true]")).to_have_text("A café at NASA")
    click(dialog, "Open")
    expect(page.locator("#linked")).to_contain_text("A café")
    click(page, "Close")
    expect(page.locator("#text")).to_have_value("They flew to Brazil.")
    expect(page.locator("#linked .link")).to_contain_text("Brazil")


def test_mentions_come_in_the_order_of_review_and_each_label_shows_its_effect(page, kb):
    kb.register({"id": f"v{number}", "name": "Vorlane"} for number in (1, 2))
    documents = [given("Ask Vorlane today.", "Vorlane")] * 2 + [given("Gold is soft.", "Gold")]
    documents += [given(f"{name} sent the parcel.", name) for name in ("Linux", "Ulf Ostrander", "Rome")]
    asked = kb.review(documents, limit=50)
    expected = [one.text[one.mentions[0].start : one.mentions[0].end] for one in asked]
    open_documents(page, *documents)
    for number, name in enumerate(expected, 1):
        expect(place(page)).to_contain_text(f"{number} of {len(expected)} mentions")
        expect(page.locator("#mention h2")).to_contain_text(name)
        expect(page.locator("#linked [aria-pressed=true]")).to_be_focused()
        for control in ("Skip", "None of ours"):
            assert page.get_by_role("button", name=control).evaluate(IS_IN_SIGHT)
        page.keyboard.press("2" if name == "Vorlane" else "0" if name == "Ulf Ostrander" else "1")
        changed = "2 of 2" if name == "Vorlane" else "0 of 1"
        expect(page.locator("#effect")).to_have_text(f"Links of “{name}” changed in the file: {changed}.")
    sampled = kb.info()["labels"]["estimate"]["sampled"]
    kb.teach([document("Brazil is large.", "Brazil", entity="Brazil", sampled=True)])
    low = kb.info()["labels"]["estimate"]["precision"]["low"]
    expect(page.locator("#estimate")).to_contain_text(
        re.compile(rf"\({low:.0%} to .*by {sampled + 1} random labels")
    )


def test_back_returns_to_what_was_not_a_name_and_a_held_key_decides_nothing(browser, size, served, sample_kb):
    with visiting(browser, served(), size) as page:  # The other tests' labels would change what is found.
        open_documents(page, {"text": "NASA wrote to Wendel Harrowby last week."})
        first = page.locator("#mention h2").inner_text().split()[0]
        version = sample_kb.info()["version"]
        for _ in range(4):
            page.keyboard.down("Enter")
        page.keyboard.up("Enter")
        page.keyboard.press("x")
        expect(place(page)).to_have_text("2 of 2 mentions, 1 decided")
        expect(page.locator("#mention h2")).not_to_contain_text(re.compile(f"^{first}"))
        assert sample_kb.info()["version"] == version + 1
        click(page, "Back")
        expect(page.locator("#mention h2")).to_contain_text(re.compile(f"^{first}.* links to nothing"))


def test_a_rejected_draft_does_not_come_back_under_any_of_its_names(page):
    names = [{"start": 0, "end": 15}, {"start": 22, "end": 32}]
    open_documents(page, {"text": "Edda Thornquist left. Thornquist waved.", "mentions": names})
    click(page, "Drafts")
    expect(place(page)).to_have_text("1 of 1 draft, 0 decided")
    click(page, "Reject the draft")
    expect(place(page)).to_have_text("No more drafts, 1 decided")
    click(page, "Drafts")
    expect(place(page)).to_have_text("No more drafts, 0 decided")


@pytest.mark.parametrize("in_file", [False, True])
def test_a_download_has_what_another_tab_has_written(page, kb, in_file):
    name = "Marlow Quay" if in_file else "Fenwick Yard"
    if in_file:
        open_documents(page, given(f"We met at {name}.", name))
    else:
        select(page, f"We met at {name}.", name)
    expect(page.locator("#linked .unlinked")).to_contain_text(name)
    kb.register([{"id": name, "name": name}])
    assert [row["id"] for row in downloaded(page)] == [name]


def open_table(page, role, content, column):
    page.locator(f"#{role}-file").set_input_files(upload(f"{role}.csv", content))
    page.get_by_label("Column of names").select_option(column)
    click(page.locator("#opening"), "Open")


@pytest.mark.parametrize("against", ["kb", "table"])
def test_doubtful_rows_are_decided_by_keyboard_and_the_joined_table_is_downloaded(page, kb, against):
    shops = [("b1", "Brio Deli", "Leeds"), ("b2", "Brio Deli", "York"), ("t1", "Tamsin Tea", "Bath")]
    click(page, "Match a table")
    open_table(
        page,
        "rows",
        "Shop;Town;Code\nTamsin Tea;Bath;007\nBrio Deli;;=1\nBrio Deli;York;3\n;Hull;4\n",
        "Shop",
    )
    page.get_by_label("Against").select_option(against)
    if against == "kb":
        kb.register({"id": id_, "name": name, "attributes": {"town": town}} for id_, name, town in shops)
    else:
        open_table(page, "catalogue", "id,Title,Town\n" + "\n".join(map(",".join, shops)), "Title")
    click(page, "Match")
    expect(page.locator("#row thead")).to_contain_text("Row 2")
    expect(page.locator("#row tbody tr", has_text="Town")).to_contain_text(re.compile("LeedsYork|YorkLeeds"))
    second = page.locator("#row thead small").nth(1).inner_text()
    page.keyboard.press("2")
    expect(place(page)).to_contain_text("1 decided")
    click(page, "All rows")
    for key in "ss":
        page.keyboard.press(key)
    expect(page.locator("#row .agrees")).to_have_text("York")
    expect(page.locator("#row .differs")).to_have_text("Leeds")
    if against == "kb":  # Another tab writes before the download.
        kb.register([{"id": "t2", "name": "Tamsin Tea", "attributes": {"town": "Bath"}}])
        kb.merge("t1", "t2")
    rows = [(row["Shop"], row["Code"], row["match_id"], row["reviewed"]) for row in downloaded(page)]
    assert rows == [
        ("Tamsin Tea", "007", "t2" if against == "kb" else "t1", ""),
        ("Brio Deli", "'=1", second, "yes"),
        ("Brio Deli", "3", "b2", ""),
        ("", "4", "", ""),
    ]


def test_two_stored_entities_are_found_by_id_in_any_case_and_merged(page, kb):
    kb.register([{"id": "SKU-71", "name": "Oak stool"}, {"id": "SKU-72", "name": "Three-legged seat"}])
    search(page.locator("#entities"), "sku-72")
    click(page.locator("#entities"), "Edit Three-legged seat (SKU-72)")
    click(page, "Merge…")
    search(page.locator("#merge"), "Oak stool")
    click(page, "Compare with Oak stool (SKU-71)")
    expect(page.locator("#merge dl")).to_have_count(2)
    kb.edit("SKU-71", description="Changed meanwhile.")
    click(page, "Keep Oak stool (SKU-71)")
    expect(page.locator("#merge .problem")).to_contain_text("Nothing was merged")
    click(page, "Keep Oak stool (SKU-71)")
    expect(page.locator("#changes li").first).to_contain_text("seat SKU-72 merged into Oak stool SKU-71")
    assert kb.get("SKU-72").id == "SKU-71"


def test_a_conflict_loses_no_coordinate_and_says_which_write_it_stopped(page, kb):
    kb.register([{"id": "well", "name": "Old Well", "location": {"lat": 1, "lon": 2}}])
    editor, problem = edit(page, "well"), page.locator("#editor .problem")
    editor.locator("summary").click()
    editor.get_by_label("Latitude").fill("10")
    kb.edit("well", location={"lat": 1, "lon": 20})
    click(editor, "Save")
    click(editor, "Save on top")
    expect(editor).to_be_hidden()
    assert dict(kb.get("well").location) == {"lat": 10, "lon": 20}
    edit(page, "well")
    kb.edit("well", description="Dry.")
    click(editor, "Withdraw location")
    expect(problem).to_contain_text("Nothing was withdrawn")
    kb.edit("well", description="Wet.")
    answering(page, True)
    click(editor, "Delete")
    expect(problem).to_contain_text("Nothing was deleted")
    answering(page, True)
    click(editor, "Delete anyway")
    expect(editor).to_be_hidden()
    assert kb.get("well") is None


def test_an_editor_says_that_its_entity_was_merged_before_it_writes_to_the_survivor(page, kb):
    kb.register([{"id": "m1", "name": "Mill Pond"}, {"id": "m2", "name": "The Lake"}])
    (editor := edit(page, "m1")).get_by_role("textbox", name="Description").fill("Deep.")
    kb.merge("m1", "m2")
    click(editor, "Save")
    expect(editor.locator(".problem")).to_contain_text(
        "Nothing was saved, because it has been merged into The Lake"
    )
    expect(editor.get_by_label("Id", exact=True)).to_have_value("m2")
    assert kb.get("m2").description == ""
    click(editor, "Save on top")
    expect(editor).to_be_hidden()
    assert (kb.get("m2").name, kb.get("m2").description) == ("The Lake", "Deep.")


def test_search_pages_through_namesakes_and_says_when_nothing_matches(page, kb):
    towns = ({"kind": "town", "country": f"Land {n}"} for n in range(12))
    kb.register({"id": f"s{n}", "name": "Springvale", "attributes": own} for n, own in enumerate(towns))
    search(entities := page.locator("#entities"), "Springvale")
    click(entities, "Show more")
    expect(entities.get_by_role("button", name="Edit")).to_have_count(12)
    expect(entities).to_contain_text("town · Land 11")
    search(entities, "SKU-4471")
    expect(entities).to_contain_text("Nothing matches “SKU-4471”.")
    expect(entities.locator("li")).to_have_count(0)
    click(entities, "Show similar entities")
    expect(entities.get_by_role("button", name="Edit")).to_have_count(10)


def test_a_namesake_gets_a_free_id_and_a_duplicate_is_merged_and_deleted(page, kb):
    kb.register([{"id": "blue widget", "name": "blue widget", "description": "A small part."}])
    select(page, "😀 We sell the blue widget now.", "blue widget")
    click(page, "Register a different blue widget")
    expect(id_ := page.get_by_label("Id", exact=True)).to_have_value("blue widget (2)")
    id_.fill("Sun")
    click(page, "Save")
    expect(page.locator("#editor .problem")).to_contain_text("Another entity has the id “Sun”")
    click(page, "Save")
    expect(page.locator("#duplicate")).to_contain_text("“blue widget” is likely a duplicate")
    click(page, "Compare with blue widget")
    expect(page.locator("#merge dl")).to_contain_text(["Sun (2)", "A small part."])
    click(page, "Keep blue widget")
    expect(page.locator("#changes")).to_contain_text("blue widget Sun (2) merged into blue widget")
    assert (kb.get("Sun (2)").id, kb.get("Sun").name) == ("blue widget", "Sun")
    asked = answering(page, True)
    click(edit(page, "blue widget"), "Delete")
    expect(page.locator("#changes li").first).to_contain_text("blue widget removed")
    assert asked == ["Delete blue widget, whose id is “blue widget”?\n\nA small part."]


def test_only_changed_fields_are_saved_even_on_top_of_anothers_and_markup_stays_text(page, kb):
    record = {"id": f"a/{MARKUP}", "name": f"Zorb\n{MARKUP}", "aliases": ["Zorb", "two\nlines"]}
    kb.register([record | {"attributes": {"n": 2**60 + 1, "f": 1.0}, "location": {"lat": 1, "lon": 2}}])
    select(page, f"Ask Zorb now. {MARKUP}", "Zorb")
    expect(page.locator("#map")).to_contain_text(MARKUP)
    editor, sent = edit(page, record["id"]), []
    page.on("request", lambda request: request.method == "PATCH" and sent.append(request.post_data_json))
    editor.get_by_label("Aliases").fill("Zorb\ntwo\nlines\nMine")
    kb.edit(record["id"], add_aliases=["Theirs"], description=MARKUP)
    before = kb.get(record["id"])
    click(editor, "Save")
    expect(page.locator("#conflict")).to_contain_text(f"description: {MARKUP}")
    click(editor, "Save on top")
    expect(editor).to_be_hidden()
    assert sent == [{"add_aliases": ["Mine"]}] * 2
    expected = before.model_copy(update={"aliases": [*before.aliases, "Mine"]})
    assert kb.get(record["id"]).model_dump_json() == expected.model_dump_json()
    assert (page.locator("img").count(), page.title()) == (0, "kbexpand")


def test_typing_outlasts_a_late_answer_escape_and_a_hidden_fault(page, kb):
    editor, held = edit(page, "Gold"), first_write(page, lambda call: None)
    editor.get_by_label("Description").fill("First.")
    click(editor, "Save")
    expect(editor.get_by_role("button", name="Saving…")).to_be_disabled()
    editor.get_by_label("Description").fill("Second.")
    held[0].continue_()
    expect(editor.locator(".problem")).to_contain_text("Saved, but not what you have typed since")
    for _ in range(3):
        asked = answering(page, False)
        page.keyboard.press("Escape")
        expect(editor).to_be_visible()
        assert asked == ["Discard what you have typed?"]
    for label, wrong, right in (("Latitude", "91", ""), ("Attributes", "[", '{"karat": 24}')):
        editor.locator("details").evaluate("section => section.open = true")
        editor.get_by_label(label).fill(wrong)
        editor.locator("summary").click()
        click(editor, "Save")
        expect(editor.get_by_label(label)).to_be_focused()
        editor.get_by_label(label).fill(right)
    click(editor, "Save")
    expect(editor).to_be_hidden()
    assert (kb.get("Gold").description, kb.get("Gold").attributes) == ("Second.", {"karat": 24})


@pytest.mark.parametrize("later", ["Typed once.", "Typed again."])
def test_a_retry_after_a_lost_answer_succeeds(page, kb, later):
    first_write(page, lambda call: (call.fetch(), call.abort()))
    click(page, "New")
    (editor := page.locator("#editor")).get_by_label("Name").fill(name := f"Lost {later}")
    editor.get_by_label("Description").fill("Typed once.")
    click(editor, "Save")
    expect(editor.locator(".problem")).to_contain_text("does not answer")
    editor.get_by_label("Description").fill(later)
    click(editor, "Save")
    expect(editor).to_be_hidden()
    assert (kb.get(name).description, kb.get(f"{name} (2)")) == (later, None)


def show_places(page, kb, places):
    kb.register({"id": n, "name": n, "location": {"lat": a, "lon": o}} for n, (a, o) in places.items())
    trip = given(f"We saw {', '.join(places)}. {'x' * 200}", *places)
    trip["mentions"] = [m | {"candidates": [n]} for m, n in zip(trip["mentions"], places, strict=True)]
    page.locator("#file").set_input_files(upload("trip.jsonl", json.dumps(trip)))
    expect(page.locator("#linked .link")).to_have_count(len(places))


def test_suva_is_beside_apia_and_choosing_goes_both_ways(page, size, kb):
    show_places(page, kb, {"Suva": (-18.1, 178.4), "Apia": (-13.8, -171.8)})
    expect(page.locator("#map .land").first).to_be_attached()
    suva, apia = (page.locator(f".marker[title={name}]") for name in ("Suva", "Apia"))
    assert 0 < suva.bounding_box()["x"] < apia.bounding_box()["x"] < size["width"]
    apia.click()
    expect(page.locator("#mention h2")).to_contain_text("Apia → Apia")
    page.keyboard.press("ArrowLeft")
    expect(suva).to_have_attribute("aria-pressed", "true")


def test_crowded_places_are_grouped_and_no_label_is_cut_or_covered(page, kb):
    names = [f"Garden of Saint {letter}ambert" for letter in "BCDFGHJKLMN"]
    places = {name: (43.73 + n % 3 * 0.004, 7.41 + n**2 * 2e-4) for n, name in enumerate(names)}
    places["Gate of Saint Bambert"] = (43.73, 7.4101)  # Too near its garden for the widest map.
    show_places(page, kb, places)
    grouped = sum(map(int, page.locator(".cluster b").all_inner_texts()))
    assert 0 < grouped == len(places) - page.locator(".marker").count()
    frame, *labels = (each.bounding_box() for each in page.locator("#map, .label:visible").all())
    assert labels
    assert all(frame["x"] <= box["x"] <= frame["x"] + frame["width"] - box["width"] for box in labels)
    for a, b in combinations(labels, 2):
        sides = (("x", "width"), ("y", "height"))
        assert any(a[at] + a[size] <= b[at] or b[at] + b[size] <= a[at] for at, size in sides)
    for number, name in enumerate(places):
        page.locator("#linked button").nth(number).click()
        expect(page.locator("#map [aria-pressed=true] .label:visible")).to_contain_text(name)


def test_tiles_come_only_from_the_server_that_the_operator_names(browser, size, kb_path, kb):
    tiles = "http://localhost:9/"
    with (
        local_service(kb_path, tiles=tiles + "{z}/{x}/{y}.png") as address,
        visiting(browser, address, size, tiles=[tiles]) as page,
    ):
        page.route(f"{tiles}**", lambda call: call.fulfill(status=204))
        with page.expect_response(f"{tiles}12/2161/1189.png"):
            show_places(page, kb, {"Zandmeer": (60, 10)})
