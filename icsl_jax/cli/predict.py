"""The verbs that predict or score predictions: `predict`, `serve`, `evaluate` and `score`."""

import argparse
import io
import os
import queue
import sys
import threading
from collections.abc import Iterable, Iterator
from typing import Any

from icsl_jax.cli.output import print_breakdown, print_prediction, print_scores
from icsl_jax.data import sources
from icsl_jax.data.formats.lines import decode_lines
from icsl_jax.data.record import Utterance
from icsl_jax.errors import UserError, require_extra
from icsl_jax.inference.loading import load
from icsl_jax.inference.predictor import Predictor
from icsl_jax.metrics.evaluation import evaluate, score
from icsl_jax.system import atomic

TOKEN_VARIABLE = "ICSL_TOKEN"
_MOST_LINES_WAITING = 2048
_READING = ("split", "encoding", "format", "columns", "by")
_LOADING = ("precision", "batch_size", "trust_code", "threshold")


def run_predict(options: argparse.Namespace) -> None:
    groups: Iterable[Iterable[str | Utterance]]
    if options.texts and options.input:
        raise UserError("Give either texts or --input, not both.")
    if options.texts:
        groups = [options.texts]
    elif options.input not in (None, "-"):
        groups = [
            sources.stream_texts(options.input, options.encoding, options.format, options.columns)
        ]
    else:
        groups = _as_they_arrive(options.encoding)
    predictor, intents = _load(options), options.intent or None
    for group in groups:
        for prediction in predictor.stream(group, top_k=options.top_k, intents=intents):
            if options.json:
                print(atomic.json_line(prediction.to_dict()))
            else:
                print_prediction(prediction)
        sys.stdout.flush()


def _as_they_arrive(encoding: str) -> Iterator[list[str]]:
    """Standard input, in groups of what has come, so that a lone line is answered at once."""
    waiting: queue.Queue[str | Exception | None] = queue.Queue(_MOST_LINES_WAITING)

    def listen() -> None:
        try:
            # Unbuffered, since a thread blocked in a buffered read would abort Python's exit.
            with io.FileIO(sys.stdin.fileno(), closefd=False) as stream:
                for _, line in decode_lines(stream, "standard input", encoding):
                    waiting.put(line)
            waiting.put(None)
        except Exception as error:
            waiting.put(error)

    if sys.stdin.isatty():
        print("Type an utterance on each line. Ctrl-D ends.", file=sys.stderr)
    threading.Thread(target=listen, daemon=True).start()
    while True:
        items = [waiting.get()]
        items += [waiting.get() for _ in range(waiting.qsize())]
        yield [item for item in items if isinstance(item, str)]
        if isinstance(items[-1], Exception):
            raise items[-1]
        if items[-1] is None:
            return


def run_serve(options: argparse.Namespace) -> None:
    require_extra("serve", "fastapi", "uvicorn")
    from icsl_jax.serve.server import allowed_hosts, listen, serve

    token = os.environ.get(TOKEN_VARIABLE, "").strip() or None
    with listen(options.host, options.port, has_token=token is not None) as listener:
        hosts = allowed_hosts(options.host, listener.getsockname()[0], options.allow_host)
        serve(_load(options), listener, token, options.log_texts, hosts)


def _load(options: argparse.Namespace) -> Predictor:
    return load(options.model, **{name: getattr(options, name) for name in _LOADING})


def run_evaluate(options: argparse.Namespace) -> None:
    given = {name: getattr(options, name) for name in (*_READING, *_LOADING)}
    _print_result(evaluate(options.model, options.data, **given), options)


def run_score(options: argparse.Namespace) -> None:
    given = {name: getattr(options, name) for name in _READING}
    _print_result(score(options.gold, options.predicted, **given), options)


def _print_result(scores: dict[str, Any], options: argparse.Namespace) -> None:
    if options.json:
        print(atomic.json_line(scores))
        return
    rest = scores.get("not_in_train")
    print_scores({"score": scores} | ({"not in train": rest} if rest else {}))
    if options.by:
        print_breakdown(options.by, scores["by"])
