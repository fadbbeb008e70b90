import contextlib
import json
import os
import pty
import socket

import pytest

from tests import commands, tiny
from tests.alike import as_evaluated


def test_train_prints_scores_and_progress_apart_and_reprints_a_finished_run(icsl, config, tmp_path):
    arguments = [
        "train",
        "--config",
        "demo",
        "--workdir",
        tmp_path,
        *commands.flags(config),
        "--config.seed",
        "3",
    ]
    out, err = icsl(*arguments)
    assert "intent accuracy (first)" in out
    assert "train: 90 from train.jsonl\ndev: 20 from dev.jsonl\ntest: 37 from test.jsonl\n" in err
    assert "step 24/24  loss" in err
    assert "tokens/s" in err
    assert "\x1b" not in out + err
    assert json.loads((tmp_path / "config.json").read_text())["seed"] == 3
    assert icsl(*arguments) == (out, f"The run in {tmp_path} has already finished.\n")


def test_main_draws_a_bar_on_a_terminal(config, encoder, tmp_path):
    ours, theirs = pty.openpty()
    # This encoder's tokenizer is built by `transformers`, which must do without PyTorch.
    flags = commands.flags(config | {"model.encoder": encoder})
    process = commands.start_python(
        ["-m", "icsl_jax.main", "--config", "configs/demo.py", "--workdir", tmp_path, *flags],
        env={"TERM": "xterm", "PYTHONUTF8": "1"},
        cwd=commands.ROOT,
        stderr=theirs,
    )
    os.close(theirs)
    shown = b""
    with os.fdopen(ours, "rb", buffering=0) as terminal, contextlib.suppress(OSError):
        while chunk := terminal.read(4096):
            shown += chunk
    assert "slot F1" in commands.finish(process)[0]
    assert all(part in shown.decode() for part in ("━", "tokens/s", "left", "epoch 2: loss"))


def test_predict_marks_spans_and_keeps_text_as_text(icsl, trained):
    out, _ = icsl("predict", trained, "fly to San Jose", "", "hello\x1b[2J\n")
    first, blank, odd = out.splitlines()
    assert first.startswith("flight ")
    assert first.endswith("  fly to [San Jose](to)")
    assert blank.strip() == "-"
    assert "\x1b" not in odd


def test_predictions_are_training_data_and_can_be_scored(icsl, trained, data, tmp_path):
    lines = tmp_path / "lines.txt"
    lines.write_text(
        "".join(u.text + "\r\n" for u in tiny.utterances(37, seed=2)), encoding="utf-8-sig"
    )
    out, _ = icsl("predict", trained, "--json", "--input", lines)
    assert out == (trained / "predictions/test.jsonl").read_text("utf-8")
    assert icsl("predict", trained, "--json", "--input", data / "test.jsonl")[0] == out

    scored = json.loads(
        icsl("score", data / "test.jsonl", trained / "predictions/test.jsonl", "--json")[0]
    )
    evaluated = json.loads(icsl("evaluate", trained / "model", data / "test.jsonl", "--json")[0])
    assert scored.items() < evaluated.items()
    assert evaluated == as_evaluated(json.loads((trained / "metrics.json").read_text()))
    assert 0 < evaluated["not_in_train"]["n"] < evaluated["n"]


def test_standard_input_is_answered_line_by_line(trained):
    process = commands.start(["predict", trained, "--json"])
    for text, intent in (("fly to Oslo", "flight"), ("", None), ("Köln's weather", "weather")):
        print(text, file=process.stdin, flush=True)
        assert json.loads(process.stdout.readline())["intent"] == intent
    assert commands.finish(process) == ("", "")


@pytest.mark.parametrize("verb", ["--help", "score", "check", "convert"])
def test_what_needs_no_model_does_not_import_jax(verb, data, tmp_path):
    second = {"score": [data / "dev.jsonl"], "convert": [tmp_path / "out.conll"]}
    arguments = [verb, data / "dev.jsonl", *second.get(verb, [])]
    _, imports = commands.finish(commands.start(arguments, env={"PYTHONPROFILEIMPORTTIME": "1"}))
    names = {line.rpartition("|")[2].strip() for line in imports.splitlines()}
    assert "icsl_jax.cli.app" in names
    assert not names & {"jax", "transformers", "torch"}


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--config", "demo", "--config.train.epoch=3"], "Did you mean train.epochs?"),
        (["--config", "configs/nothing.py"], "or one of: atis, "),
        (["--config", "demo", "--config.data.name=atiss"], "Did you mean atis?"),
        (["nothing.jsonl"], "nothing.jsonl does not exist"),
        (["short"], "seq.in has 2, seq.out has 2, label has 1"),
        (["--config", "demo", "--config.model.encoder=./nothing"], "does not exist"),
        (["--config", "demo", "--process-id", "0"], "--num-processes"),
        ([], "Say what to train"),
    ],
)
def test_a_mistake_exits_2_before_any_folder_is_made(
    icsl, tmp_path, monkeypatch, arguments, message
):
    monkeypatch.chdir(tmp_path)
    tiny.write_three_files(tmp_path / "short", ["a", "b"], ["O", "O"], ["x"])
    out, err = icsl("train", *arguments, status=2)
    assert message in err
    assert (out, err.count("\n")) == ("", 1)
    assert not (tmp_path / "runs").exists()


def test_an_unreachable_hub_exits_2_with_the_fix(tmp_path):
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        env = {
            "HF_ENDPOINT": f"http://127.0.0.1:{closed.getsockname()[1]}",
            "HF_HUB_CACHE": str(tmp_path),
            "HF_HUB_OFFLINE": "0",
        }
        _, err = commands.finish(
            commands.start(["train", "--config", "demo"], env=env, cwd=tmp_path), 2
        )
    assert "hf download" in err
    assert "Traceback" not in err
    assert not (tmp_path / "runs").exists()


def test_a_terminal_without_unicode_gets_escapes(trained):
    out, _ = commands.finish(
        commands.start(["predict", trained, "订去北京的票"], env={"PYTHONIOENCODING": "ascii"})
    )
    assert r"[\u5317\u4eac](to)" in out
