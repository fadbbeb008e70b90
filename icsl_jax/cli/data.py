"""`icsl check` and `icsl convert`."""

import argparse
import json
import logging
from dataclasses import asdict
from pathlib import Path

from icsl_jax.cli.output import print_table
from icsl_jax.config.keys import DataSettings
from icsl_jax.data import audit
from icsl_jax.data.conversion import check_target, convert
from icsl_jax.data.loading import read_splits
from icsl_jax.data.sources import read_source
from icsl_jax.data.splits import by_split, one_split, show_files
from icsl_jax.errors import UserError, printable

logger = logging.getLogger(__name__)
MOST_LISTED = 20


def run_check(options: argparse.Namespace) -> None:
    splits = read_splits(
        DataSettings(
            path=options.data,
            dev_path=options.dev or "",
            test_path=options.test or "",
            format=options.format or "auto",
            encoding=options.encoding,
            columns=options.columns or "",
        )
    )
    show_files(splits.parts, Path(options.data))
    counts = {name: audit.counts(part) for name, part in splits.parts.items() if part}
    findings = audit.findings(splits)
    if options.json:
        listed = {kind: [asdict(each) for each in found] for kind, found in findings.items()}
        total = sum(each["n"] for each in counts.values())
        print(json.dumps({"n": total, "splits": counts, **listed}, ensure_ascii=False))
        return
    columns = counts.values()
    print_table(
        [
            ["", *counts],
            ["utterances", *(str(each["n"]) for each in columns)],
            ["different texts", *(str(each["different_texts"]) for each in columns)],
            ["intents", *(str(len(each["intents"])) for each in columns)],
            ["slot types", *(str(len(each["slots"])) for each in columns)],
            ["slots", *(str(sum(each["slots"].values())) for each in columns)],
            ["words, median", *(f"{each['words']['median']:g}" for each in columns)],
            ["words, most", *(str(each["words"]["most"]) for each in columns)],
        ]
    )
    longest = max(columns, key=lambda each: each["words"]["most"])["longest"]
    print(f"The longest is at {longest['file']}:{longest['line']}.")
    for kind, found in findings.items():
        if found:
            print(f"\n{audit.TITLES[kind]}: {len(found)}")
            for each in found[:MOST_LISTED]:
                print(f"  {printable(str(each))}")
            if len(found) > MOST_LISTED:
                print(f"  ... and {len(found) - MOST_LISTED} more; --json lists them all")
    if not any(findings.values()):
        print("Nothing else stands out.")


def run_convert(options: argparse.Namespace) -> None:
    data, out = Path(options.data), Path(options.out)
    reading = (options.encoding, options.format, options.columns)
    document = read_source(options.data, *reading, skips_bad_lines=options.skip_bad_lines)
    sources = {Path(file).resolve() for file in {each.file for each in document.utterances}}
    if any(source.is_relative_to(out.resolve()) for source in sources):
        raise UserError(f"{out} is being read, and would be replaced. Give another place.")
    if data.is_dir() and out.resolve().is_relative_to(data.resolve()):
        raise UserError(
            f"{out} lies in the folder that is read, so {data} would hold these utterances twice. "
            "Give a place outside it."
        )
    check_target(out, options.force)
    if options.split:
        document.utterances = one_split(document.utterances, options.split, options.data)
    else:
        show_files(by_split(document.utterances), data)
    document.require_labels(document.utterances, options.data)
    for loss, places in convert(document, out).items():
        logger.warning("%s cannot hold %s: %d, such as %s.", out, loss, len(places), places[0])
    for problem in document.problems:
        logger.warning("Skipped %s", problem)
    skipped = f" Bad lines skipped: {len(document.problems)}." if document.problems else ""
    print(f"Wrote {len(document.utterances)} utterances to {out}.{skipped}")
