"""`icsl convert`."""

import argparse
import logging
from pathlib import Path

from icsl_jax.data.conversion import convert
from icsl_jax.data.sources import read_source
from icsl_jax.data.splits import by_split, one_split, show_files
from icsl_jax.errors import UserError
from icsl_jax.system.scratch import contents

logger = logging.getLogger(__name__)


def run(options: argparse.Namespace) -> None:
    data, out = Path(options.data), Path(options.out)
    document = read_source(options.data, options.encoding, options.format, options.columns)
    sources = {Path(file).resolve() for file in {each.file for each in document.utterances}}
    if any(source.is_relative_to(out.resolve()) for source in sources):
        raise UserError(f"{out} is being read, and would be replaced. Give another place.")
    if options.split:
        document.utterances = one_split(document.utterances, options.split, options.data)
    else:
        show_files(by_split(document.utterances), data)
    was_there = out.is_file() or bool(contents(out))
    for loss, places in convert(document, out).items():
        logger.warning("%s cannot hold %s: %d, such as %s.", out, loss, len(places), places[0])
    if was_there:
        logger.warning("%s was already there, and has been replaced.", out)
    if data.is_dir() and out.resolve().is_relative_to(data.resolve()):
        logger.warning(
            "%s lies in the folder that was read, so %s now holds these utterances twice. Move "
            "it, or remove the files that it came from.",
            out,
            data,
        )
    print(f"Wrote {len(document.utterances)} utterances to {out}.")
