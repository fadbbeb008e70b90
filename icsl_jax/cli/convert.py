"""`icsl convert`."""

import argparse
import logging
from pathlib import Path

from icsl_jax.data.conversion import convert
from icsl_jax.data.formats import read_document
from icsl_jax.data.splits import one_split
from icsl_jax.errors import UserError

logger = logging.getLogger(__name__)


def run(options: argparse.Namespace) -> None:
    document, out = (
        read_document(Path(options.data), options.encoding, options.format),
        Path(options.out),
    )
    sources = {Path(file).resolve() for file in {each.file for each in document.utterances}}
    if any(source.is_relative_to(out.resolve()) for source in sources):
        raise UserError(f"{out} is being read, and would be replaced. Give another place.")
    if options.split:
        document.utterances = one_split(document.utterances, options.split, options.data)
    for loss, places in convert(document, out).items():
        logger.warning("%s cannot hold %s: %d, such as %s.", out, loss, len(places), places[0])
    print(f"Wrote {len(document.utterances)} utterances to {out}.")
