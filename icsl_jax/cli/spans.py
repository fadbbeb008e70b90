"""A prediction for people to read: its intent, then its text with the slots marked."""

import re
import zlib
from functools import cache

from rich.console import Console
from rich.text import Text

from icsl_jax.schema import Utterance

_COLOURS = ("cyan", "green", "yellow", "magenta", "blue", "red")
_CONTROL = re.compile(r"[\x00-\x08\x0a-\x1f\x7f-\x9f\u2028\u2029]")
_console = cache(Console)


def print_prediction(prediction: Utterance) -> None:
    line = Text(_printable(prediction.intent or "-"))
    line.stylize("bold")
    if prediction.confidence is not None:
        line.append(f" {prediction.confidence:.2f}", "dim")
    line.append("  ")
    end = 0
    for slot in prediction.slots or ():
        colour = _COLOURS[zlib.crc32(slot.label.encode()) % len(_COLOURS)]
        line.append(_printable(prediction.text[end : slot.start]))
        line.append(f"[{_printable(slot.value)}]", f"bold {colour}")
        line.append(f"({_printable(slot.label)})", colour)
        end = slot.end
    line.append(_printable(prediction.text[end:]))
    if _console().is_terminal:
        _console().print(line, soft_wrap=True)
    else:
        print(line.plain)


def _printable(text: str) -> str:
    """Control characters spelt out, so that a text cannot command the terminal."""
    return _CONTROL.sub(lambda match: ascii(match.group())[1:-1], text)
