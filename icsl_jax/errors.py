"""What the package raises when the fault is in its input and not in its code."""

import traceback
from collections.abc import Sequence
from difflib import get_close_matches
from importlib.util import find_spec
from pathlib import Path

MOST_PROBLEMS_LISTED = 20


class UserError(Exception):
    """A mistake that the user can mend. The message names the place and the fix."""


def raise_problems(problems: Sequence[str]) -> None:
    """Raise one error that lists the problems, if there are any."""
    if not problems:
        return
    lines = list(problems[:MOST_PROBLEMS_LISTED])
    if len(problems) > len(lines):
        lines.append(f"... and {len(problems) - len(lines)} more")
    raise UserError("\n".join(lines))


def require_extra(extra: str, *modules: str) -> None:
    if missing := [module for module in modules if find_spec(module) is None]:
        raise UserError(
            f'This needs {" and ".join(missing)}. In the checkout, run: pip install ".[{extra}]"'
        )


def suggest(typed: str, known: Sequence[str]) -> str:
    """A sentence that offers the nearest known name, or else all of them."""
    nearest = get_close_matches(typed, known, n=1)
    return f"Did you mean {nearest[0]}?" if nearest else f"Choose from: {', '.join(known)}."


def describe_failure(error: Exception, script: Path) -> str:
    """An exception in one line, with the last line of the user's script that it passed through."""
    frames = traceback.extract_tb(error.__traceback__)
    lines = [frame.lineno for frame in frames if frame.filename == str(script)]
    where = f"line {lines[-1]}: " if lines else ""
    first_line = str(error).strip().partition("\n")[0]
    return f"{where}{type(error).__name__}: {first_line}"
