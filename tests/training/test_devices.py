"""Real processes, with CPU devices standing in for GPUs."""

import json
import os
import re
import signal

import pytest

import icsl_jax
from tests import commands, tiny
from tests.alike import assert_alike


def devices_of(run):
    return json.loads((run / "metrics.json").read_text())["train"]["devices"]


def test_three_devices_match_one_with_a_single_reduction(shallow_config, shallow_run, tmp_path):
    # In place of the tests' own flags, so this step is compiled as a user's is.
    dump = {
        "XLA_FLAGS": f"--xla_dump_to={tmp_path / 'dump'}",
        "JAX_ENABLE_COMPILATION_CACHE": "false",
    }
    commands.finish(
        commands.start(commands.train_arguments(shallow_config, tmp_path / "run"), 3, dump)
    )
    commands.assert_same_training(tmp_path / "run", shallow_run)
    assert devices_of(tmp_path / "run") == 3
    programs = [path.read_text() for path in tmp_path.glob("dump/*cpu_after_optimizations.txt")]
    assert sum(len(re.findall(r" all-reduce(?:-start)?\(", program)) for program in programs) == 1


def test_a_run_saved_on_four_devices_resumes_on_two(shallow_config, shallow_run, tmp_path):
    arguments = commands.train_arguments(shallow_config | {"train.checkpoint_every": 5}, tmp_path)
    process = commands.start(arguments, devices=4)
    commands.wait_until(lambda: commands.logged_lines(tmp_path) > 6, process)
    process.kill()
    commands.finish(process, -signal.SIGKILL)
    _, err = commands.finish(commands.start(arguments, devices=2))
    assert "Resuming after step" in err
    commands.assert_same_training(tmp_path, shallow_run)


@pytest.mark.slow
def test_two_hosts_match_one_and_outlive_a_kill(shallow_config, shallow_run, tmp_path, start_hosts):
    config = shallow_config | {"train.checkpoint_every": 5}
    arguments = [commands.train_arguments(config, tmp_path / name) for name in ("lead", "other")]
    for victim, lines in ((1, 6), (0, 13)):
        hosts = start_hosts(*arguments, devices=2)
        commands.wait_until(
            lambda lines=lines: commands.logged_lines(tmp_path / "lead") > lines, hosts[0]
        )
        hosts[victim].kill()
        hosts[1 - victim].communicate(timeout=120)
        assert hosts[1 - victim].returncode != 0

    # The lead tells the other host, which has no folder, what the stored settings are.
    arguments = [["train", "--workdir", tmp_path / name] for name in ("lead", "other")]
    (lead_out, lead_err), (other_out, _) = map(commands.finish, start_hosts(*arguments, devices=2))
    assert "Resuming after step" in lead_err
    assert "slot F1" in lead_out
    assert "slot F1" not in other_out
    assert not (tmp_path / "other").exists()
    assert devices_of(tmp_path / "lead") == 4
    commands.assert_same_training(tmp_path / "lead", shallow_run)


@pytest.mark.slow
def test_two_hosts_run_a_method_and_stop_early_together(shallow_config, tmp_path, start_hosts):
    # Nothing is learnt at this rate, so the second epoch only equals the first.
    config = shallow_config | {"train.epochs": 9, "train.patience": 1, "train.learning_rate": 0}
    config["method.path"] = commands.ROOT / "experiments/methods/rdrop.py"
    for host in start_hosts(*[commands.train_arguments(config, tmp_path / "two")] * 2):
        commands.finish(host)
    assert icsl_jax.train(config, tmp_path / "one")["train"]["steps"] == 24
    commands.assert_same_training(tmp_path / "two", tmp_path / "one")


@pytest.mark.slow
def test_two_hosts_start_the_cosine_head_and_fit_the_scope_as_one_does(
    shallow_config, tmp_path, start_hosts
):
    config = shallow_config | {"model.intent_head": "cosine", "train.intent_names": True}
    config["model.slot_head"] = "bigram"
    for host in start_hosts(*[commands.train_arguments(config, tmp_path / "two")] * 2):
        commands.finish(host)
    icsl_jax.train(config, tmp_path / "one")
    commands.assert_same_training(tmp_path / "two", tmp_path / "one")
    texts = [line.text for line in tiny.utterances(20, 7)]
    one, two = (
        [each.in_scope_confidence for each in icsl_jax.load(tmp_path / name).predict(texts)]
        for name in ("one", "two")
    )
    assert two == pytest.approx(one, abs=0.01)


@pytest.mark.slow
def test_two_hosts_run_several_methods_as_one_device_does(shallow_config, tmp_path, start_hosts):
    names = "balanced_batches", "data_map", "mean_teacher", "last_turn"
    paths = ",".join(str(commands.ROOT / f"experiments/methods/{name}.py") for name in names)
    (data := tmp_path / "data").mkdir()
    for seed, (split, count) in enumerate({"train": 90, "dev": 20, "test": 20}.items()):
        lines = tiny.utterances(count, seed)
        # Some have no last turn, so that the hosts' shares differ in kind.
        turns = ({"last_turn": u.text} if n > count // 2 else {} for n, u in enumerate(lines[::-1]))
        records = (json.dumps(u.to_dict() | turn) for u, turn in zip(lines, turns, strict=True))
        (data / f"{split}.jsonl").write_text("\n".join(records))
    config = shallow_config | {"method.path": paths, "data.path": str(data)}
    runs = tmp_path / "two", tmp_path / "one"
    for host in start_hosts(*[commands.train_arguments(config, runs[0])] * 2):
        commands.finish(host)
    icsl_jax.train(config, runs[1])
    assert devices_of(runs[0]) == 2
    commands.assert_same_training(*runs)
    for name, count in (("epochs/data_map.jsonl", 180), ("predictions/test.jsonl", 20)):
        two, one = (commands.read_json_lines(run / name) for run in runs)
        assert len(one) == count
        assert_alike(two, one, abs=2e-3)


STOPPING_HOST = """
import json, sys, jax, icsl_jax
config, workdir, address, index = sys.argv[1:]
jax.distributed.initialize(address, 2, int(index), coordinator_bind_address=address)
icsl_jax.train(json.loads(config), workdir, on_log=lambda line: line.get("step") == 3)
"""


@pytest.mark.slow
def test_on_log_stops_two_hosts_at_the_epochs_end(shallow_config, tmp_path):
    arguments = ["-c", STOPPING_HOST, json.dumps(shallow_config), tmp_path, commands.free_address()]
    # As docs/devices.md asks. The command sets it too, so the two share their compiled programs.
    env = {"XLA_FLAGS": f"--xla_gpu_shard_autotuning=false {os.environ['XLA_FLAGS']}"}
    hosts = [commands.start_python([*arguments, index], env=env) for index in "01"]
    try:
        for host in hosts:
            commands.finish(host)
    finally:
        hosts[1].kill()
    assert json.loads((tmp_path / "metrics.json").read_text())["train"]["steps"] == 12


def test_hosts_with_different_configs_are_refused(config, tmp_path, start_hosts):
    hosts = start_hosts(
        *(commands.train_arguments(config | {"seed": seed}, tmp_path) for seed in (0, 1))
    )
    messages = [host.communicate(timeout=300)[1] for host in hosts]
    assert any("hosts differ" in message for message in messages)
    assert all(host.returncode for host in hosts)
