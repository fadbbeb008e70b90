import csv
import json
import shutil
import signal
from dataclasses import asdict
from functools import partial

import pytest
from filelock import FileLock

import icsl_jax
from icsl_jax import UserError
from icsl_jax.metrics.scores import TITLES
from icsl_jax.storage.identity import recipe
from icsl_jax.storage.manifest import MANIFEST
from icsl_jax.storage.migrations import upgrade_study_results
from icsl_jax.storage.sharing import without_paths
from icsl_jax.study import tables
from icsl_jax.study.design import read_study
from icsl_jax.study.outputs import check_outputs, read_results
from icsl_jax.study.summary import summarise
from tests import commands, tiny

EXPERIMENTS = commands.ROOT / "experiments"
ODD_NAME = "=1+1 <b>|$_"
OUTPUTS = ["results.json", "table.md", "table.tex", "table.csv", "plot.png"]
OUTPUTS += ["paper_table.md", "paper_table.tex"]


def write_study(folder, body):
    path = folder / "study.toml"
    path.write_text(body, encoding="utf-8")
    return path


@pytest.fixture(scope="module")
def finished(config, tmp_path_factory):
    """A study of which one cell was cut off, one is new, two are finished and two must fail."""
    folder = tmp_path_factory.mktemp("study")
    settings = "\n".join(
        f"{key} = {json.dumps(value)}" for key, value in (config | {"train.epochs": 8}).items()
    )
    path = write_study(
        folder,
        'config = "demo"\nseeds = [0, '
        f"1]\n[settings]\n{settings}\n[variants.broken]\nmodel.encoder = "
        f'"./nothing"\n[variants."{ODD_NAME}"]\ntrain.learning_rate = 1e-6\n',
    )
    base_0, base_1, _, _, odd_0, _ = read_study(path, folder / "runs").cells
    for cell in (base_0, base_1, odd_0):
        icsl_jax.train(asdict(cell.settings), cell.run.path)
    base_1.run.metrics.unlink()
    before = base_0.run.metrics.read_bytes()
    arguments = ["study", path, "--workdir", folder / "runs"]
    refusal = commands.finish(commands.start([*arguments, "--dry-run"]), status=2)[1]
    assert "broken: model.encoder: the folder ./nothing does not exist" in refusal
    sound = path.with_name("sound.toml")
    sound.write_text(path.read_text("utf-8").replace("./nothing", config["model.encoder"]), "utf-8")
    listed, _ = commands.finish(commands.start(["study", sound, *arguments[2:], "--dry-run"]))
    assert [listed.count(f"  {state}  ") for state in ("finished", "cut off", "new")] == [2, 1, 3]
    out, err = commands.finish(commands.start(arguments), status=2)
    assert base_0.run.metrics.read_bytes() == before
    return folder, out, err


def test_a_study_goes_on_past_a_failed_cell_and_reports_it(finished):
    folder, out, err = finished
    assert "broken, seed 1 failed: model.encoder: the folder ./nothing does not exist" in err
    assert "slot F1 on dev" in out
    variants = json.loads((folder / "study/results.json").read_text())["variants"]
    assert [len(variant["runs"]) for variant in variants.values()] == [2, 0, 2]
    assert variants["broken"]["unfinished_seeds"] == [0, 1]
    assert variants[ODD_NAME]["against_base"]["intent_accuracy"]["difference"] < 0
    assert "test" not in variants["base"]["runs"][0]


def test_names_stay_text_in_every_output_and_no_utterance_is_kept(finished):
    folder = finished[0]
    texts = {
        path.name: path.read_text("utf-8")
        for path in [*folder.glob("study/[rt]*"), folder / "runs/report.html"]
    }
    assert {row[0] for row in csv.reader(texts["table.csv"].splitlines())} == {
        "variant",
        "base",
        "'" + ODD_NAME,
    }
    assert r"=1+1 \<b>\|$_" in texts["table.md"]
    assert r"$|$\$\_" in texts["table.tex"]
    assert "=1+1 &lt;b&gt;" in texts["report.html"]
    assert not any("Oslo" in text for text in texts.values())
    assert (folder / "study/plot.png").read_bytes().startswith(b"\x89PNG")


def test_compare_agrees_with_the_study(icsl, finished):
    folder = finished[0]
    odd = next(folder.glob("runs/=*"))
    group = f"{odd / 'seed-0'},{odd / 'seed-1'}"
    on_test = icsl("compare", folder / "runs/base", odd, "--split", "test", status=2)
    assert "not been scored on test" in on_test[1]
    found = json.loads(icsl("compare", folder / "runs/base", group, "--split", "dev", "--json")[0])
    stored = json.loads((folder / "study/results.json").read_text())["variants"][ODD_NAME]
    rest = found["intent_accuracy"].pop("not_in_train")
    assert found["intent_accuracy"].items() < stored["against_base"]["intent_accuracy"].items()
    assert rest["p"] == stored["not_in_train"]["dev"]["against_base"]["intent_accuracy"]["p"]
    out, err = icsl("compare", folder / "runs/base/seed-0", odd / "seed-0")
    assert "so this compares dev" in err
    assert "B - A" in out
    assert "two models, not two recipes" in err


def test_compare_refuses_other_test_data(icsl, config, trained, data, tmp_path):
    other = shutil.copytree(data, tmp_path / "data")
    tiny.write_records(other / "test.jsonl", tiny.utterances(37, seed=9))
    icsl_jax.train(config | {"data.path": str(other), "train.max_steps": 1}, tmp_path / "run")
    assert "different data" in icsl("compare", trained, tmp_path / "run", status=2)[1]
    icsl("compare", trained, tmp_path / "run", "--split", "dev")


def test_an_edited_study_does_not_reuse_stale_runs(icsl, finished, tmp_path):
    edited = write_study(tmp_path, (finished[0] / "study.toml").read_text().replace("1e-6", "1e-5"))
    assert (
        "1e-06 there, 1e-05 now"
        in icsl("study", edited, "--workdir", finished[0] / "runs", status=2)[1]
    )


@pytest.mark.parametrize("name", [*(f"study/{name}" for name in OUTPUTS), "runs/report.html"])
@pytest.mark.parametrize("is_edit", [False, True])
def test_a_users_file_or_edit_among_the_outputs_is_refused_before_any_cell_runs(
    icsl, finished, tmp_path, name, is_edit
):
    path = write_study(tmp_path, 'config = "demo"\nseeds = [0]')
    ours = shutil.copytree(finished[0] / "study", tmp_path / "study")
    assert sorted(each.name for each in ours.iterdir()) == sorted([*OUTPUTS, MANIFEST])
    (tmp_path / "runs").mkdir()
    for each in ("report.html", MANIFEST):
        shutil.copy(finished[0] / "runs" / each, tmp_path / "runs")
    check_outputs(ours, tmp_path / "runs/report.html")
    if not is_edit:
        for each in list((tmp_path / name).parent.iterdir()):
            each.unlink()
    (tmp_path / name).write_text('{"mine": 1}')
    err = icsl("study", path, "--workdir", tmp_path / "runs", status=2)[1]
    assert f"{tmp_path / name} would be overwritten" in err
    assert ("with your edits" in err) == is_edit
    assert (tmp_path / name).read_text() == '{"mine": 1}'
    assert not (tmp_path / "runs/base").exists()


def test_the_projects_stored_outputs_are_known_as_ours():
    for stored in EXPERIMENTS.glob("*/*table.md"):
        check_outputs(stored.parent, None)


def test_a_study_does_not_replace_a_single_runs_report(icsl, trained, tmp_path):
    path = write_study(tmp_path, 'config = "demo"\nseeds = [0]')
    assert "single run" in icsl("study", path, "--workdir", trained, "--dry-run", status=2)[1]


@pytest.mark.parametrize("name", ["model/int8", "gold/mine.jsonl", "checkpoints/7-copy"])
def test_a_rerun_that_would_delete_a_users_file_deletes_nothing(icsl, finished, tmp_path, name):
    shutil.copytree(finished[0] / "runs/base", tmp_path / "base")
    (tmp_path / "base/seed-1" / name).parent.mkdir(exist_ok=True)
    (tmp_path / "base/seed-1" / name).touch()
    before = set(tmp_path.rglob("*"))
    arguments = [finished[0] / "study.toml", "--workdir", tmp_path, "--rerun", "base"]
    assert f"seed-1/{name} would be deleted" in icsl("study", *arguments, status=2)[1]
    assert set(tmp_path.rglob("*")) == before


def test_stopping_a_study_stops_its_cell(config, tmp_path):
    settings = "\n".join(
        f"{k} = {json.dumps(v)}" for k, v in (config | {"train.epochs": 100_000}).items()
    )
    path = write_study(tmp_path, f'config = "demo"\nseeds = [0]\n[settings]\n{settings}')
    # As a script's background job is started.
    deaf = partial(signal.signal, signal.SIGINT, signal.SIG_IGN)
    process = commands.start(["study", path, "--workdir", tmp_path], preexec_fn=deaf)
    cell = tmp_path / "base/seed-0"
    commands.wait_until(lambda: commands.logged_lines(cell), process)
    process.terminate()
    commands.finish(process, status=130)
    with FileLock(cell / ".lock", timeout=60):
        assert not (cell / "metrics.json").exists()


def test_an_interval_stays_within_what_a_score_can_be():
    seeds = [(0.99, 0.01), (0.97, 0.03)]
    runs = [
        {
            "dev": dict.fromkeys(TITLES) | {"intent_accuracy": intent, "slot_f1": slots},
            "train": {"seconds": 1},
            "commit": "a",
            "hashes": {},
        }
        for intent, slots in seeds
    ]
    variant = {"runs": runs, "config": {"model": {"task": "joint"}}, "against_base": {}}
    intent, slots = summarise(
        upgrade_study_results({"split": "dev", "variants": {"base": variant}})
    )
    margin = 0.12706  # Student's t with one degree of freedom, times a standard error of 0.01.
    assert (intent.low, intent.high) == pytest.approx((0.98 - margin, 1), abs=1e-5)
    assert (slots.low, slots.high) == pytest.approx((0, 0.02 + margin), abs=1e-5)


def test_a_grid_gives_every_combination(tmp_path):
    path = write_study(
        tmp_path,
        'config = "demo"\nseeds = [7]\n[grid]\ntrain.epochs = [1, 2]\n"model.dropout" = [0, 0.5]',
    )
    cells = read_study(path, None).cells
    assert [(c.settings.train.epochs, c.settings.model.dropout) for c in cells[1:]] == [
        (1, 0),
        (1, 0.5),
        (2, 0),
        (2, 0.5),
    ]
    assert cells[2].name == "epochs=1 dropout=0.5, seed 7"


@pytest.mark.parametrize(
    ("body", "message"),
    [
        ("seed = [0]", "Did you mean seeds"),
        ("seeds = 3", "must be a list"),
        ("seeds = [0, 0]", "twice"),
        ("seeds = [0", "not valid TOML"),
        ("seeds = [0]\n[variants.a]\ntrain.epoch = 1", "Did you mean train.epochs"),
        ("seeds = [0]\n[variants.a]\n[variants.A]", "no folder of its own"),
        ("seeds = [0]\n[grid]\ntrain.epochs = 1", "a list of values"),
        ("seeds = [0]\n[grid]\n" + "".join(f"k{n} = [1, 2]\n" for n in range(60)), "limit"),
    ],
    ids=lambda value: value[-20:],
)
def test_a_bad_study_is_refused_with_its_file(tmp_path, body, message):
    with pytest.raises(UserError, match=rf"study\.toml.*{message}"):
        read_study(write_study(tmp_path, f'config = "demo"\n{body}'), None)


def shared(settings):
    """As results hold them, with no local data's path."""
    return asdict(settings) | {"data": asdict(without_paths(asdict(settings)).data)}


@pytest.mark.parametrize("path", sorted(EXPERIMENTS.glob("*.toml")), ids=lambda path: path.stem)
def test_the_projects_studies_agree_with_their_results(path):
    study, stored = read_study(path, None), path.with_suffix("") / "results.json"
    if path.stem in ("demo", "published"):
        assert study.cells and not stored.exists()
        return
    results = read_results(stored)
    ran = [
        (recipe(v["config"] | {"seed": run["seed"]}), run["hashes"].get("method"))
        for v in results["variants"].values()
        for run in v["runs"]
    ]
    assert ran == [
        (recipe(shared(c.row.settings) | {"seed": c.seed}), c.method and c.method.sha256)
        for c in study.shown().cells
    ]
    (table,) = stored.parent.glob("*table.md")
    if table.name == "paper_table.md":
        assert table.read_text("utf-8") == tables.paper_markdown(tables.paper_table(results))
    else:
        assert table.read_text("utf-8") == tables.markdown(results)
