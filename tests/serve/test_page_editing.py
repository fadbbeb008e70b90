"""Ordinary editing puts no wrong label into the download and loses no work, in two browsers."""

from playwright.sync_api import expect

from tests import tiny
from tests.serve.browsing import button, correct, keep, say, shown
from tests.serve.users import ChromiumUser, until

ALARM = ("wake me at [7 am](time)", "alarm")
TRIP = ("fly from [Oslo](from) to [Lima](to) at [noon](time).", "flight")
ALARM_TEXT, TRIP_TEXT = (tiny.marked(*each).text for each in (ALARM, TRIP))


def test_undo_takes_back_each_action_and_a_double_click_removes_one_row(user):
    user.type_over(ALARM_TEXT)
    user.keep()
    user.type(TRIP_TEXT)
    user.click("#slots button", count=2)
    assert user.shown() == ("fly from Oslo to [Lima](to) at [noon](time).", "flight")
    user.click("#undo")
    assert (user.shown(), user.rows("kept"), user.rows("drafts")) == (TRIP, [ALARM], [])

    user.click("#keep", count=2)
    user.click("#kept li > :last-child", count=2)
    assert user.rows("kept") == [ALARM]
    user.click("#undo")
    assert user.rows("kept") == [ALARM, TRIP]
    for _ in ("keeping", "typing"):
        user.click("#undo")
    assert (user.shown(), user.rows("kept")) == (ALARM, [ALARM])


def test_labels_follow_a_kept_text_as_it_is_mended(user, tmp_path):
    user.type_over("wake me at 7 in Olso")
    user.name_intent("dream")
    user.mark("7", "hour")
    user.mark("Olso", "place")
    user.keep()
    user.select("ls")
    user.type("sl")
    user.keep()
    user.click("#action", "Remove it")
    user.type_after("7", "pm")
    user.select("Oslo")
    user.type("new york")
    user.keep()
    assert user.download(tmp_path) == [
        tiny.marked("wake me at [7](hour) in [Oslo](place)", "dream"),
        tiny.marked("wake me at [7pm](hour) in [new york](place)", "dream"),
    ]


def test_each_correction_stays_as_it_was_left(user):
    first, other = ("fly to [Oslo](to)", "taxi"), ("fly to [Lima](to)", "hotel")
    for text, intent in (first, other):
        user.type_over(tiny.marked(text).text)
        user.name_intent(intent)
    user.select("Lima")
    user.type("Oslo")
    assert (user.shown(), user.rows("drafts")) == (first, [other, first])
    user.type_over("hello")
    user.type_over("fly to Oslo?")
    assert user.shown() == ("fly to [Oslo](to)?", "taxi")
    user.type_over("hello")
    assert user.rows("drafts") == [first, other]


def test_what_is_done_before_the_answer_waits_for_it(user, tmp_path):
    user.type_over(ALARM_TEXT)
    user.keep()
    user.hold_answers()
    user.type("fly to San Jose")
    user.keep()
    assert "will be kept" in user.read("#notice")
    user.type(TRIP_TEXT)
    assert (user.shown(), user.read("#ranking")) == ((TRIP_TEXT, ""), "")
    user.mark("Oslo", "home")
    user.keep()
    assert user.rows("kept") == [ALARM]
    user.release_answers()
    until(lambda: not user.rows("drafts"))
    assert user.download(tmp_path) == [
        tiny.marked(*ALARM),
        tiny.marked("fly to [San Jose](to)", "flight"),
        tiny.marked(TRIP[0].replace("(from)", "(home)"), "flight"),
    ]


def test_an_abandoned_name_is_forgotten(user):
    user.type_over("hello")
    user.click("#label")
    user.type("artist")
    user.type_over(ALARM_TEXT)
    user.click("#drawn span", "am")
    user.click("#keep")
    assert user.rows("kept") == [ALARM]


def test_a_double_tap_removes_one_row(visit):
    page = visit(has_touch=True, is_mobile=True)
    page.set_viewport_size({"width": 340, "height": 2000})  # So that no scrolling saves a row.
    # Taps count as a double one by when they were made, however late they arrive.
    touches, user = page.context.new_cdp_session(page), ChromiumUser(page)
    now = page.evaluate("Date.now() / 1000")

    def tap(x, y, count):
        for moment in (now + user.taps + 0.2 * index for index in range(count)):
            for kind, points in (("touchStart", [{"x": x, "y": y}]), ("touchEnd", [])):
                event = {"type": kind, "touchPoints": points, "timestamp": moment}
                touches.send("Input.dispatchTouchEvent", event)
        user.taps += 1

    user.click_at, user.taps = tap, 0
    for text in (ALARM_TEXT, TRIP_TEXT):
        say(page, text)
        keep(page)
    user.click("#slots button", count=2)
    user.click("#kept li > :last-child", count=2)
    expect(page.locator("#kept b")).to_have_text(["alarm"])
    assert user.shown() == ("fly from Oslo to [Lima](to) at [noon](time).", "flight")


def test_labels_follow_a_word_that_an_input_method_composes(page):
    correct(page, "去京 now", "trip", place="京")
    ChromiumUser(page).select("京")
    keyboard = page.context.new_cdp_session(page)
    for letters in ("s", "shang", "shang hai shi"):
        composing = {"text": letters, "selectionStart": len(letters), "selectionEnd": len(letters)}
        keyboard.send("Input.imeSetComposition", composing)
    page.keyboard.insert_text("上海市")
    assert shown(page) == ("trip", [("上海市", "place")])
    button(page, "Undo").click()
    assert shown(page) == ("trip", [("京", "place")])
