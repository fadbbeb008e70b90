"""The `icsl` command: its flags, and how it ends. Each verb is imported only when it is run."""

import argparse
import io
import logging
import os
import signal
import sys
from collections.abc import Sequence
from importlib import import_module
from typing import NoReturn

from icsl_jax import __version__
from icsl_jax.errors import UserError

_MODEL = "a run folder, its model/ folder, or a Hugging Face Hub id"
_DATA = "a .jsonl or word:tag file, or a folder with seq.in, seq.out and label"


def main(*verb: str) -> NoReturn:
    """Run this process's command line, as if `verb` came first in it."""
    options = parse([*verb, *sys.argv[1:]])
    if options.verb in ("train", "predict", "evaluate"):
        from icsl_jax.cli import process

        process.restart_with_huge_pages()
        process.configure_libraries()
    if options.verb == "study":
        # Ending as on Ctrl-C lets it cancel its cells.
        signal.signal(signal.SIGTERM, signal.default_int_handler)
    if isinstance(sys.stdout, io.TextIOWrapper):
        # JSON is always UTF-8, and a terminal that lacks a character gets its escape.
        is_json = getattr(options, "json", False)
        sys.stdout.reconfigure(encoding="utf-8" if is_json else None, errors="backslashreplace")
    _leave(run(options))


def run(options: argparse.Namespace) -> int:
    """Run one command, and return its exit status."""
    _show_messages()
    try:
        import_module(f"icsl_jax.cli.{options.verb}").run(options)
        sys.stdout.flush()
    except BrokenPipeError:
        # The reader, such as `head`, has all it wants. Python would flush again on its way out.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 141
    except (UserError, OSError) as error:
        print(f"error: {error}", file=sys.stderr)
        return 2
    except KeyboardInterrupt:
        print(
            "Stopped." + " The same command resumes." * (options.verb in ("train", "study")),
            file=sys.stderr,
        )
        return 130
    return 0


def parse(arguments: Sequence[str]) -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        prog="icsl", description="Joint intent classification and slot filling with BERT."
    )
    parser.add_argument("--version", action="version", version=f"icsl-jax {__version__}")
    verbs = parser.add_subparsers(dest="verb", required=True, metavar="VERB")

    def verb(name: str, job: str, epilog: str | None = None) -> argparse.ArgumentParser:
        added = verbs.add_parser(name, help=job, description=job, epilog=epilog, allow_abbrev=False)
        if name not in ("study", "compare"):
            default = None if name == "train" else "utf-8"
            added.add_argument(
                "--encoding",
                default=default,
                help="of the text files that are read (default: utf-8)",
            )
        if name not in ("train", "study"):
            added.add_argument("--json", action="store_true", help="print JSON")
        return added

    train = verb(
        "train",
        "train, choose the best epoch on dev, and score test",
        "Set any config key as in --config.train.epochs=3. The same command again resumes the run.",
    )
    train.add_argument(
        "data",
        nargs="?",
        metavar="DATA",
        help=f"{_DATA}; or a folder of these named train, dev and test",
    )
    train.add_argument(
        "--config",
        metavar="FILE_OR_NAME",
        help="a config file, or a name such as demo, atis or snips",
    )
    train.add_argument(
        "--workdir",
        metavar="DIR",
        help="the run folder (default: one under runs/, named after the config)",
    )
    hosts = train.add_argument_group(
        "several hosts", "Under srun or mpirun these are found for you."
    )
    hosts.add_argument("--coordinator", metavar="HOST:PORT", help="an address of process 0")
    hosts.add_argument("--num-processes", type=int, metavar="N")
    hosts.add_argument("--process-id", type=int, metavar="I", help="from 0 to N - 1")

    predict = verb("predict", "give the intent and slots of each text")
    predict.add_argument("model", metavar="MODEL", help=_MODEL)
    predict.add_argument(
        "texts", nargs="*", metavar="TEXT", help="with none, and no --input, standard input is read"
    )
    predict.add_argument(
        "--input", metavar="FILE", help=f"a text file with one utterance a line, {_DATA}"
    )

    evaluate = verb("evaluate", "score a model on labelled data")
    evaluate.add_argument("model", metavar="MODEL", help=_MODEL)
    evaluate.add_argument("data", metavar="DATA", help=_DATA)
    for with_model in (predict, evaluate):
        with_model.add_argument(
            "--precision",
            choices=["float32", "bfloat16", "auto"],
            default="float32",
            help="bfloat16 is faster on hardware that has it (default: float32)",
        )
        with_model.add_argument(
            "--batch-size",
            type=int,
            metavar="ROWS",
            help="packed rows for each device in one call (default: 8 on a CPU, else 128)",
        )

    score = verb("score", "score any system's output, with no model")
    score.add_argument("gold", metavar="GOLD", help=_DATA)
    score.add_argument(
        "predicted",
        metavar="PREDICTED",
        help="the same utterances in the same order, in any of these formats",
    )

    study = verb("study", "train variants of a config on several seeds, and tabulate them")
    study.add_argument("file", metavar="FILE", help="a .toml file, such as experiments/demo.toml")
    study.add_argument(
        "--workdir", metavar="DIR", help="for the runs (default: runs/ and the file's name)"
    )
    study.add_argument("--dry-run", action="store_true", help="list the cells, and run nothing")
    study.add_argument("--slurm", action="store_true", help="submit the cells as a Slurm array")

    compare = verb("compare", "test whether two runs, or two groups of seeds, differ")
    compare.add_argument(
        "a", metavar="A", help="a run folder, a folder of runs, or several joined by commas"
    )
    compare.add_argument("b", metavar="B", help="the same; differences are B - A")
    compare.add_argument("--split", choices=["test", "dev"], default="test")

    if not arguments or arguments[0] not in verbs.choices:
        return parser.parse_args(arguments or ["--help"])
    chosen = verbs.choices[arguments[0]]
    overrides = {
        argument.partition("=")[0] for argument in arguments if argument.startswith("--config.")
    }
    for flag in overrides if chosen is train else ():
        train.add_argument(
            flag, dest=flag.removeprefix("--"), nargs="?", const="true", help=argparse.SUPPRESS
        )
    # Intermixed, so that texts may come after a flag.
    return chosen.parse_intermixed_args(arguments[1:], argparse.Namespace(verb=arguments[0]))


class _Messages(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        # Looked up each time, because the progress bar replaces sys.stderr to print above itself.
        prefix = "warning: " if record.levelno >= logging.WARNING else ""
        print(prefix + record.getMessage(), file=sys.stderr, flush=True)


def _show_messages() -> None:
    logger = logging.getLogger("icsl_jax")
    logger.handlers, logger.propagate = [_Messages()], False
    logger.setLevel(logging.INFO)


def _leave(status: int) -> NoReturn:
    jax = sys.modules.get("jax")
    if status and jax and jax.distributed.is_initialized():
        # An orderly exit would wait for the other hosts, which are waiting for this one.
        sys.stderr.flush()
        os._exit(status)
    sys.exit(status)
