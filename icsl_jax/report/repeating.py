"""The command that trains a run again. It names no path but those in the run's stored settings."""

import os
import shlex
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass
from itertools import groupby
from typing import Any

from icsl_jax.config.keys import Settings
from icsl_jax.config.settings import flatten
from icsl_jax.data.benchmarks import BENCHMARKS
from icsl_jax.storage.run_metrics import was_interrupted

_TIME = "%Y%m%d-%H%M%S"
"""Ends the new folder's name, so that no paste resumes a run."""


@dataclass(frozen=True)
class Repeat:
    code: str
    in_memory: list[str]
    """The splits that no setting names. With any, `code` is Python, and otherwise shell."""
    lacking_tests: list[str]
    """The further test sets that the run has scored and `code` does not name."""
    was_interrupted: bool
    other_code: str
    """Any code that has trained the run, other than the present."""


def how_to_repeat(
    name: str,
    settings: Settings,
    in_memory: Sequence[str],
    metrics: Mapping[str, Any],
    other_code: str,
    trust_code: bool,
) -> Repeat:
    """Every key is spelt out, since one that is left out is chosen anew, or takes a new default."""
    keys, folder = flatten(asdict(settings)), f"runs/{name}-again-"
    # Only a teacher needs it: the method file is named, and not taken from a run.
    trusts = trust_code and bool(settings.distil.teacher)
    data = settings.data
    benchmark = BENCHMARKS.get(data.test_path or data.path or data.name)
    named = {*data.tests, *(benchmark.tests if benchmark else ())}
    return Repeat(
        (_python if in_memory else _shell)(keys, folder, trusts),
        list(in_memory),
        [test for test in metrics.get("tests", {}) if test not in named],
        was_interrupted(metrics),
        other_code,
    )


def _shell(keys: Mapping[str, Any], folder: str, trusts: bool) -> str:
    # Not `icsl distil`, which adds the teacher's data keys, nor `--folds`, which runs every fold.
    first = f'icsl train --workdir {_quoted(folder)}"$(date +{_TIME})"'
    flags = [f"--config.{key}={_quoted(str(value))}" for key, value in keys.items()]
    return " \\\n  ".join([first, *(["--trust-code"] if trusts else []), *flags])


def _quoted(text: str) -> str:
    """One word of a POSIX shell. A page or a terminal would change a tab or a no-break space."""
    parts = []
    # A line break stays as it is, since `$(...)` would drop it.
    for is_plain, group in groupby(text, lambda each: each.isprintable() or each == "\n"):
        part = "".join(group)
        octal = "".join(f"\\{byte:03o}" for byte in os.fsencode(part))
        parts.append(shlex.quote(part) if is_plain else f"\"$(printf '{octal}')\"")
    return "".join(parts) or "''"


def _python(keys: Mapping[str, Any], folder: str, trusts: bool) -> str:
    trust = ", trust_code=True" if trusts else ""
    return "\n".join(
        [
            "import time",
            "import icsl_jax",
            "",
            "config = {",
            *(f"    {key!r}: {value!r}," for key, value in keys.items()),
            "}",
            f"workdir = {folder!r} + time.strftime({_TIME!r})",
            f"icsl_jax.train(config, workdir, data=data{trust})",
        ]
    )
