"""The lines at the top of a run's report that lead back to the studies which it is part of.

They are put into a finished page, since a run may be older than its study, or belong to several.
"""

import re
from collections.abc import Mapping
from html import escape
from os.path import normpath
from pathlib import Path
from urllib.parse import quote, unquote

# Users' text is escaped, so it can match neither.
_LINK = re.compile(r'<nav>Study <a href="([^"]*)">.*?</nav>\n', re.DOTALL)
_TITLE_END = "</h1>\n"
_LINE = '<nav>Study <a href="{}">{}</a>, variant <b><bdi>{}</bdi></b></nav>\n'


def backlink(target: str, study: str, variant: str) -> str:
    """`target` is the path from the run's folder to the study's report."""
    return _LINE.format(quote(target), escape(study), escape(variant))


def backlinks_in(page: str, run: Path) -> dict[str, str]:
    """By their targets, those that still lead somewhere from the folder `run`."""
    links = {unquote(found[1]): found[0] for found in _LINK.finditer(page)}
    # As a browser does, this takes `..` from the path as it is written, whatever links are in it.
    return {way: line for way, line in links.items() if Path(normpath(run / way)).is_file()}


def with_backlinks(page: str, links: Mapping[str, str]) -> str:
    """With these in the place of any that it has."""
    lines = "".join(links[target] for target in sorted(links))
    return _LINK.sub("", page).replace(_TITLE_END, _TITLE_END + lines, 1)
