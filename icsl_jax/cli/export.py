"""`icsl export`."""

import argparse
from pathlib import Path

from icsl_jax.cli.output import print_table
from icsl_jax.data import benchmarks
from icsl_jax.data.record import Utterance
from icsl_jax.data.sources import read
from icsl_jax.data.splits import one_split
from icsl_jax.errors import require_extra
from icsl_jax.metrics.evaluation import in_own_fold
from icsl_jax.metrics.scores import HEADLINE, TITLES, percent
from icsl_jax.storage import model_folder
from icsl_jax.storage.run_folder import RunFolder, find_model
from icsl_jax.storage.trained_lines import TrainedLines


def run_export(options: argparse.Namespace) -> None:
    require_extra("export", "onnx", "onnxruntime")
    source, out = find_model(options.model), Path(options.out)
    name, utterances = _checking_data(options, source)
    from icsl_jax.export.folder import export

    found = export(source, out, options.int8, utterances)
    sizes = [
        sum(file.stat().st_size for file in model_folder.files(each)) for each in (source, out)
    ]
    scores = [
        [TITLES[key], *(percent(each[key]) for each in found.scores)]
        for key in HEADLINE
        if found.scores[0][key] is not None
    ]
    print_table(
        [
            ["", "model", "export"],
            ["size, MB", *(f"{size / 1e6:,.1f}" for size in sizes)],
            ["latency of one utterance, ms", *(f"{each:.1f}" for each in found.milliseconds)],
            *scores,
        ]
    )
    if scores and (seen := TrainedLines.of_model(source).among(utterances).sum()):
        print(f"These scores include {seen:,} lines that the model has trained on.")
    print(
        f"Agreement on {name}: the same intent and slots for {found.same:,} of "
        f"{found.utterances:,} utterances ({percent(found.same / found.utterances)}%). "
        f"Probabilities differ by at most {found.largest_gap:.1g}.\n"
        f"Wrote {out}, at {sizes[1] / sizes[0]:.0%} of the size."
    )


def _checking_data(options: argparse.Namespace, source: Path) -> tuple[str, list[Utterance]]:
    if options.data:
        utterances = read(
            options.data, options.encoding, format=options.format, columns=options.columns
        )
        utterances = in_own_fold(source, options.data, utterances)
        return options.data, one_split(utterances, "test", options.data)
    for split in ("test", "dev"):
        if (path := RunFolder(source.resolve().parent).records(split)[0]).is_file():
            return f"the run's {split} set", read(path)
    texts = [Utterance(utterance.text) for utterance in read(benchmarks.DEMO / "test.jsonl")]
    return "the demo's texts (give --data for your own)", texts
