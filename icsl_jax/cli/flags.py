"""The verbs and their flags. docs/commands.md describes them."""

import argparse
from collections.abc import Sequence

from icsl_jax import __version__
from icsl_jax.config.keys import FORMATS

Parser = argparse.ArgumentParser
_MODEL = "a run folder, its model/ folder, an export, or a Hugging Face Hub id"
_MODELS = f"{_MODEL}. Several joined by commas are an ensemble"
_DATA = "a file or folder (JSON Lines, CSV, Rasa, CoNLL and more), or a benchmark such as atis"
_OVERRIDES = "Set any config key as in --config.train.epochs=3. The same command again resumes."
_SPLITS = ["train", "dev", "test"]
_SWITCHES = {
    "--json": "print JSON",
    "--reuse": "accept runs that icsl_jax trained before its source was edited, and mark them",
    "--trust-code": "run the method file that is stored in a model's or a run's folder",
}
"""Those that several verbs have."""


def parse(arguments: Sequence[str]) -> argparse.Namespace:
    parser = Parser(
        prog="icsl", description="Joint intent classification and slot filling with BERT."
    )
    parser.add_argument("--version", action="version", version=f"icsl-jax {__version__}")
    verbs = parser.add_subparsers(dest="verb", required=True, metavar="VERB")
    for add_flags in (
        _train,
        _predict,
        _evaluate,
        _score,
        _check,
        _convert,
        _runs,
        _study,
        _compare,
        _calibrate,
        _distil,
        _export,
        _serve,
    ):
        name, job = add_flags.__name__.lstrip("_"), add_flags.__doc__
        add_flags(verbs.add_parser(name, help=job, description=job, allow_abbrev=False))

    if not arguments or arguments[0] not in verbs.choices:
        return parser.parse_args(arguments or ["--help"])
    verb, chosen = arguments[0], verbs.choices[arguments[0]]
    if verb in ("train", "distil"):
        for flag in {each.partition("=")[0] for each in arguments if each.startswith("--config.")}:
            chosen.add_argument(
                flag, dest=flag.removeprefix("--"), nargs="?", const="true", help=argparse.SUPPRESS
            )
    # Intermixed, so that texts may come after a flag.
    options = chosen.parse_intermixed_args(arguments[1:], argparse.Namespace(verb=verb))
    # Python 3.11's argparse drops a value of "--", which would leave the key set to "true".
    last = {flag: value for flag, _, value in (each.partition("=") for each in arguments)}
    for flag, value in last.items():
        if flag.startswith("--config.") and value == "--":
            setattr(options, flag.removeprefix("--"), value)
    return options


def _train(verb: Parser) -> None:
    """train, keep an epoch, and score dev and test"""
    verb.add_argument("data", nargs="?", metavar="DATA", help=_DATA)
    _training_flags(verb)


def _distil(verb: Parser) -> None:
    """train a small encoder on a large model's soft labels"""
    verb.add_argument("teacher", metavar="TEACHER", help=_MODELS)
    verb.add_argument("data", nargs="?", metavar="DATA", help="default: the teacher's own data")
    verb.add_argument("--unlabelled", metavar="FILE", help="more text, one utterance a line")
    _training_flags(verb)


def _predict(verb: Parser) -> None:
    """give the intent and slots of each text"""
    _model_flags(verb)
    verb.add_argument(
        "texts", nargs="*", metavar="TEXT", help="with none, and no --input, standard input is read"
    )
    verb.add_argument("--input", metavar="FILE", help=f"one utterance a line, or {_DATA}")
    verb.add_argument(
        "--top-k", type=int, default=0, metavar="K", help="also the K likeliest intents"
    )
    _repeated(verb, "--intent", "NAME", "allow only this intent; may be repeated")
    _reading_flags(verb, formats=("text", *FORMATS))
    _switches(verb, "--json")


def _evaluate(verb: Parser) -> None:
    """score a model on labelled data"""
    _model_flags(verb)
    verb.add_argument("data", metavar="DATA", help=_DATA)
    verb.add_argument(
        "--split", choices=_SPLITS, default="test", help="of data that has several (default: test)"
    )
    _scoring_flags(verb)


def _score(verb: Parser) -> None:
    """score any system's output, with no model"""
    verb.add_argument("gold", metavar="GOLD", help=_DATA)
    verb.add_argument(
        "predicted", metavar="PREDICTED", help="the same utterances in the same order"
    )
    verb.add_argument("--split", choices=_SPLITS, help="of GOLD, if it has several (default: all)")
    _scoring_flags(verb)


def _check(verb: Parser) -> None:
    """count data, and list rare labels, conflicts and overlap between splits"""
    verb.add_argument("data", metavar="DATA", help=_DATA)
    for split in ("dev", "test"):
        verb.add_argument(f"--{split}", metavar="DATA", help=f"the {split} set, if it is elsewhere")
    _reading_flags(verb)
    _switches(verb, "--json")


def _convert(verb: Parser) -> None:
    """write data as JSON Lines, CSV, Rasa YAML, CoNLL or three files"""
    verb.add_argument("data", metavar="DATA", help=_DATA)
    verb.add_argument(
        "out", metavar="OUT", help="a .jsonl, .csv, .tsv, .yml or .conll file, or a folder"
    )
    verb.add_argument("--split", choices=_SPLITS, help="of data that has several (default: all)")
    verb.add_argument("--force", action="store_true", help="replace OUT if it is there")
    verb.add_argument(
        "--skip-bad-lines",
        action="store_true",
        help="write the lines that can be read, and name the rest",
    )
    _reading_flags(verb)


def _runs(verb: Parser) -> None:
    """list the runs below a folder, with their scores and the keys in which they differ"""
    verb.add_argument("folder", nargs="?", default="runs", metavar="FOLDER", help="default: runs")
    _switches(verb, "--json")


def _study(verb: Parser) -> None:
    """train variants of a config on several seeds, and tabulate them"""
    verb.add_argument("file", metavar="FILE", help="a .toml file, such as experiments/demo.toml")
    verb.add_argument(
        "--workdir", metavar="DIR", help="for the runs (default: runs/ and the file's name)"
    )
    verb.add_argument("--dry-run", action="store_true", help="list the cells, and run nothing")
    verb.add_argument("--slurm", action="store_true", help="submit the cells as a Slurm array")
    verb.add_argument(
        "--cells-per-device",
        type=int,
        default=1,
        metavar="N",
        help="how many cells share each GPU, or the CPU (default: 1)",
    )
    _repeated(
        verb,
        "--rerun",
        "VARIANT",
        "train this variant afresh, and then replace its runs; may be repeated",
    )
    _switches(verb, "--reuse", "--trust-code", "--json")


def _compare(verb: Parser) -> None:
    """test whether two runs, groups of seeds or models differ, and list what broke"""
    verb.add_argument(
        "a", metavar="A", help="a run folder, a folder of runs, or several joined by commas"
    )
    verb.add_argument("b", metavar="B", help="the same; differences are B - A")
    verb.add_argument(
        "data", nargs="?", metavar="DATA", help="labelled or not; A and B are then models to run"
    )
    verb.add_argument("--split", metavar="NAME", help="dev, a test set's name, or test (default)")
    verb.add_argument("--check", action="store_true", help="exit with 1 if B is clearly worse")
    _reading_flags(verb)
    _switches(verb, "--reuse", "--trust-code", "--json")


def _calibrate(verb: Parser) -> None:
    """fit a model's confidences and threshold again, on labelled traffic"""
    verb.add_argument("model", metavar="MODEL", help=_MODEL)
    verb.add_argument("data", metavar="DATA", help=_DATA)
    verb.add_argument("--out", metavar="DIR", help="a new folder (default: MODEL-calibrated)")
    verb.add_argument(
        "--precision-at-least",
        type=float,
        metavar="P",
        help="choose the threshold at which this share of answers is right, such as 0.95",
    )
    verb.add_argument(
        "--split", choices=_SPLITS, default="dev", help="of data that has several (default: dev)"
    )
    _reading_flags(verb)
    _switches(verb, "--trust-code", "--json")


def _export(verb: Parser) -> None:
    """write a model as ONNX, and check it against its source"""
    verb.add_argument("model", metavar="MODEL", help="a run folder, its model/ folder, or a Hub id")
    verb.add_argument("out", metavar="OUT", help="a new folder")
    verb.add_argument("--int8", action="store_true", help="a quarter of the size, and faster")
    verb.add_argument("--data", metavar="DATA", help="to check on (default: the run's test or dev)")
    _reading_flags(verb)


def _serve(verb: Parser) -> None:
    """answer over HTTP, with a page to try the model"""
    verb.epilog = "Set ICSL_TOKEN in the environment to require that bearer token."
    _model_flags(verb)
    verb.add_argument("--host", default="127.0.0.1", help="the address to bind (default: loopback)")
    verb.add_argument("--port", type=int, default=8000, help="default: 8000; 0 takes any free one")
    _repeated(
        verb,
        "--allow-host",
        "NAME",
        "also answer under this name, such as a proxy's; may be repeated",
    )
    verb.add_argument("--log-texts", action="store_true", help="log each utterance and its answer")


def _training_flags(verb: Parser) -> None:
    verb.epilog = _OVERRIDES
    verb.add_argument(
        "--config", metavar="FILE_OR_NAME", help="a config file, or a name such as demo or atis"
    )
    verb.add_argument(
        "--workdir",
        metavar="DIR",
        help="the run folder (default: one under runs/). Alone, it resumes the run there",
    )
    verb.add_argument(
        "--labels",
        metavar="FILE",
        help="the intents and slots, with a line about each; DATA may then be unlabelled or absent",
    )
    verb.add_argument("--folds", type=int, metavar="K", help="cross-validate on K folds of train")
    verb.add_argument("--start-from", metavar="MODEL", help="go on from a model, adding new labels")
    _switches(verb, "--reuse", "--trust-code")
    verb.add_argument("--dev", metavar="DATA", help="the dev set, if it is elsewhere")
    _repeated(
        verb,
        "--test",
        "[NAME=]DATA",
        "the test set, or a further one by name; may be repeated, even for a finished run",
    )
    _reading_flags(verb, encoding=None)
    hosts = verb.add_argument_group(
        "several hosts", "Under srun or mpirun these are found for you."
    )
    hosts.add_argument("--coordinator", metavar="HOST:PORT", help="an address of process 0")
    hosts.add_argument("--num-processes", type=int, metavar="N")
    hosts.add_argument("--process-id", type=int, metavar="I", help="from 0 to N - 1")


def _model_flags(verb: Parser) -> None:
    verb.add_argument("model", metavar="MODEL", help=_MODELS)
    verb.add_argument(
        "--threshold",
        type=float,
        metavar="P",
        help="reject texts whose in_scope_confidence is under this (default: the model's)",
    )
    verb.add_argument(
        "--precision",
        choices=["float32", "bfloat16", "auto"],
        default="float32",
        help="bfloat16 is faster on hardware that has it (default: float32)",
    )
    verb.add_argument(
        "--batch-size",
        type=int,
        metavar="ROWS",
        help="packed rows for each device in one call (default: 8 on a CPU, else 128)",
    )
    _switches(verb, "--trust-code")


def _scoring_flags(verb: Parser) -> None:
    verb.add_argument(
        "--by", metavar="FIELD", help="also score each value of a record's field, such as domain"
    )
    _reading_flags(verb)
    _switches(verb, "--json")


def _reading_flags(
    verb: Parser, encoding: str | None = "utf-8", formats: Sequence[str] = FORMATS
) -> None:
    verb.add_argument("--encoding", default=encoding, help="of the text files (default: utf-8)")
    verb.add_argument(
        "--format",
        choices=formats,
        metavar="NAME",
        help=f"of the data, if it is not recognised: {', '.join(formats)}",
    )
    verb.add_argument(
        "--columns",
        metavar="FIELDS",
        help="where a sheet or record has its text, intent, tags or split, by title or position: "
        "text=Frage,intent=2",
    )


def _repeated(verb: Parser, flag: str, metavar: str, help: str) -> None:
    verb.add_argument(flag, action="append", default=[], metavar=metavar, help=help)


def _switches(verb: Parser, *flags: str) -> None:
    for flag in flags:
        verb.add_argument(flag, action="store_true", help=_SWITCHES[flag])
