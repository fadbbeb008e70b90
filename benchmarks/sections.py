"""The measurements of training and of predicting in bulk. Each gives a table."""

import json
import shutil
import sys
from collections.abc import Mapping
from pathlib import Path
from statistics import median

from benchmarks import breakdown
from benchmarks.bench import HERE, Bench, Table
from benchmarks.turns import Contender, race_steps, race_to_the_end, seconds_to_first_step, started
from icsl_jax.config.keys import ModelSettings, TrainSettings

NEVER = 10**9
STATED_SCORE = 0.8
PEER = "PyTorch, tuned"
BFLOAT16_PEAK_TFLOPS = {"H100 80GB HBM3": 989, "H200": 989}
"""NVIDIA's figures for dense products on the SXM cards."""


def training(bench: Bench) -> Table:
    """Training speed"""
    return _race(bench, batch_size=32, with_references=True)


def against_tuned(bench: Bench) -> Table:
    """Training speed, without the slow references"""
    return _race(bench, batch_size=32, with_references=False)


def large_batch(bench: Bench) -> Table:
    """Training speed at batch 256"""
    return _race(bench, batch_size=256, with_references=False)


def _race(bench: Bench, batch_size: int, with_references: bool) -> Table:
    data, encoder = one_long_epoch(bench, batch_size), bench.encoder()
    size = ("--batch-size", batch_size)
    contenders = {
        "icsl_jax": bench.ours(data, encoder, batch_size=batch_size, checkpoint_every=NEVER),
        PEER: bench.tuned_peer(data, *size),
    }
    if bench.on_gpu:
        contenders["PyTorch, tuned, torch.compile"] = bench.tuned_peer(data, *size, "--compile")
    if with_references:
        contenders["PyTorch, usual recipe"] = bench.peer(data, "--log", "LOG", "--usual", slow=True)
        for library, python in (("jax", sys.executable), ("torch", bench.options.peer_python)):
            contenders[f"matrix-product bound, in {library}"] = bench.other(
                python, HERE / "products.py", library, encoder, 448, bench.precision, "LOG"
            )
    return _speeds(bench, contenders, against=PEER)


def batching(bench: Bench) -> Table:
    """What each train.batching costs"""
    data = one_long_epoch(bench, 32)
    contenders = {
        name: bench.ours(data, bench.encoder(), batching=name, checkpoint_every=NEVER)
        for name in ("pack", "bucket", "pad")
    }
    contenders["pad"].slow = True
    return _speeds(bench, contenders, against="pack")


def turns_of(bench: Bench) -> tuple[int, int, int]:
    """Warm-up steps, steps in a turn, and turns. Both totals are whole sorting windows."""
    # Quick steps come up to 64 to a call, and so to the log.
    warm_up, steps = (
        (320, 320) if bench.on_gpu else (64, 64) if bench.options.encoder == "tiny" else (20, 5)
    )
    return warm_up, steps, 4 * bench.options.windows


def one_long_epoch(bench: Bench, batch_size: int) -> Path:
    """Enough copies of train that no epoch ends, and so no dev set is scored, during the turns."""
    warm_up, steps, turns = turns_of(bench)
    size, steps = len(bench.splits.train), 2 * steps if bench.on_gpu else steps  # Some are untimed.
    return bench.data(size * (1 + (warm_up + steps * (turns + 2)) * batch_size * 3 // 2 // size))


def _speeds(bench: Bench, contenders: Mapping[str, Contender], against: str) -> Table:
    race_steps(list(contenders.values()), *turns_of(bench))
    size = json.loads((bench.encoder() / "config.json").read_text())
    hidden, wide = size["hidden_size"], size["intermediate_size"]
    operations = 6 * size["num_hidden_layers"] * (4 * hidden + 2 * wide) * hidden
    peak = next(
        (tflops for name, tflops in BFLOAT16_PEAK_TFLOPS.items() if name in bench.device), None
    )
    table = [["", "pieces/s", "ratio", "ms a step", "real pieces", "shapes", "useful TFLOP/s"]]
    for name, each in contenders.items():
        tflops = each.speed * operations / 1e12
        table.append(
            [
                name,
                f"{each.speed:,.0f}",
                f"{each.speed / contenders[against].speed:.2f}",
                f"{1000 * each.seconds / each.steps:,.1f}",
                f"{each.pieces / each.padded:.1%}",
                str(len(each.shapes)),
                f"{tflops:.3g}" + (f" ({tflops / peak:.1%} of peak)" if peak else ""),
            ]
        )
    return table


def long_line(bench: Bench) -> Table:
    """A step, when one line in 3,000 has 500 words"""
    count = 150_000
    usual = bench.data(count)
    long = shutil.copytree(usual, bench.scratch / "long-lines")
    for name, word in (("seq.in", "the"), ("seq.out", "O")):
        lines = (long / "train" / name).read_text("utf-8").splitlines()
        lines[::3000] = [" ".join([word] * 500)] * (count // 3000)
        (long / "train" / name).write_text("\n".join(lines) + "\n", "utf-8")
    table = [["encoder", "ms without", "ms with", "ratio"]]
    for size, warm_up, steps in (("tiny", 400, 100), ("minilm", 40, 10)):
        encoder = bench.encoder(size)
        runs = [bench.ours(each, encoder, checkpoint_every=NEVER) for each in (usual, long)]
        race_steps(runs, warm_up, steps, turns=30)
        plain, mixed = (1000 * each.seconds / each.steps for each in runs)
        table.append([size, f"{plain:.3g}", f"{mixed:.3g}", f"{mixed / plain:.2f}"])
    return table


def time_to_score(bench: Bench) -> Table:
    """Seconds from the command to a sentence accuracy on dev, with the real MiniLM"""
    encoder, data = bench.encoder(ModelSettings.encoder), bench.data()
    ours = bench.other(sys.executable, "-m", "icsl_jax", "train", data, "--workdir", "FOLDER")
    ours.env = {**ours.env, "JAX_COMPILATION_CACHE_DIR": str(bench.scratch / "cold")}
    flags = ["--log", "LOG", "--usual", "--score-dev", "--rate", TrainSettings.learning_rate]
    peer = bench.other(bench.options.peer_python, HERE / "peer.py", encoder, data, *flags)
    runs = {"icsl train DATA": ours, "PyTorch, usual recipe": peer}
    reached: dict[str, list[str]] = {}
    with started(ours, peer):
        while waiting := [name for name in runs if name not in reached]:
            for name, run in ((name, runs[name]) for name in waiting):
                has_ended = run.take_seconds(1)
                scores = [epoch["dev"]["sentence_accuracy"] for epoch in run.epochs()]
                if has_ended or max(scores, default=0) >= STATED_SCORE or len(scores) == 10:
                    by_epoch = ", ".join(f"{100 * score:.1f}" for score in scores)
                    reached[name] = [name, f"{run.seconds:.0f}", by_epoch]
    return [["", f"seconds to {STATED_SCORE:.0%}", "after each epoch"], *map(reached.get, runs)]


def start_and_memory(bench: Bench) -> Table:
    """From command to first step, and peak host memory"""
    data, encoder = bench.data(), bench.encoder()
    whole_run = bench.ours(data, encoder, max_steps=20, checkpoint_every=10)
    race_to_the_end([whole_run])
    peer = bench.tuned_peer(data)
    race_steps([peer], 20, 0, 0)

    compiled = set(bench.cache.glob("*-cache"))
    pairs = [
        (
            seconds_to_first_step(bench.ours(data, encoder, seed=seed, learning_rate=seed * 1e-5)),
            seconds_to_first_step(bench.tuned_peer(data)),
        )
        for seed in (1, 2, 3)
    ]
    ours, theirs = map(median, zip(*pairs, strict=True))
    return [
        ["", "icsl_jax", PEER, "ratio"],
        [
            "seconds to the first step, caches warm",
            f"{ours:.1f}",
            f"{theirs:.1f}",
            f"{ours / theirs:.2f}",
        ],
        [
            "compilations for 3 new seeds and rates",
            str(len(set(bench.cache.glob("*-cache")) - compiled)),
            "",
            "",
        ],
        [
            "peak GB over 20 steps; ours with scoring and saving",
            f"{whole_run.peak_bytes / 1e9:.2f}",
            f"{peer.peak_bytes / 1e9:.2f}",
            f"{whole_run.peak_bytes / peer.peak_bytes:.2f}",
        ],
    ]


def host_work(bench: Bench) -> Table:
    """Where a whole run's time goes, with MiniLM's shape and the default settings"""
    run = bench.ours(bench.data(), bench.encoder("minilm"))
    race_to_the_end([run], seconds=NEVER)
    phases = json.loads(run.log.with_name("metrics.json").read_text())["train"]["seconds_by_phase"]
    phases["starting and ending Python"] = run.seconds - sum(phases.values())
    phases["host work: preparing, feeding, saving"] = (
        phases["preparing"] + phases["feeding"] + phases["saving"]
    )
    return [
        ["phase", "seconds", "share"],
        *(
            [name, f"{seconds:.1f}", f"{seconds / run.seconds:.1%}"]
            for name, seconds in phases.items()
        ),
    ]


def step_profile(bench: Bench) -> Table:
    """Where a step's time goes"""
    run = bench.ours(bench.data(), bench.encoder(), profile=True)
    dump = run.log.with_name("dump")
    run.env = {
        **run.env,
        "XLA_FLAGS": f"--xla_dump_to={dump} --xla_dump_hlo_module_re=train_step",
        "JAX_ENABLE_COMPILATION_CACHE": "false",
    }
    race_steps([run], 9, 0, 0)
    shares = breakdown.shares(run.log.with_name("profile"), dump)
    return [
        ["work", "share of operations' time"],
        *([name, f"{share:.1%}"] for name, share in shares.items()),
    ]


def predicting(bench: Bench) -> Table:
    """predict --input, as whole processes"""
    data, texts = bench.data(), bench.data(bench.options.lines) / "train/seq.in"
    table = [
        [
            "precision",
            "lines",
            "icsl_jax s",
            "PyTorch s",
            "speed ratio",
            "icsl_jax GB",
            "PyTorch GB",
        ]
    ]
    for precision in dict.fromkeys(("float32", bench.precision)):
        predict = [
            sys.executable,
            "-m",
            "icsl_jax",
            "predict",
            bench.barely_trained,
            "--json",
            "--precision",
            precision,
        ]
        ours = bench.other(*predict, "--input", texts)
        peer = bench.peer(
            data,
            "--input",
            texts,
            "--batch-size",
            512 if bench.on_gpu else 64,
            *["--bfloat16"] * (precision == "bfloat16"),
        )
        race_to_the_end([ours, peer])
        seconds = [
            f"{ours.seconds:.1f}",
            f"{peer.seconds:.1f}",
            f"{peer.seconds / ours.seconds:.2f}",
        ]
        table.append(
            [
                precision,
                f"{bench.options.lines:,}",
                *seconds,
                f"{ours.peak_bytes / 1e9:.2f}",
                f"{peer.peak_bytes / 1e9:.2f}",
            ]
        )
    return table


def scale(bench: Bench) -> Table:
    """More data, with MiniLM's shape"""
    counts = (13_000, 130_000, 1_300_000)
    runs = [
        bench.ours(bench.data(count), bench.encoder("minilm"), checkpoint_every=NEVER)
        for count in counts
    ]
    with started(*runs):
        starts = [run.take_steps(1, timed=False) for run in runs]
        for turn in range(11):
            for run in runs:
                run.take_steps(10, timed=turn > 0)
    return [
        ["utterances", "seconds to the first step", "peak GB", "ms a step"],
        *(
            [
                f"{count:,}",
                f"{start:.1f}",
                f"{run.peak_bytes / 1e9:.2f}",
                f"{1000 * run.seconds / run.steps:.0f}",
            ]
            for count, start, run in zip(counts, starts, runs, strict=True)
        ),
    ]
