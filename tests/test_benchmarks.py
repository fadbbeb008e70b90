import argparse
import json
import os
import subprocess
import sys
import time
import zipfile

import pytest

from benchmarks import bench, bundled, gpu_stages, inputs, turns
from benchmarks.launches import count_host_waits, count_launches
from icsl_jax.config.keys import DataSettings
from icsl_jax.data.loading import load_splits
from icsl_jax.training.auto_settings import choose
from tests import commands, tiny
from tests.commands import ROOT


@pytest.fixture(autouse=True)
def _optimised(monkeypatch):
    """These take thousands of steps, and so are compiled as a user's run is."""
    monkeypatch.delenv("XLA_FLAGS")


@pytest.mark.slow
def test_the_benchmark_command_times_every_contender():
    command = [sys.executable, "-m", "benchmarks", "--encoder=tiny", "--data=demo", "--windows=1"]
    done = subprocess.run(command, cwd=ROOT, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    rows = [line.split(" | ") for line in done.stdout.splitlines() if line.startswith("| ")][2:]
    assert [row[0][2:9] for row in rows] == ["icsl_ja", "PyTorch", "PyTorch", "matrix-", "matrix-"]
    assert all(float(row[1].replace(",", "")) > 0 for row in rows)


# Without the export extra, and with fewer options and cells. The first stage fails outright.
SHORT_CHECK = """
import sys
sys.modules["onnx"] = sys.modules["onnxruntime"] = None
import benchmarks.__main__
from benchmarks import gpu_check, gpu_stages as stages
stages.OPTIONS = ["--no_such_option", " ".join(stages.OPTIONS)]
stages._ABLATION = 'config = "atis"\\nseeds = [0]\\n[settings]\\n'
gpu_check.STAGES["broken"] = (lambda *_: 1 / 0, 1)
gpu_check.GROUPS = {"first": ["broken"], **gpu_check.GROUPS}
gpu_check.main()
"""


@pytest.mark.slow
def test_the_gpu_check_rehearses_every_stage_and_outlives_what_fails(tmp_path):
    (out := tmp_path / "found.json").write_text('{"earlier": {"figures": {}}}')
    no_compiler = {"CXX": "/nothing", "TORCHINDUCTOR_CACHE_DIR": str(tmp_path)}
    env = os.environ | no_compiler | {"CUDA_VISIBLE_DEVICES": "", "ICSL_DATA_DIR": ""}
    env["PYTEST_ADDOPTS"] = "-k float32_training"
    command = [sys.executable, "-c", SHORT_CHECK, "--out", out]
    done = subprocess.run(command, cwd=ROOT, env=env, capture_output=True, text=True)
    assert done.stderr.endswith("These stages had errors: broken, step, options.\n"), done.stderr
    stored = json.loads(out.read_text())
    assert list(stored) == ["earlier", "broken", "command", "tests", "step", "options", "study"]
    assert not stored["step"]["on_gpu"]
    found = {stage: list(stored[stage]["figures"].values()) for stage in stored}
    for run in found["command"]:
        assert sum(run["by_phase"].values()) == pytest.approx(run["seconds"], abs=0.1)
    assert [test["outcome"] for test in found["tests"]] == ["passed"]
    ours, eager, *_ = found["step"]
    ratio = ours["pieces_per_second"] / eager["pieces_per_second"]
    assert ours["times_eager"] == pytest.approx(ratio, abs=0.01)
    assert ["error" in each for each in found["step"]] == [False, False, True, False, True]
    assert [list(each) for each in found["options"]] == [
        ["error"],
        ["compile_seconds", "ms_a_step"],
    ]
    assert [each["cells"] for each in found["study"][1:]] == [1, 1]


STUCK_CHECK = """
import time
from benchmarks import gpu_check

def stuck(bench, deadline):
    yield "early", {"figure": 1}
    yield "on disk", {"text": bench.options.out.read_text()}
    time.sleep(600)

gpu_check.STAGES["stuck"] = (stuck, 600)
gpu_check.GROUPS["group"] = ["stuck"]
gpu_check.GROUP_SECONDS, gpu_check.GRACE_SECONDS = 0, 1
gpu_check.Bench = lambda options, _: type(options)(
    options=options, on_gpu=False, device="cpu", precision="float32"
)
gpu_check.main()
"""


def test_a_stage_is_stored_as_it_goes_and_cut_off_when_its_group_must_end(tmp_path):
    out = tmp_path / "new/folder/found.json"
    arguments = ["-c", STUCK_CHECK, "group", "--out", out]
    process = commands.start_python(arguments, env={"CUDA_VISIBLE_DEVICES": ""})
    assert commands.finish(process, status=1)[1].endswith("had errors: stuck.\n")
    stage = json.loads(out.read_text())["stuck"]
    assert stage["seconds"] < 60
    assert "ran out of time" in stage["figures"]["the stage"]["error"]
    midway = json.loads(stage["figures"]["on disk"]["text"])["stuck"]
    assert (midway["figures"], midway["ended"]) == ({"early": {"figure": 1}}, False)


def test_a_run_that_is_cut_off_reports_its_phases(tmp_path, monkeypatch):
    def until_it_compiles(run, deadline):
        notes = tmp_path / "phases.txt"
        with turns.started(run):
            while not (notes.exists() and notes.read_text().endswith("compiling\n")):
                assert not run.take_seconds(0.02)
        raise TimeoutError("It ran out of time.")

    monkeypatch.setattr(gpu_stages, "run_alone", until_it_compiles)
    monkeypatch.chdir(ROOT)
    options = argparse.Namespace(data="demo", encoder="tiny", float32=True)
    name, found = next(gpu_stages.command(bench.Bench(options, tmp_path), time.monotonic() + 600))
    assert (name, found["stopped_in"], found["steps"]) == ("cold", "compiling", 0)
    assert found["error"] == "It ran out of time."
    assert list(found["by_phase"])[:3] == ["starting and ending Python", "loading", "preparing"]
    assert sum(found["by_phase"].values()) == pytest.approx(found["seconds"], abs=0.1)


def test_a_bundle_adds_to_what_is_installed_for_every_process(tmp_path, monkeypatch):
    (wheels := tmp_path / "bundle/wheels").mkdir(parents=True)
    any_python = "py3-none-any"
    for name, tag in (("absent", any_python), ("pytest", any_python), ("alien", "cp27-none-win32")):
        with zipfile.ZipFile(wheels / f"{name}-1.0-{tag}.whl", "w") as wheel:
            wheel.writestr(f"{name}.py", "")
    monkeypatch.setenv("PYTHONPATH", bundled.python_path(tmp_path / "own"))
    for name, value in bundled.variables(tmp_path / "bundle", tmp_path / "site").items():
        monkeypatch.setenv(name, value)
    assert [path.name for path in (tmp_path / "site").iterdir()] == ["absent.py"]
    for env in ({}, {"PYTHONPATH": "other"}):
        process = commands.start_python(["-c", "import absent, sys; print(sys.path)"], env=env)
        assert str(tmp_path / "own") in commands.finish(process)[0]


def test_a_bundle_gives_its_tokenizer_and_any_atis_that_is_missing(tmp_path, monkeypatch):
    for folder in ("bundle/data/atis", "bundle/tokenizer", "own/atis"):
        (tmp_path / folder).mkdir(parents=True)
    tiny.write_tokenizer(tmp_path / "bundle/tokenizer")
    monkeypatch.setenv("ICSL_DATA_DIR", str(tmp_path / "own"))
    assert "ICSL_DATA_DIR" not in bundled.variables(tmp_path / "bundle", tmp_path / "site")
    (tmp_path / "own/atis").rmdir()
    for name, value in bundled.variables(tmp_path / "bundle", tmp_path / "site").items():
        monkeypatch.setenv(name, value)
    assert inputs.atis_or_demo() == "atis"
    encoder = inputs.write_encoder(tmp_path / "encoder", inputs.SIZES["tiny"], [])
    assert "salem" in (encoder / "tokenizer.json").read_text("utf-8")


def test_steps_that_a_gpu_had_queued_are_not_timed(tmp_path):
    line = '{"pieces": %d, "padded": 1}\\n'
    script = f"for n in $(seq 999); do printf '{line}' $n; sleep 0.05; done > {tmp_path}/log"
    contender = turns.Contender(["sh", "-c", script], tmp_path / "log", queued=5)
    turns.race_steps([contender], warm_up=1, steps=10, turns=1)
    assert contender.pieces / contender.steps > 11  # The mean of steps 7 to 16.


def test_nothing_in_a_race_is_chosen_to_suit_the_data(encoder):
    fixed = dict(flag.removeprefix("--config.").split("=") for flag in bench._FIXED)
    splits = load_splits(DataSettings(name="demo"))
    assert choose(fixed | {"model.encoder": str(encoder)}, splits) == {}


def test_launches_are_counted_through_loops_and_not_inside_fusions():
    program = """
%fused (a: f32[2]) -> f32[2] {
  ROOT %b = f32[2]{0} negate(%a)
}
%body (a: f32[2]) -> f32[2] {
  %a = f32[2]{0} parameter(0)
  ROOT %c = f32[2]{0} fusion(%a), kind=kLoop, calls=%fused
}
%test (a: f32[2]) -> pred[] {
  ROOT %d = pred[] constant(true)
}
ENTRY %main (a: f32[2]) -> f32[2] {
  %e = (f32[2]{0}, s32[]) while(%a), condition=%test, body=%body, c={"known_trip_count":{"n":"7"}}
  %f = f32[2]{0} all-reduce-start(%e), to_apply=%fused
  ROOT %g = f32[2]{0} all-reduce-done(%f)
}
"""
    assert count_launches(program) == {"fusion": 7, "all-reduce": 1}
    assert count_host_waits(program) == 0
    assert count_host_waits(program.replace("known_trip_count", "other")) == 1
