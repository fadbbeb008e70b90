"""A prediction for people to read: its intent, then its text with the slots marked."""

import zlib
from functools import cache

from rich.console import Console
from rich.text import Text

from icsl_jax.cli.terminal import raw_stdout
from icsl_jax.data.record import Utterance, stretches
from icsl_jax.errors import printable

_COLOURS = ("cyan", "green", "yellow", "magenta", "blue", "red")
_console = cache(Console)


def print_prediction(prediction: Utterance) -> None:
    line = Text(printable(prediction.intent or "-"))
    line.stylize("bold")
    if prediction.confidence is not None:
        line.append(f" {prediction.confidence:.2f}", "dim")
    if prediction.out_of_scope and prediction.intent:
        line.append(" (out of scope)", "red")
    line.append("  ")
    for text, slot in stretches(prediction):
        if slot is None:
            line.append(printable(text))
            continue
        colour = _COLOURS[zlib.crc32(slot.kind.encode()) % len(_COLOURS)]
        line.append(f"[{printable(text)}]", f"bold {colour}")
        canonical = f":{slot.canonical}" if slot.canonical else ""
        line.append(f"({printable(slot.kind + canonical)})", colour)
    if prediction.ranking:
        ranked = ", ".join(
            f"{intent} {confidence:.2f}" for intent, confidence in prediction.ranking
        )
        line.append(f"  <{printable(ranked)}>", "dim")
    if (console := _console(file=raw_stdout())).is_terminal:
        console.print(line, soft_wrap=True)
    else:
        print(line.plain)
