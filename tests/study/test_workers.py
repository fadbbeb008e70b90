import resource
from collections import Counter
from functools import partial
from types import SimpleNamespace

import pytest
from filelock import FileLock

from icsl_jax.study import launch
from icsl_jax.study.design import read_study
from tests import commands
from tests.commands import write_study

# It would show in any later cell of its process, be that its own or the base's.
STATEFUL_METHOD = """
import itertools
import optax

calls = itertools.count(1)
optax.linear_schedule = None

def make_schedule(config, steps):
    return optax.constant_schedule(1e-3 / next(calls))
"""

# In a worker it makes a long call that keeps the interpreter's lock, as PyDLL's calls do.
STUCK_METHOD = """
import ctypes, sys
from filelock import FileLock

if sys.argv[0].endswith("worker.py"):
    with FileLock("{folder}/alive"):
        ctypes.PyDLL(None).system(b"touch {folder}/stuck")
        ctypes.PyDLL(None).sleep(120)

def make_schedule(config, steps):
    return lambda step: 0.0
"""


@pytest.mark.parametrize(("sharing", "loaded"), [(1, []), (2, []), (1, ["jax"])])
def test_each_gpu_gets_its_share_of_workers_and_each_worker_many_cells(
    tmp_path, monkeypatch, sharing, loaded
):
    """The workers' Python is a script that notes its process and its GPU for each cell."""
    script = tmp_path / "python"
    script.write_text(
        "#!/bin/sh\nwhile read cell; do\n"
        f'echo $$ $CUDA_VISIBLE_DEVICES $XLA_PYTHON_CLIENT_PREALLOCATE >> "{tmp_path}/used"\n'
        "echo finished; done\n"
    )
    script.chmod(0o755)
    monkeypatch.setattr(launch, "sys", SimpleNamespace(executable=str(script), modules=loaded))
    monkeypatch.setattr("icsl_jax.system.hardware.nvidia_gpus", lambda: ["1", "3"])
    monkeypatch.delenv("XLA_PYTHON_CLIENT_PREALLOCATE", raising=False)
    study = read_study(write_study(tmp_path, {}, list(range(9))), tmp_path / "runs")
    launch.run_cells(study, study.cells, bool, on_slurm=False, cells_per_device=sharing)
    cells = (tmp_path / "used").read_text().splitlines()
    assert len(cells) == 9
    suffix = " false" if sharing > 1 or loaded else ""
    places = Counter(line.partition(" ")[2] for line in set(cells))
    assert places == {f"1{suffix}": sharing, f"3{suffix}": sharing}


@pytest.mark.slow
def test_cells_that_share_a_process_equal_lone_runs(icsl, config, tmp_path):
    (tmp_path / "stateful.py").write_text(STATEFUL_METHOD)
    variants = (
        f'[variants.method]\nmethod.path = "{tmp_path}/stateful.py"\n'
        "[variants.other]\ntrain.weight_decay = 0.5\ntrain.epochs = 1\ntrain.learning_rate = 1e-3\n"
    )
    path = write_study(tmp_path, config, [0, 1], variants)
    path.write_text(f'split = "test"\n{path.read_text()}')
    commands.finish(commands.start(["study", path, "--workdir", tmp_path / "runs"]))

    def lone(variant, keys):
        arguments = commands.train_arguments(config | keys | {"seed": 1}, tmp_path / variant)
        return [*arguments, "--config", "demo"]

    # The method would spoil this process too.
    commands.finish(commands.start(lone("method", {"method.path": tmp_path / "stateful.py"})))
    other = {"train.weight_decay": 0.5, "train.epochs": 1, "train.learning_rate": 1e-3}
    icsl(*lone("other", other))
    for variant in ("method", "other"):
        cell = tmp_path / f"runs/{variant}/seed-1"
        assert commands.results(cell) == commands.results(tmp_path / variant)


def test_a_cell_ends_with_its_study_even_if_that_is_killed(config, tmp_path):
    path = write_study(tmp_path, config | {"train.epochs": 50_000}, [0])
    process = commands.start(["study", path, "--workdir", tmp_path])
    commands.wait_until(lambda: commands.logged_lines(tmp_path / "base/seed-0"), process)
    process.kill()
    process.communicate()
    with FileLock(tmp_path / "base/seed-0/.lock", timeout=60):
        assert not (tmp_path / "base/seed-0/metrics.json").exists()


def test_a_cell_that_python_cannot_interrupt_ends_with_its_killed_study(config, tmp_path):
    (tmp_path / "stuck.py").write_text(STUCK_METHOD.format(folder=tmp_path))
    path = write_study(tmp_path, config | {"method.path": "stuck.py"}, [0])
    process = commands.start(["study", path, "--workdir", tmp_path / "runs"])
    commands.wait_until((tmp_path / "stuck").exists, process)
    process.kill()
    process.communicate()
    FileLock(tmp_path / "alive", timeout=60).acquire()


@pytest.mark.parametrize("flags", [["0"], ["1000"], ["2", "--slurm"]])
def test_a_share_that_cannot_be_had_is_refused(icsl, flags):
    assert (
        "--cells-per-device" in icsl("study", "s.toml", "--cells-per-device", *flags, status=2)[1]
    )


def test_a_worker_imports_nothing_from_the_current_folder_and_its_signal_is_named(config, tmp_path):
    for name in ("random", "filelock", "icsl_jax"):
        (tmp_path / f"{name}.py").write_text("raise SystemExit('imported from the current folder')")
    (tmp_path / "helper.py").write_text("import os, sys\nif 'worker' in sys.argv[0]: os.abort()")
    (tmp_path / "m.py").write_text("import helper\ndef get_config(): return {}")
    path = write_study(tmp_path, config | {"method.path": "m.py"}, [0])
    no_core = partial(resource.setrlimit, resource.RLIMIT_CORE, (0, 0))
    arguments = ["-P", "-m", "icsl_jax", "study", path]
    process = commands.start_python(arguments, cwd=tmp_path, preexec_fn=no_core)
    assert "failed: its process was killed by SIGABRT." in commands.finish(process, status=2)[1]
