"""What the report shows is given to a real shell and the real parser, and resolved, not trained."""

import html
import re
import shutil
import subprocess
from dataclasses import asdict
from pathlib import Path

import pytest

import icsl_jax
from icsl_jax.config.settings import flatten
from icsl_jax.report import pages
from icsl_jax.report.repeating import how_to_repeat
from icsl_jax.storage import identity
from icsl_jax.storage.run_folder import RunFolder
from icsl_jax.training import auto_settings
from icsl_jax.training.resolve import resolve_config

AWKWARD = 'it\'s "$HOME" `id` <b>&amp; \\ * ~ !\t\xa0\r\n'
RECORDS = [{"text": "hello", "intent": "greet"}, {"text": "wake me", "intent": "alarm"}]


@pytest.fixture
def pasted(icsl, monkeypatch, tmp_path):
    """The run that a page's command would train."""
    runs = []
    monkeypatch.chdir(tmp_path)
    # Imported first while the other is patched, `folds` would keep the stand-in for good.
    for module in ("folds", "train"):
        name = f"icsl_jax.training.{module}.run_training"
        monkeypatch.setattr(name, lambda run, *_, **__: runs.append(run))

    def paste(page):
        script = 'icsl() { printf "%s\\0" "$@"; }\n' + code_in(page)
        words = subprocess.check_output(["sh"], input=script.encode()).decode().split("\0")
        monkeypatch.delattr(auto_settings, "choose")  # No key may be left to it.
        icsl(*words[:-1])
        return runs.pop()

    return paste


def code_in(page):
    return html.unescape(re.search("<pre .*?>(.*)</pre>", page, re.DOTALL)[1])


def section(run, metrics=None, other=""):
    settings, metrics = run.stored_settings, {"train": {}} | (metrics or {})
    repeat = how_to_repeat("my 'run'", settings, run.in_memory, metrics, other, run.trust_code)
    return pages.render("repeat.html", repeat=repeat, settings=flatten(asdict(settings)))


def test_a_trained_runs_command_gives_the_same_run_in_a_new_folder(pasted, trained):
    page = (trained / "report.html").read_text("utf-8")
    again = pasted(page)
    assert identity.differences(RunFolder(trained), again.settings, again.hashes) == []
    assert re.fullmatch(rf"runs/{trained.name}-again-\d{{8}}-\d{{6}}", str(again.folder.path))
    assert str(trained) not in page


def test_a_distilled_fold_with_a_method_and_awkward_values_repeats(pasted, config, data, trained):
    shutil.copytree(data, "-my data")
    Path("m.py").write_text(
        "def get_config(): return {'a': '', 'b': '', 'c': 'x', 'rate': 0.1, 'on': True}\n"
        "def make_schedule(config, steps): return lambda step: 0.1\n"
    )
    keys = {
        "seed": 7,
        "data.path": "-my data",
        "data.tests.de": "-my data/dev.jsonl",
        "data.folds": 3,
        "data.fold": 2,
        "model.encoder": config["model.encoder"],
        "distil.teacher": str(trained),
        "method": {"path": "m.py", "a": AWKWARD, "b": "--", "c": "", "rate": 1 / 3, "on": False},
    }
    run = resolve_config(keys, trust_code=True)
    page = section(run, {"tests": {"de": {}}})
    again = pasted(page)
    assert (again.settings, again.hashes, again.trust_code) == (run.settings, run.hashes, True)
    assert again.folder.path.name.startswith("my 'run'-again-")
    assert "--folds 3" in page and "method_files/1/" in page
    assert "caution" not in page and str(Path.cwd()) not in page


@pytest.mark.parametrize("split", ["train", "dev"])
def test_data_in_memory_is_said_to_be_and_gets_a_call(config, monkeypatch, tmp_path, split):
    data, runs = {split: RECORDS}, []
    run = resolve_config(config, tmp_path, data)
    page = section(run)
    monkeypatch.setattr(icsl_jax, "train", lambda *a, **k: runs.append(resolve_config(*a, **k)))
    exec(code_in(page), {"data": data})
    assert f"given in memory ({split})" in page
    assert [(each.settings, each.hashes) for each in runs] == [(run.settings, run.hashes)]


def test_what_the_command_cannot_repeat_is_named(config, tmp_path):
    run = resolve_config(config, tmp_path, {"tests": {"zh": RECORDS}})
    metrics = {"tests": {"de": {}, "zh": {}}, "train": {"stopped_by": "on_log"}}
    page = section(run, metrics, other="icsl_jax 0.1.0")
    assert all(each in page for each in ("left out here: de, zh.", "on_log", "by icsl_jax 0.1.0."))
