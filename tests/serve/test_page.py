"""The page, in headless Chromium."""

import shutil

import pytest
from playwright.sync_api import expect, sync_playwright

import icsl_jax
from tests import commands, tiny

QUIET = ["--disable-quic", "--disable-background-networking", "--disable-component-update"]


@pytest.fixture(scope="module")
def browser():
    if not (chromium := shutil.which("chromium") or shutil.which("chromium-browser")):
        pytest.skip("needs chromium on the PATH")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium, args=QUIET)


@pytest.fixture(scope="module")
def address(exported):
    with commands.serving(exported, env={"ICSL_TOKEN": "sesame"}) as (_, client):
        yield str(client.base_url)


@pytest.fixture
def page(browser, address):
    page, faults = browser.new_page(viewport={"width": 340, "height": 700}), []
    page.on("pageerror", faults.append)
    page.on("request", lambda request: address in request.url or faults.append(request.url))
    page.goto(address)
    page.get_by_label("Token").fill("sesame")
    page.keyboard.press("Enter")
    expect(page.get_by_label("Token")).to_be_hidden()
    yield page
    page.close()
    assert faults == []


def tab_to(page, element):
    for _ in range(30):
        page.keyboard.press("Tab")
        if page.evaluate("document.activeElement.id") == element:
            return
    raise AssertionError(f"the keyboard does not reach {element}")


def test_typing_shows_intents_slots_and_scope(page):
    page.keyboard.type("fly to San Jose")
    expect(page.locator("#drawn mark")).to_have_text(["San Jose"])
    expect(page.locator("#ranking button")).to_have_count(3)
    expect(page.locator("#ranking button").first).to_contain_text("flight")
    expect(page.locator("#scope")).to_have_text("In scope.")


def test_a_correction_by_keyboard_after_an_emoji_is_training_data(page, tmp_path):
    page.keyboard.insert_text("🙂🙂 hello Ana")
    expect(page.locator("#drawn")).to_have_text("🙂🙂 hello Ana")
    for _ in "Ana":
        page.keyboard.press("Shift+ArrowLeft")
    tab_to(page, "intent")
    page.keyboard.type("introduce")
    tab_to(page, "label")
    page.keyboard.type("name\n")
    expect(page.locator("#drawn mark").last).to_have_text("Ana")
    tab_to(page, "keep")
    page.keyboard.press("Enter")
    tab_to(page, "download")
    with page.expect_download() as download:
        page.keyboard.press("Enter")
    download.value.save_as(tmp_path / "corrections.jsonl")
    (record,) = icsl_jax.read(tmp_path / "corrections.jsonl")
    expected = tiny.marked("🙂🙂 hello [Ana](name)", "introduce")
    assert (record.text, record.intent, record.slots[-1:]) == (
        expected.text,
        "introduce",
        expected.slots,
    )


def test_markup_stays_text_and_fits_a_phone(page):
    text = "fly to <img src=x onerror=alert(1)><b>" + "x" * 80
    page.keyboard.insert_text(text)
    expect(page.locator("#drawn")).to_have_text(text)
    page.get_by_label("Intent to keep").fill("<i>a</i>")
    page.get_by_role("button", name="Keep this example").click()
    expect(page.locator("#kept")).to_contain_text("<i>a</i> " + text)
    assert page.locator("img, i").count() == 0
    assert page.evaluate("document.documentElement.scrollWidth") <= 340
