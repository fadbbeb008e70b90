"""The reports, in headless Chromium."""

import json
import random
from dataclasses import replace

import pytest
from playwright.sync_api import expect

import icsl_jax
from icsl_jax.metrics.scores import percent
from icsl_jax.report import pages
from icsl_jax.study.outputs import read_results, write_outputs
from tests import commands, tiny
from tests.tiny import marked

PHONE = {"width": 340, "height": 700}


@pytest.fixture
def page(browser):
    page, faults = browser.new_page(viewport=PHONE), []
    page.on("pageerror", faults.append)
    page.on("request", lambda sent: sent.url.startswith("file:") or faults.append(sent.url))
    yield page
    page.close()
    assert faults == []


@pytest.fixture(scope="module")
def run(config, tmp_path_factory):
    """A run with out-of-scope examples in dev and test, and errors of each kind that they bring.

    It learns sets of intents, and the threshold does not apply to the confidence in a set.
    """
    folder, rng = tmp_path_factory.mktemp("scoped"), random.Random(0)
    known = tiny.utterances(90)
    with_sets = [replace(each, intent="alarm#weather") for each in known[5:7]]
    tiny.write_records(folder / "train.jsonl", known + with_sets)
    words = [word for each in known for word in each.text.split()]
    for seed, split in enumerate(("dev", "test"), 1):
        jumbled = [" ".join(rng.sample(words, 3)) for _ in range(50)]
        examples = [marked(text, "oos") for text in jumbled[:30]]
        examples += [marked(text, "greet") for text in jumbled[30:]]
        tiny.write_records(folder / f"{split}.jsonl", tiny.utterances(30, seed) + examples)
    changes = {"data.intent_policy": "multi", "data.out_of_scope_share": 0.3, "train.epochs": 10}
    icsl_jax.train(config | changes | {"data.path": str(folder)}, folder / "run")
    return folder / "run"


def shown(section):
    """The texts of the errors that can be seen."""
    return section.locator(".mistakes li:visible").evaluate_all(
        "items => items.map(item => item.dataset.text)"
    )


def column(table, number):
    cells = table.locator(f"tbody td:nth-child({number})").all_text_contents()
    return [cell.strip() for cell in cells]


def choose(section, table, label):
    section.get_by_label(table, exact=True).get_by_role("button", name=label, exact=True).click()


@pytest.mark.parametrize("split", ["dev", "test"])
def test_the_page_agrees_with_what_the_saved_model_rejects(page, run, split):
    gold = list(icsl_jax.read(run / f"gold/{split}.jsonl"))
    model = icsl_jax.load(run / "model")
    pairs = list(zip(gold, model.predict(gold), strict=True))
    kept = [(g, p) for g, p in pairs if not p.out_of_scope]
    right = sum(g.intent == p.intent for g, p in kept)
    lost = [(g, p) for g, p in pairs if p.out_of_scope and g.intent != "oos"]
    caught = [g for g, p in pairs if p.out_of_scope and g.intent == "oos"]
    missed = [g.text for g, _ in kept if g.intent == "oos"]
    threshold = model.spec.calibration.threshold
    assert lost and caught and missed
    assert any(p.confidence < threshold for _, p in kept)

    page.goto((run / "report.html").as_uri())
    if split == "test":
        page.get_by_text("Errors on test").click()
    section = page.locator(f"#{split}")
    scores = json.loads((run / "metrics.json").read_text())[split]
    expect(section.locator("tr.own td")).to_have_text(
        [
            f"{threshold:.4f} the model's",
            percent(len(kept) / len(gold)),
            percent(right / len(kept)),
            percent(scores["in_scope_accuracy"]),
            percent(scores["out_of_scope_recall"]),
            str(len(gold) - right - len(caught)),
        ]
    )

    def spans(utterance):
        return [(slot.start, slot.end, slot.kind) for slot in utterance.slots]

    errors = [
        g.text
        for g, p in pairs
        if (g.intent != "oos" if p.out_of_scope else (g.intent, spans(g)) != (p.intent, spans(p)))
    ]
    assert shown(section) == errors
    expect(section.locator("h2")).to_contain_text(f"{len(errors)} of {len(gold)}")
    section.get_by_label("Kind of error").select_option("not rejected")
    assert shown(section) == missed
    section.get_by_label("Kind of error").select_option("rejected")
    assert shown(section) == [g.text for g, _ in lost]
    expect(section.locator("li:visible .side:last-child .intent")).to_have_text(
        [
            f"out of scope best guess {p.intent} intent confidence {p.confidence:.4f} "
            f"in-scope confidence {p.in_scope_confidence:.4f}"
            for _, p in lost
        ]
    )
    choose(section, "Intents", "out of scope")
    assert sorted(shown(section)) == sorted([g.text for g, _ in lost] + missed)


def test_the_kept_epoch_is_marked_and_every_part_fits_a_phone(page, run):
    page.goto((run / "report.html").as_uri())
    epoch = json.loads((run / "metrics.json").read_text())["train"]["best_epoch"]
    curves = page.get_by_role("img", name="Dev scores by epoch")
    expect(curves.locator(".marker")).to_have_text(f"epoch {epoch} kept")
    point = curves.locator("circle").nth(epoch - 1)
    assert curves.locator(".marker line").get_attribute("x1") == point.get_attribute("cx")
    for title in ("Errors on test", "Config"):
        page.get_by_role("heading", name=title).click()
    assert page.evaluate("document.documentElement.scrollWidth") <= PHONE["width"]


def test_the_filter_survives_back_and_a_reload(page, run):
    page.goto((run / "report.html").as_uri())
    page.get_by_text("Errors on test").click()
    section = page.locator("#test")
    everything = shown(section)
    section.get_by_role("searchbox").fill("TO")
    section.get_by_label("Kind of error").select_option("not rejected")
    searched = shown(section)
    choose(section, "Intents", "greet")
    chosen = shown(section)
    assert [] != searched != chosen != everything

    page.goto("about:blank")
    page.go_back()
    expect(section.get_by_label("Label", exact=True)).to_have_value("intent:greet")
    assert shown(section) == chosen
    page.go_back()
    expect(section.get_by_role("searchbox")).to_have_value("TO")
    expect(
        section.get_by_label("Intents", exact=True).and_(page.locator("table"))
    ).to_be_in_viewport()
    assert shown(section) == searched
    page.reload()
    assert shown(section) == searched
    section.get_by_role("button", name="Clear").click()
    assert shown(section) == everything


def test_a_label_shows_exactly_its_errors_even_past_the_first_shown(page, render, monkeypatch):
    monkeypatch.setattr(pages, "MOST_MISTAKES_SHOWN", 2)
    examples = [
        ("what time", "time_zone", "what time", "other"),
        ("[noon](time) [Oslo](city)", "time", "[noon](time) Oslo", "time"),
        ("[today](time.day)", "other", "today", "other"),
        ("missed", "time", "missed", "other"),
        ("[slot](time)", "other", "slot", "other"),
        ("given", "other", "given", "time"),
        ("again", "time", "again", "time_zone"),
    ]
    gold, predicted = ([marked(*each[at : at + 2]) for each in examples] for at in (0, 2))
    page.goto(render(gold, predicted).as_uri())
    expect(page.locator("output")).to_have_text("The first 2 of 7 shown")
    page.get_by_role("searchbox").fill("Zone what")
    assert shown(page) == ["what time"]
    choose(page, "Slot types", "time")
    assert shown(page) == ["slot"]
    page.locator("li:visible").get_by_text("other").first.click()
    assert shown(page) == ["what time", "missed"]
    choose(page, "Intents", "time")
    expect(page.locator("output")).to_be_in_viewport()
    expect(page.locator("output")).to_have_text("The first 2 of 3 shown")
    expect(page.locator('td:has([data-label="intent:time"]) + td + td')).to_have_text("3")
    page.get_by_role("button", name="Show more").click()
    assert shown(page) == ["missed", "given", "again"]
    expect(page.get_by_role("button", name="Show more")).to_be_hidden()


def test_users_text_stays_text_through_the_filter_and_slots_show_confidences(page, render):
    label = "'\"><img src=x>&a=%20#+" + "x" * 80
    gold = [marked(f"[<i>{'y' * 80}]({label})", "</select><i>"), marked("b", "c")]
    guess = marked(f"[<i>](t){'y' * 80}", "</script>")
    guess = replace(guess, slots=(replace(guess.slots[0], confidence=0.375001),))
    page.goto(render(gold, [guess, marked("b", "d")]).as_uri())
    choose(page, "Slot types", label)
    page.wait_for_url(lambda url: "#dev.label=slot" in url)
    page.reload()
    assert shown(page) == [gold[0].text]
    expect(page.locator("li:visible mark small")).to_have_text([label, "t", "0.38"])
    assert page.locator("img, i").count() == 0
    assert page.evaluate("document.documentElement.scrollWidth") <= PHONE["width"]


def test_errors_are_found_by_pair_or_bare_letters_and_sorted_by_confidence(page, render):
    odd = '"], <i>&'
    examples = [
        ("Café STRAẞE", "a → b", "c", 0.2, 0.9),
        ("ＡＢＣ ﾊﾞｽ", "a", "b → c", 0.8, None),
        ("İzmir Łódź", "c", "a → b", None, 1e-05),
        ("cafe ハス", "a → b", "c", 0.5, 0.3),
    ]
    gold = [marked(text, true) for text, true, *_ in examples]
    predicted = [
        replace(marked(text, guess), confidence=sure, in_scope_confidence=inside)
        for text, _, guess, sure, inside in examples
    ]
    gold += [marked("[x](s) [y](s)", "a"), marked("[z](s) w", "a")]
    predicted += [marked(f"[x]({odd}) [y]({odd})", "a"), marked(f"z [w]({odd})", "a")]
    page.goto(render(gold, predicted).as_uri())

    def lines_for(field, *values):
        """In one call, since each takes the browser a while."""
        return page.evaluate(
            """([name, values]) => values.map(value => {
                const field = document.querySelector(".filter").elements[name];
                field.value = value;
                field.dispatchEvent(new Event("input", { bubbles: true }));
                const items = document.querySelectorAll(".mistakes li:not([hidden])");
                return [...items].map(item => item.dataset.text);
            })""",
            [field, values],
        )

    def lines(*groups):
        return [[gold[int(digit)].text for digit in group] for group in groups]

    queries = ("cafÉ", "ｃａｆｅ", "strasse", "abc バス", "ハス", "izmir lodz", "")
    assert lines_for("search", *queries) == lines("03", "03", "0", "1", "3", "2", "012345")
    assert lines_for("order", "in_scope_confidence", "-confidence") == lines("230145", "130245")
    page.press('tr[data-label^="slots:"] button', "Enter")
    assert shown(page) == ["x y"]
    page.click('[aria-label="Commonest intent confusions"] td + td')
    assert [shown(page)] == lines("30")


def test_search_takes_either_apostrophe_for_the_other(page, render):
    texts = ["what's on", "what’s on", "whats on"]
    page.goto(render(*([marked(text, label) for text in texts] for label in "ab")).as_uri())
    for query in ("what's", "what’s"):
        page.get_by_role("searchbox").fill(query)
        assert shown(page) == texts[:2]


def test_out_of_scope_is_not_ranked_among_the_intents(page, render):
    gold = [marked("x", intent) for intent in "aabb"]
    rejected = [replace(each, out_of_scope=True) for each in gold[1:]]
    page.goto(render(gold, [gold[0], *rejected]).as_uri())
    table = page.get_by_label("Intents", exact=True).and_(page.locator("table"))
    assert column(table, 1) == ["b", "a"]
    table.get_by_role("button", name="errors").click()
    expect(table.locator("tr").last.locator("td")).to_have_text(["out of scope", *"03---"])


def test_tables_sort_numbers_as_numbers_by_keyboard(page, render):
    gold = [marked("x", intent) for intent in ["b"] * 10 + ["C"] * 9 + ["a"] * 100]
    page.goto(render(gold, [*gold[:-1], marked("x", "d")]).as_uri())
    table = page.get_by_label("Intents", exact=True).and_(page.locator("table"))
    table.get_by_role("button", name="label").press("Enter")
    assert column(table, 1) == ["a", "b", "C", "d"]
    page.keyboard.press("Tab")
    page.keyboard.press("Space")
    assert column(table, 2) == ["0", "9", "10", "100"]
    page.keyboard.press("Enter")
    assert column(table, 2) == ["100", "10", "9", "0"]
    expect(table.locator("[aria-sort]")).to_have_text(["gold"])
    expect(table.locator("[aria-sort]")).to_have_attribute("aria-sort", "descending")
    for expected in (["99.00", "100.00", "100.00", "-"], ["100.00", "100.00", "99.00", "-"]):
        table.get_by_role("button", name="recall").click()
        assert column(table, 5) == expected


def test_a_studys_page_sorts_and_fits_a_phone(page, tmp_path):
    results = read_results(commands.ROOT / "experiments/search/results.json")
    results["variants"]["base"]["unfinished_seeds"] = [9]
    write_outputs(tmp_path, tmp_path / "report.html", results)
    page.goto((tmp_path / "report.html").as_uri())
    assert page.evaluate("document.documentElement.scrollWidth") <= PHONE["width"]
    expect(page.locator(".findings")).to_contain_text("Clearly lower than")
    assert page.locator('[data-title^="against base"]:visible').evaluate_all(
        """cells => cells.length && cells.every(cell => {
            cell.scrollIntoView({ block: "center" });
            cell.closest(".scroll").scrollLeft = 1000;
            const { left, right, bottom } = cell.getBoundingClientRect();
            const isSeen = x => document.elementFromPoint(x, bottom - 4) === cell;
            return isSeen(left + 1) && isSeen(right - 1);
        })"""
    )
    table = page.locator("h2 + div table").first
    table.get_by_role("button", name="against base").click()
    *cells, base = column(table, 5)
    differences = [float(cell.split()[0]) for cell in cells]
    assert differences == sorted(differences) and differences[0] < 0 < differences[-1]
    assert base == ""
    seeds = page.locator("table").last
    seeds.get_by_role("button", name="sentence accuracy").click()
    expect(seeds.locator("tr").last).to_contain_text("did not finish")
