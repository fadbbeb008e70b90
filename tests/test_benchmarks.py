import json
import os
import subprocess
import sys

import pytest

from benchmarks import bench
from benchmarks.launches import count_launches
from icsl_jax.config.settings import DataSettings
from icsl_jax.data.loading import load_splits
from icsl_jax.training.auto_settings import choose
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


@pytest.mark.slow
def test_the_gpu_check_rehearses_on_a_cpu_and_outlives_a_contender_that_fails(tmp_path):
    command = [sys.executable, "-m", "benchmarks.gpu_check", "--out", tmp_path / "found.json"]
    no_compiler = {"CXX": "/nothing", "TORCHINDUCTOR_CACHE_DIR": str(tmp_path)}
    env = os.environ | no_compiler | {"CUDA_VISIBLE_DEVICES": ""}
    done = subprocess.run(command, cwd=ROOT, env=env, capture_output=True, text=True)
    assert done.returncode == 1, done.stderr
    found = json.loads((tmp_path / "found.json").read_text())
    assert not found["on_gpu"]
    assert set(found["tests"].values()) == {"skipped"}
    ours, eager, compiled = found["training"].values()
    ratio = ours["pieces_per_second"] / eager["pieces_per_second"]
    assert ours["times_eager"] == pytest.approx(ratio, abs=0.01)
    assert list(compiled) == ["error"]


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
