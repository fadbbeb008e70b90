import json

import pytest

from icsl_jax.metrics.mistakes import analyse
from icsl_jax.metrics.scores import compute_scores
from icsl_jax.report import pages
from icsl_jax.report.repeating import Repeat
from tests import commands

PLAIN = Repeat("icsl train", [], [], False, False)


@pytest.fixture
def render(trained, tmp_path):
    """Write the report of a run that made these predictions on dev. Gives its path."""
    settings, metrics = (
        json.loads((trained / name).read_text()) for name in ("config.json", "metrics.json")
    )

    def write(gold, predicted, threshold=None, repeat=PLAIN):
        page = pages.run_report(
            "run",
            settings,
            metrics | {"dev": compute_scores(gold, predicted)},
            commands.read_json_lines(trained / "log.jsonl"),
            {"dev": analyse(gold, predicted, set(), threshold)},
            repeat,
        )
        (tmp_path / "report.html").write_text(page, encoding="utf-8")
        return tmp_path / "report.html"

    return write
