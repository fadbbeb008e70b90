"""What each released commit stored still opens, resumes and gives the same results."""

import json
import re
import shutil
from itertools import product
from pathlib import Path

import numpy as np
import pytest
from safetensors.numpy import load_file

import icsl_jax
from icsl_jax import UserError, parts
from icsl_jax.config.method_file import read_method
from icsl_jax.config.settings import KEYS, flatten, make_settings
from icsl_jax.data.record import Utterance
from icsl_jax.model.spec import WORD_EMBEDDINGS
from icsl_jax.parts import prototypes
from icsl_jax.storage import identity, migrations, model_folder
from icsl_jax.storage.run_folder import FORMAT_VERSION, RunFolder
from icsl_jax.study.design import read_study
from icsl_jax.training.param_layout import Vocabulary
from icsl_jax.training.resolve import resolve_config
from tests import commands
from tests.alike import assert_alike
from tests.starts import change_examples

FORMAT_1, FORMAT_2, FORMAT_3, FORMAT_4 = "dc86e1d", "403934c", "edd06e3", "6871454"
STORED = Path(__file__).with_name(FORMAT_1)
ABOUT = json.loads((STORED / "about.json").read_text())
CONFIG, WORKDIR = ABOUT["config"], Path(ABOUT["default_workdir"])
FEW = json.loads((STORED / "few.json").read_text())
MORE = [Utterance(f"{a} {b}", "flight") for a, b in product("qxz", "0123456789")]
LATER = [FORMAT_2, FORMAT_3, FORMAT_4]
later = pytest.mark.parametrize("commit", LATER)
earlier = pytest.mark.parametrize("commit", [FORMAT_1, FORMAT_2, FORMAT_3])
every = pytest.mark.parametrize("commit", [FORMAT_1, *LATER])


@pytest.fixture
def commit():
    return FORMAT_1


@pytest.fixture(autouse=True)
def _in_a_copy(commit, tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(STORED.with_name(commit), tmp_path / "copy"))
    for shared in ("encoder", "data"):
        shutil.copytree(STORED / shared, shared, dirs_exist_ok=True)
    shutil.copy(STORED / "few.yml", "few.yml")
    Path("runs").mkdir()


def about(name):
    """The command that wrote a run, and the folder that it chose."""
    found = json.loads(Path("about.json").read_text())
    return found.get(name) or {"few_half": FEW, "finished": ABOUT}[name]


def assert_same_log(path, stored):
    assert_alike(*map(commands.read_json_lines, (path, Path(stored))), rel=1e-3)


def assert_predicts(icsl, model, data, stored, tolerance=3e-4):
    out, _ = icsl("predict", model, "--input", data, "--json", "--trust-code")
    expected = commands.read_json_lines(Path(stored))
    assert_alike([json.loads(line) for line in out.splitlines()], expected, abs=tolerance)


def assert_goes_on(run, stored_log, step):
    """From its checkpoint, over the steps that it planned. The examples may now be others."""
    ours, theirs = (commands.read_json_lines(Path(log)) for log in (run / "log.jsonl", stored_log))
    kept = [record.get("step") for record in theirs].index(step) + 1
    assert ours[:kept] == theirs[:kept]
    for now, then in zip(ours, theirs, strict=True):
        for key in ("step", "epoch", "last_step"):
            assert now.get(key) == then.get(key)
        assert now.get("learning_rate") == pytest.approx(then.get("learning_rate"))
    first, last = theirs[0]["loss"], theirs[-1]["train"]["loss"]
    assert ours[-1]["train"]["loss"] == pytest.approx(last, abs=0.1 * first)
    assert len(RunFolder(run).read_config()["sources"]) == 2
    assert "in whole or in part, by icsl_jax 0." in (run / "report.html").read_text("utf-8")


def assert_same_tokens(model, stored):
    ours, theirs = (model_folder.read_spec(Path(each)).aligner for each in (model, stored))
    assert (ours.splitting, ours.symbol_names) == (theirs.splitting, theirs.symbol_names)
    for line in icsl_jax.read("data/train.jsonl"):
        assert ours.align(line) == theirs.align(line)


@pytest.mark.parametrize(
    ("commit", "model"),
    [
        *((FORMAT_1, model) for model in ("finished", "crf", "int8")),
        *((c, m) for c in LATER for m in ("finished", "few", "own_heads", "int8")),
        *((FORMAT_4, model) for model in ("sets", "names", "softmax", "student", "with_prompt")),
    ],
)
def test_a_model_gives_its_stored_predictions(icsl, model):
    texts = "few.yml" if model == "few" else "data/test.jsonl"
    tolerance = 0.01 if model == "int8" else 3e-4
    assert_predicts(icsl, model, texts, f"{model}.predictions.jsonl", tolerance)


@pytest.mark.parametrize("model", ["finished", "int8", ["finished", "crf"]])
def test_a_models_scope_is_still_its_top_probability(model):
    for each in icsl_jax.load(model, threshold=0.7).predict(icsl_jax.read("data/test.jsonl")):
        assert each.in_scope_confidence == pytest.approx(each.confidence, abs=1e-4)
        assert each.out_of_scope == (each.in_scope_confidence < 0.7)


AS_RELEASED = {"model.slot_prior_penalty": 0, "train.masked_values": 0, "train.swapped_copies": 0}


@pytest.fixture
def _released_tokens(monkeypatch):
    """The data has an emoji, which a new run would read by its name."""
    released = migrations.stored_splitting
    monkeypatch.setattr(migrations, "stored_splitting", lambda _, train: released(1, train))


@pytest.mark.usefixtures("_released_tokens")
@pytest.mark.parametrize(
    ("changes", "log"), [({}, "finished/log.jsonl"), (ABOUT["crf"], "crf.log.jsonl")]
)
def test_training_gives_the_released_curve_with_dropout_on(changes, log):
    chosen = {
        "model.intent_head": "linear",
        "model.slot_head": "softmax",
        "train.intent_names": False,
    }
    icsl_jax.train(AS_RELEASED | CONFIG | chosen | changes, "new")
    assert_same_log(Path("new/log.jsonl"), log)


@pytest.mark.parametrize("commit", [FORMAT_3])
def test_a_new_run_with_that_releases_rules_gives_the_released_log_and_answers(monkeypatch):
    """That release judged each name alone, counted it twice, and smoothed transitions otherwise."""

    def with_heavy_names(start, config):
        def embed(texts):
            return start.embed(texts) * [[1 + isinstance(each, str)] for each in texts]

        return prototypes.prepare(start._replace(embed=embed), config)

    monkeypatch.setattr(prototypes, "phrases", lambda _: {1: "wake me", 2: "weather"})

    def accuracy(*given):
        """Of 15 lines, with five imagined ones in place of Laplace's two."""
        return (17 * left_out_accuracy(*given) - 1 + 5 * 0.71) / 20

    left_out_accuracy = prototypes._left_out_accuracy
    monkeypatch.setattr(prototypes, "_left_out_accuracy", accuracy)
    transitions = load_file("few/model.safetensors")["transitions"]
    monkeypatch.setitem(parts._read("prototypes").hooks, "prepare", with_heavy_names)
    monkeypatch.setattr("icsl_jax.parts.slot_priors.transition_scores", lambda *_: transitions)
    stored = flatten(json.loads(Path("few/icsl.json").read_text())["settings"])
    lengths = {key: stored[key] for key in ("train.epochs", "train.swapped_copies")}
    icsl_jax.train(AS_RELEASED | lengths | FEW["config"], "new")
    assert_same_log(Path("new/log.jsonl"), "few.log.jsonl")
    stored = commands.read_json_lines(Path("few.predictions.jsonl"))
    found = icsl_jax.load("new").predict(icsl_jax.read("few.yml"))
    answers = [{key: each[key] for key in ("intent", "confidence", "slots")} for each in stored]
    assert_alike([each.to_dict() for each in found], answers, abs=2e-3)


@every
def test_a_finished_run_is_only_read_by_its_command(icsl, caplog, commit):
    config, run = about("finished")["config"], Path(about("finished")["default_workdir"])
    Path("finished").rename(run)
    before = {path: path.read_bytes() for path in run.rglob("*") if path.is_file()}
    metrics = json.loads(before[run / "metrics.json"])
    assert icsl_jax.train(config, run) == icsl_jax.train(workdir=run) == metrics
    assert (resolve_config(config).folder.path == run) == (commit == FORMAT_4)
    assert {path: path.read_bytes() for path in Path("runs").rglob("*") if path.is_file()} == before
    assert f"was trained by icsl_jax {'0.2.0' if commit == FORMAT_4 else '0.1.0'}" in caplog.text
    with pytest.raises(UserError, match=r"train\.clip_norm: 0\.0 there, 1\.0 now"):
        icsl_jax.train(config | {"train.clip_norm": 1}, run)
    (listed,) = json.loads(icsl("runs", "--json")[0])
    assert (listed["state"], listed["test"]) == ("finished", metrics["test"])
    RunFolder(run).check_can_clear(make_settings(config).train)


@every
@pytest.mark.parametrize("run", ["finished", "few_half"])
def test_a_run_whose_data_has_been_edited_is_refused(run):
    config = about(run)["config"]
    path = Path("data/train.jsonl" if config["data.path"] == "data" else config["data.path"])
    lines = path.read_text("utf-8").splitlines(keepends=True)
    path.write_text("".join(lines[:3] + lines[4:]), "utf-8")
    for arguments in (config, None):
        with pytest.raises(UserError, match=r"content of \w+ has changed"):
            icsl_jax.train(arguments, run)


@every
@pytest.mark.parametrize("left_out", ["train.epochs", "train.learning_rate", "train.batch_size"])
def test_a_run_is_not_taken_for_that_of_another_command(left_out):
    config, run = about("finished")["config"], Path(about("finished")["default_workdir"])
    Path("finished").rename(run)
    assert resolve_config({k: v for k, v in config.items() if k != left_out}).folder.path != run


@every
def test_a_finished_run_takes_a_new_test_set_and_keeps_a_copy_of_its_report(icsl, commit):
    stored = json.loads(Path("finished/metrics.json").read_text())
    report = Path("finished/report.html").read_bytes()
    out, err = icsl("train", "--workdir", "finished", "--test", "again=data/test.jsonl")
    assert {"dev", "test", "again"} <= set(out.splitlines()[0].split())
    metrics = json.loads(Path("finished/metrics.json").read_text())
    assert metrics.items() > stored.items()
    assert_alike(metrics["tests"]["again"], stored["test"], abs=1e-3)
    if commit != FORMAT_4:  # Its manifest says that the report has no edits.
        assert Path("finished/replaced/report.html").read_bytes() == report
        assert "finished/replaced/report.html" in err


@pytest.mark.parametrize("commit", [FORMAT_3])
def test_a_card_gets_the_scores_of_a_test_set_that_is_scored_later(icsl):
    run = Path("cells/base/seed-0")
    assert "| test |" not in (run / "model/README.md").read_text("utf-8")
    icsl("train", "--workdir", run, "--config.train.score_test=true")
    assert "| test |" in (run / "model/README.md").read_text("utf-8")


def test_an_earlier_run_gets_a_value_for_every_key():
    """A new key needs its literal in the migrations: the value that those runs trained with."""
    config = migrations.upgrade_run(json.loads(Path("finished/config.json").read_text()))
    assert identity.settings_of(config).keys() == KEYS.keys() - {"data.tests"}


def test_an_earlier_run_gets_a_section_that_it_lacks(monkeypatch):
    monkeypatch.setitem(migrations._DEFAULTS, "later", {"key": 3})
    assert RunFolder(Path("finished")).read_config()["later"] == {"key": 3}
    assert model_folder.read_description(Path("crf"))["settings"]["later"] == {"key": 3}


@pytest.fixture(params=[(), (1, 70, 135)], ids=["the same tokens", "more tokens"])
def _more_tokens(request, monkeypatch):
    """Rows that no batch holds shift the others, and must change nothing else."""
    of = Vocabulary.of
    more = np.array(request.param, int)
    monkeypatch.setattr(Vocabulary, "of", lambda ids, *rest: of(np.append(ids, more), *rest))


@pytest.mark.usefixtures("_more_tokens")
def test_a_half_finished_run_resumes_to_the_released_result():
    Path("half").rename(WORKDIR)
    steps = []
    icsl_jax.train(CONFIG, WORKDIR, on_progress=lambda progress: steps.append(progress.step))
    assert steps == list(range(30, 97))
    assert_same_log(WORKDIR / "log.jsonl", "finished/log.jsonl")
    ours, theirs = (load_file(f"{run}/model/model.safetensors") for run in (WORKDIR, "finished"))
    assert ours.keys() == theirs.keys()
    # A key's bias has no true gradient, so Adam moves it by rounding noise alone.
    for name in (name for name in theirs if not name.endswith("qkv.bias")):
        np.testing.assert_allclose(ours[name], theirs[name], atol=1e-3, err_msg=name)
    assert len(json.loads((WORKDIR / "config.json").read_text())["sources"]) == 2


@pytest.mark.parametrize(
    ("commit", "way"),
    [*product([FORMAT_1, *LATER], ["command and folder", "folder"]), (FORMAT_4, "command")],
)
def test_a_run_with_no_settings_goes_on_with_those_that_it_chose(way):
    run = Path("few_half").rename(
        about("few_half")["default_workdir"] if way == "command" else "mine"
    )
    arguments = (None if way == "folder" else FEW["config"], None if way == "command" else run)
    steps = []
    metrics = icsl_jax.train(*arguments, on_progress=lambda progress: steps.append(progress.step))
    assert steps[0] == 21
    assert_goes_on(run, "few.log.jsonl", 20)
    assert icsl_jax.train(*arguments) == metrics
    assert list(Path("runs").iterdir()) == ([run] if way == "command" else [])
    assert resolve_config(FEW["config"] | {"seed": 1}).settings.model.intent_head == "cosine"


@later
def test_a_run_with_its_own_heads_resumes_from_its_stored_method(icsl, monkeypatch):
    # These releases took none of the names as examples, and new ones would raise the last losses.
    monkeypatch.setattr(prototypes, "phrases", lambda _: {})
    out, err = icsl("train", "--workdir", "own_heads_half", "--trust-code")
    assert "step 130 of 144" in err and "† These scores come from training by icsl_jax 0." in out
    assert_goes_on(Path("own_heads_half"), "own_heads.log.jsonl", 130)
    assert_same_tokens("own_heads_half/model", "own_heads")


@pytest.mark.parametrize("commit", [FORMAT_4])
@pytest.mark.parametrize("name", ["student", "with_prompt"])
def test_a_run_goes_on_with_its_own_sample_and_tokens(icsl, name):
    run = Path(f"{name}_half")
    assert "Resuming after step 10" in icsl("train", "--workdir", run)[1]
    assert_goes_on(run, f"{name}.log.jsonl", 10)
    assert_same_tokens(run / "model", name)
    assert "already finished" in icsl("train", "--workdir", run)[1]


@pytest.mark.parametrize("commit", [FORMAT_4])
@pytest.mark.parametrize("name", ["sets", "names", "softmax"])
def test_a_run_of_any_kind_is_found_by_its_command_and_exported(icsl, name):
    run = Path(name).rename(about(name)["default_workdir"])
    assert icsl_jax.train(about(name)["config"]) == json.loads((run / "metrics.json").read_text())
    icsl("export", run, "new", "--data", "data/test.jsonl")
    assert_predicts(icsl, "new", "data/test.jsonl", f"{name}.predictions.jsonl")


def test_the_folds_that_follow_a_released_one_are_trained_alike(icsl):
    arguments = [*commands.train_arguments(FEW["config"], "folds"), "--folds=2"]
    # As if the first fold had just begun: its config.json is all that is read of it.
    began = json.loads(Path("few_half/config.json").read_text())
    began["data"]["folds"], began["train"]["max_steps"], began["train"]["epochs"] = 2, 1, 1
    Path("folds/fold-1").mkdir(parents=True)
    Path("folds/fold-1/config.json").write_text(json.dumps(began | {"hashes": {}}))
    icsl(*arguments, "--config.train.max_steps=1", "--config.train.epochs=1")
    second = json.loads(Path("folds/fold-2/config.json").read_text())
    assert (second["model"]["intent_head"], second["data"]["dev_share"]) == ("linear", 0.1)
    tested = [u.text for n in (1, 2) for u in icsl_jax.read(f"folds/fold-{n}/gold/test.jsonl")]
    assert sorted(tested) == sorted(u.text for u in icsl_jax.read("few.yml"))
    assert second["groups"] and second["format_version"] == FORMAT_VERSION


@pytest.mark.parametrize("commit", [FORMAT_3])
def test_a_run_and_its_student_hold_out_the_lines_that_were_its_dev():
    config, dev = about("finished")["config"], icsl_jax.read("finished/gold/dev.jsonl")
    own, student, new = (
        [line.text for line in resolve_config(*arguments).splits.dev]
        for arguments in [(None, "finished"), (config | {"distil.teacher": "finished"},), (config,)]
    )
    assert own == student == [line.text for line in dev] != new


@pytest.mark.parametrize("commit", [FORMAT_4])
def test_a_fold_that_listed_an_earlier_formats_rules_keeps_them():
    path = Path("few_half/config.json")
    rules = dict.fromkeys(("uses_lookups", "reads_as_typed", "groups_near_copies"), False)
    path.write_text(json.dumps(json.loads(path.read_text()) | rules))
    run = resolve_config(None, "few_half")
    assert run.stored_splitting and run.splits.groups and not run.splits.lookups


@pytest.mark.parametrize("change", [lambda lines: lines[::2], lambda lines: lines + MORE])
def test_a_half_finished_run_goes_on_where_the_examples_are_others(monkeypatch, change):
    change_examples(monkeypatch, change)
    with pytest.raises(KeyboardInterrupt):  # The best weights may then be the released ones.
        icsl_jax.train({"train.checkpoint_every": 31}, "half", on_progress=commands.stop_after(33))
    icsl_jax.train(workdir="half")
    assert_goes_on(Path("half"), "finished/log.jsonl", 29)
    assert_same_tokens("half/model", "finished/model")


@every
def test_the_tokens_that_a_run_trained_are_recovered_or_refused(commit):
    (table,) = (a for name, a in load_file("encoder/model.safetensors").items() if "word" in name)
    models = [
        path for path in Path().rglob("model.safetensors") if path.with_name("icsl.json").exists()
    ]
    assert len(models) > 1
    for path in models:
        trained = load_file(path)[WORD_EMBEDDINGS]
        ids = np.flatnonzero((trained != table).any(axis=1))
        if path == Path("crf/model.safetensors"):  # Without bias correction, its steps were huge.
            with pytest.raises(UserError, match="moved too far to tell"):
                migrations.stored_ids(trained[ids], table, path)
        elif ids.size:
            np.testing.assert_equal(migrations.stored_ids(trained[ids], table, path), ids)


@pytest.mark.parametrize("damage", [Path.unlink, lambda log: log.write_bytes(b"\0" * 4096 + b"\n")])
def test_a_half_finished_run_without_its_log_gets_one_message(damage):
    damage(Path("half/log.jsonl"))
    with pytest.raises(UserError, match=r"log\.jsonl is missing or damaged"):
        icsl_jax.train(CONFIG, "half")


@earlier
@pytest.mark.parametrize(
    "lost", ["*", "model.safetensors", "[ms]*.safetensors"], ids=["all", "weights", "arrays"]
)
def test_a_finished_runs_model_is_rebuilt_exported_and_compared(icsl, commit, lost, monkeypatch):
    stored = STORED.with_name(commit) / "finished"
    for path in Path("finished/model").glob(lost):
        path.unlink()
    change_examples(monkeypatch, lambda lines: lines[:3] + MORE)
    icsl_jax.train(workdir="finished")
    ours, theirs = (
        load_file(run / "model/model.safetensors") for run in (Path("finished"), stored)
    )
    np.testing.assert_equal(ours, theirs)
    assert_same_tokens("finished/model", stored / "model")
    found = icsl_jax.load("finished").predict(icsl_jax.read("data/test.jsonl"))
    answers = commands.read_json_lines(Path("finished.predictions.jsonl"))
    kept = [{key: each[key] for key in ("intent", "confidence", "slots")} for each in answers]
    assert_alike([each.to_dict() for each in found], kept, abs=2e-3)
    if lost == "model.safetensors":  # Or else its scope has been fitted anew.
        assert_predicts(icsl, "finished", "data/test.jsonl", "finished.predictions.jsonl")
        icsl("export", "finished", "new", "--int8")
        # Scales that clip the attention's output on these texts would be off by 0.07.
        assert_predicts(icsl, "new", "data/test.jsonl", "finished.predictions.jsonl", 0.02)
    assert (
        json.loads(icsl("compare", "finished", stored, "--json")[0])["slot_f1"]["difference"] == 0
    )


def test_a_rebuilt_model_keeps_its_edited_threshold_and_card():
    model = Path("finished/model")
    description = json.loads((model / "icsl.json").read_text())
    description["calibration"]["threshold"] = 0.123
    (model / "icsl.json").write_text(json.dumps(description))
    (model / "README.md").write_text("mine")
    (model / "model.safetensors").unlink()
    icsl_jax.train(workdir="finished")
    assert icsl_jax.load(model).spec.calibration.threshold == 0.123
    assert (model / "README.md").read_text() == "mine"


def test_rebuilding_does_not_delete_the_users_files(caplog):
    Path("finished/model/model.safetensors").rename("finished/model/mine.safetensors")
    icsl_jax.train(workdir="finished")
    assert Path("finished/model/mine.safetensors").exists()
    assert "holds other files" in caplog.text


@earlier
def test_exporting_over_an_export_loses_no_edit(icsl):
    description = Path("int8/icsl.json").read_text()
    Path("int8/icsl.json").write_text(description.replace('"threshold": 0.', '"threshold": 0.01'))
    assert "reset the threshold" in icsl("export", "finished", "int8", status=2)[1]
    Path("int8/icsl.json").write_text(description)
    Path("int8/README.md").write_text("mine")
    assert "int8.replaced/README.md" in icsl("export", "finished", "int8")[1]
    assert Path("int8.replaced/README.md").read_text() == "mine"


@pytest.mark.parametrize("commit", [FORMAT_3, FORMAT_4])
def test_a_finished_study_gives_its_tables_again_without_training(icsl, commit):
    stored = json.loads(Path("study/results.json").read_text())
    if commit == FORMAT_3:
        Path("study/table.md").write_text("mine")
    out, err = icsl("study", "study.toml", "--workdir", "cells", "--json")
    assert "Started" not in err
    results = json.loads(out)
    for name, variant in stored["variants"].items():
        assert_alike(results["variants"][name]["runs"], variant["runs"], rel=1e-9)
    assert commit == FORMAT_4 or Path("study/replaced/table.md").read_text() == "mine"
    assert "| base † |" in Path("study/table.md").read_text("utf-8")
    found = icsl_jax.compare("cells/base", "cells/crf")["slot_f1"]
    then = stored["variants"]["CRF"]["against_base"]["slot_f1"]
    assert found["difference"] == pytest.approx(then["difference"], rel=1e-9)


@pytest.mark.parametrize("commit", [FORMAT_3])
def test_a_study_keeps_its_folder_of_runs_from_another_of_its_name():
    Path("cells").rename("runs/study")
    edited = Path("study.toml").read_text().replace("crf", "bigram")
    Path("other").mkdir()
    Path("other/study.toml").write_text(edited)
    Path("study.toml").write_text(edited)
    assert read_study(Path("study.toml"), None).workdir == Path("runs/study")
    assert read_study(Path("other/study.toml"), None).workdir != Path("runs/study")


def test_a_runs_scores_on_lines_not_in_train_are_compared_and_its_export_has_no_path(icsl):
    stored = json.loads(Path("finished/metrics.json").read_text())["test_not_in_train"]
    found = icsl_jax.compare("finished", "finished")["slot_f1"]["not_in_train"]
    assert (found["n"], found["a"]) == (stored["n"], stored["slot_f1"])
    icsl("export", "finished", "new")
    settings = json.loads(Path("new/icsl.json").read_text())["settings"]
    assert settings["model"]["encoder"] == "<local>"
    assert not re.search("`(encoder|data)`", Path("new/README.md").read_text("utf-8"))


@pytest.mark.parametrize("commit", [FORMAT_3])
def test_runs_that_did_not_record_their_methods_files_are_not_refused(icsl):
    Path("helper.py").touch()
    Path("m.py").write_text("import helper\ndef get_config(): return {}")
    for path in Path("cells/crf").glob("*/config.json"):
        config = json.loads(path.read_text())
        config["hashes"]["method"] = read_method(Path("m.py")).sha256
        path.write_text(json.dumps(config))
    study = Path("study.toml").read_text() + 'method.path = "m.py"'
    Path("study.toml").write_text(study)
    icsl("study", "study.toml", "--workdir", "cells", "--dry-run")
    Path("m.py").write_text("def get_config(): return {}")
    err = icsl("study", "study.toml", "--workdir", "cells", "--dry-run", status=2)[1]
    assert "the content of the method file" in err


def test_embeddings_that_cannot_be_matched_are_taken_for_those_of_trains_tokens(monkeypatch):
    match = migrations.stored_ids
    strayed = lambda rows, table, run: match(rows[::-1], table, run)  # noqa: E731
    monkeypatch.setattr(migrations, "stored_ids", strayed)
    icsl_jax.train(workdir="half")
    assert_same_log(Path("half/log.jsonl"), "finished/log.jsonl")
