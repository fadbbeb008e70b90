"""Several test sets for one model, at the start of its run or after its end."""

import json
import re
import shutil
from html import unescape
from pathlib import Path

import pytest

import icsl_jax
from icsl_jax import UserError
from icsl_jax.config.keys import TrainSettings
from icsl_jax.metrics.scores import percent
from icsl_jax.storage.run_folder import RunFolder
from icsl_jax.storage.run_metrics import scores_on
from tests import commands, tiny
from tests.alike import as_evaluated, assert_alike


@pytest.fixture
def run(exact_run, tmp_path):
    return shutil.copytree(exact_run, tmp_path / "run")


def test_a_named_set_is_added_to_a_finished_run(icsl, exact_config, exact_run, run, tmp_path):
    german = tiny.write_records(tmp_path / "a=b.jsonl", tiny.utterances(11, 5))
    command = [*commands.train_arguments(exact_config, run), "--test", f"de={german}"]
    out, err = icsl(*command)
    assert "Training" not in err
    assert " ".join(out.split()).startswith("dev dev not in train test test not in train de de not")
    metrics = json.loads((run / "metrics.json").read_text())
    assert list(metrics["tests"]) == ["de"]
    assert as_evaluated(metrics, "de") == icsl_jax.evaluate(run, german)
    assert metrics.items() > json.loads((exact_run / "metrics.json").read_text()).items()
    assert commands.results(run).items() > commands.results(exact_run).items()
    assert all(f"Errors on {name}" in (run / "report.html").read_text() for name in ("dev", "de"))
    assert "Scoring" not in icsl(*command)[1]
    assert icsl_jax.compare(run, run, split="de")["slot_f1"]["a"] == pytest.approx(
        metrics["tests"]["de"]["slot_f1"]
    )

    tiny.write_records(german, tiny.utterances(13, 5))
    assert "de has changed" in icsl(*command)[1]
    metrics = icsl_jax.train(exact_config, run, data={"tests": {"zh": tiny.utterances(7)}})
    assert {name: each["n"] for name, each in metrics["tests"].items()} == {"de": 13, "zh": 7}
    RunFolder(run).check_can_clear(TrainSettings())


def errors_by_split(run):
    """The text, the file and the line of each error that the report lists."""
    sections = (run / "report.html").read_text("utf-8").split('<details id="')[1:-1]
    place = r'data-text="(.*?)".*?<bdi>(.*?)</bdi>, line (\d+)'
    return {each.split('"')[0]: re.findall(place, each, re.DOTALL) for each in sections}


def test_after_an_edit_of_the_threshold_a_new_set_brings_every_number_under_it(
    icsl, exact_config, data, tmp_path, monkeypatch
):
    monkeypatch.chdir(tmp_path)
    files = {name: Path(f"mine/{name}.jsonl") for name in ("train", "dev", "test")}
    files |= {name: Path(f"{name}.jsonl") for name in ("de", "zh")}
    Path("mine").mkdir()
    for name, path in files.items():  # Blank lines set its numbers apart from those of a copy.
        source = data / f"{name if path.parent.name else 'test'}.jsonl"
        path.write_text("\n" + source.read_text("utf-8").replace("\n", "\n\n"), "utf-8")
    run = tmp_path / "run"
    before = icsl_jax.train(exact_config | {"data.path": "mine"}, run)
    icsl("train", "--workdir", run, "--test", "de=de.jsonl")
    predicted = icsl_jax.read(run / "predictions/dev.jsonl")
    threshold = sorted(each.in_scope_confidence for each in predicted)[-4] + 1e-7
    description = json.loads((run / "model/icsl.json").read_text())
    description["calibration"]["threshold"] = threshold
    (run / "model/icsl.json").write_text(json.dumps(description))

    monkeypatch.chdir("mine")  # The run now finds its data by a path that nobody typed.
    err = icsl("train", "--workdir", run, "--test", "zh=../zh.jsonl")[1]
    monkeypatch.chdir(tmp_path)
    assert "The scores on dev, test, de are replaced" in err
    metrics, page = json.loads((run / "metrics.json").read_text()), RunFolder(run).read_report()
    assert metrics["dev"]["in_scope_accuracy"] < before["dev"]["in_scope_accuracy"]
    assert f"at the threshold {threshold:.4f}" in page and str(tmp_path) not in page
    errors = errors_by_split(run)
    assert list(errors) == ["dev", "test", "de", "zh"]
    for name, listed in errors.items():
        scores = scores_on(metrics, name)
        assert_alike(icsl_jax.evaluate(run, files[name]), as_evaluated(metrics, name))
        assert percent(scores["in_scope_accuracy"]) in re.search("<td>in-scope acc.*", page)[0]
        stored = icsl_jax.read(RunFolder(run).records(name)[1])
        assert stored == icsl_jax.load(run).predict(icsl_jax.read(files[name]))
        texts = {each.line: each.text for each in icsl_jax.read(files[name])}
        typed = "../zh.jsonl" if name == "zh" else str(files[name])
        assert listed
        assert all((file, texts[int(n)]) == (typed, unescape(text)) for text, file, n in listed)
    assert percent(metrics["dev"]["in_scope_accuracy"]) in (run / "model/README.md").read_text()


def test_a_set_whose_places_or_copy_are_lost_is_not_misreported(exact_config, run, caplog):
    def add(name):
        return icsl_jax.train(exact_config, run, data={"tests": {name: tiny.utterances(20, 5)}})

    _, before = add("a"), add("b")
    for name in ("report.html", "log.jsonl", "gold/test.b.jsonl"):
        (run / name).unlink()
    after = add("c")
    assert sorted(after["tests"]) == ["a", "b", "c"]
    assert as_evaluated(after, "b") == as_evaluated(before, "b")
    assert RunFolder(run).read_lines_in_train()["b"]
    assert "lost its copy of the test set b" in caplog.text
    assert {file for _, file, _ in errors_by_split(run)["a"]} == {"gold/test.a.jsonl"}

    description = json.loads((run / "model/icsl.json").read_text())
    description["calibration"]["threshold"] = 0.99
    (run / "model/icsl.json").write_text(json.dumps(description))
    with pytest.raises(UserError, match="Give that set again too, as --test b=FILE"):
        add("d")
    assert json.loads((run / "metrics.json").read_text()) == after


@pytest.mark.parametrize("name", ["predictions/test.de.jsonl", "report.html"])
def test_adding_a_set_replaces_no_file_of_the_users(exact_config, run, name):
    (run / name).write_text("mine")
    with pytest.raises(UserError, match="would be overwritten"):
        icsl_jax.train(exact_config, run, data={"tests": {"de": tiny.utterances(7)}})
    assert (run / name).read_text() == "mine"


@pytest.mark.parametrize("card_is", ["untouched", "edited", "worded by another version"])
def test_test_can_be_left_unscored_and_scored_later(
    icsl, exact_config, exact_run, tmp_path, card_is
):
    unscored = exact_config | {
        "train.score_test": False,
        "data.tests.de": exact_config["data.path"],
    }
    out, _ = icsl(*commands.train_arguments(unscored, tmp_path))
    assert " ".join(out.splitlines()[0].split()) == "dev dev not in train"
    assert [path.name for path in tmp_path.glob("*/*.jsonl")] == ["dev.jsonl"] * 2
    assert "Errors on test" not in (tmp_path / "report.html").read_text()
    card = tmp_path / "model/README.md"
    if card_is == "edited":
        card.write_text("mine")
    elif card_is != "untouched":
        RunFolder(tmp_path).manifest.write({card: b"in other words"}, "")

    metrics = icsl_jax.train(exact_config, tmp_path)
    expected = json.loads((exact_run / "metrics.json").read_text())
    assert metrics | {"train": None} == expected | {"train": None}
    assert commands.results(tmp_path) == commands.results(exact_run)
    assert card.read_text() == (
        "mine" if card_is == "edited" else (exact_run / "model/README.md").read_text()
    )
