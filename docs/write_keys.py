"""Writes the tables of keys in config.md from icsl_jax/config/keys.py. Run it by `make docs`."""

import ast
import inspect
import re
from collections.abc import Iterator
from dataclasses import fields, is_dataclass
from itertools import pairwise
from pathlib import Path

from icsl_jax.config.keys import Settings

PAGE = Path(__file__).with_name("config.md")
_TABLES = re.compile(r"(?s)(<!-- Written by make docs\. -->\n).*(\n<!-- End\. -->)")


def _table(section: type, prefix: str) -> Iterator[str]:
    (definition,) = ast.parse(inspect.getsource(section)).body
    meanings = {
        key.target.id: after.value.value
        for key, after in pairwise(definition.body)
        if isinstance(key, ast.AnnAssign) and isinstance(after, ast.Expr)
    }
    yield "\n| key | default | meaning |\n|---|---|---|"
    for name in (each.name for each in fields(section) if not is_dataclass(each.type)):
        value = getattr(section(), name)
        default = f"{value:g}" if isinstance(value, float) else str(value)
        default = default.lower() if isinstance(value, bool) else default
        shown = " " if value in ("", {}) else f" `{default}` "
        yield f"| `{prefix}{name}` |{shown}| {meanings[name]} |"


def page() -> str:
    lines = list(_table(Settings, ""))
    for each in (each for each in fields(Settings) if is_dataclass(each.type)):
        lines += [f"\n### {each.type.__doc__}", *_table(each.type, f"{each.name}.")]
    tables = "\n".join(lines) + "\n"
    return _TABLES.sub(lambda match: match[1] + tables + match[2], PAGE.read_text("utf-8"))


if __name__ == "__main__":
    PAGE.write_text(page(), "utf-8")
