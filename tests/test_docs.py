"""The docs' links resolve, their commands parse, and their figures are the stored ones."""

import json
import re
import shlex
from statistics import fmean

import pytest

from experiments import systems_table
from icsl_jax.cli import flags
from tests.commands import ROOT

EXPERIMENTS = ROOT / "experiments"
PAGES = [
    ROOT / "README.md",
    EXPERIMENTS / "README.md",
    *sorted(ROOT.glob("docs/*.md")),
    ROOT / "examples/README.md",
    ROOT / "examples/tutorial.ipynb",
]


def prose(page):
    text = page.read_text("utf-8")
    if page.suffix == ".ipynb":
        cells = [cell for cell in json.loads(text)["cells"] if cell["cell_type"] == "markdown"]
        text = "\n".join("".join(cell["source"]) for cell in cells)
    return re.sub(r"(?s)```.*?```", "", text)


def anchors(page):
    """Those that GitHub gives the page's headings."""
    headings = re.findall(r"^#+ (.*)", prose(page), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def resolves(link, page):
    path, _, anchor = link.partition("#")
    target = page.parent / path if path else page
    return target.exists() and (not anchor or anchor in anchors(target))


def means(results):
    """For each variant, set and score, the mean over seeds as the docs write it."""
    found = {}
    for name, variant in json.loads(results.read_text("utf-8"))["variants"].items():
        for run in variant["runs"]:
            sets = {"dev": run["dev"], "test": run.get("test"), **(run.get("tests") or {})}
            for split, scores in sets.items():
                for score, value in (scores or {}).items():
                    if value is not None:
                        found.setdefault((name, split, score), []).append(value)
    return {key: f"{100 * fmean(values):.2f}" for key, values in found.items()}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))
def test_every_relative_link_and_anchor_resolves(page):
    # Slots are marked as `[value](slot)` in code, which is no link.
    links = re.findall(r"\]\((?!https?:)([^)]+)\)", re.sub(r"`[^`]*`", "", prose(page)))
    assert links
    assert [link for link in links if not resolves(link, page)] == []


def test_the_readme_leads_to_every_page():
    linked = set(re.findall(r"\(docs/([\w-]+\.md)", prose(ROOT / "README.md")))
    assert linked == {page.name for page in ROOT.glob("docs/*.md")}


def test_every_command_shown_is_one_that_icsl_takes():
    text = "".join(page.read_text("utf-8") for page in PAGES).replace("\\\n", "")
    scripts = "".join(re.findall(r"(?s)```sh\n(.*?)```", text))
    commands = [shlex.split(line) for line in re.findall(r"\bicsl ([^#>\n]*)", scripts)]
    assert len(commands) > 30
    for command in commands:
        assert "--help" in command or flags.parse(command).verb == command[0]


def test_every_flag_is_documented(capsys):
    text = "".join(page.read_text("utf-8") for page in ROOT.glob("docs/*.md"))
    with pytest.raises(SystemExit):
        flags.parse(["--help"])
    verbs = re.findall(r"^    (\w+) ", capsys.readouterr().out, re.MULTILINE)
    assert "train" in verbs
    for verb in verbs:
        with pytest.raises(SystemExit):
            flags.parse([verb, "--help"])
        offered = set(re.findall(r"^  (--[\w-]+)", capsys.readouterr().out, re.MULTILINE))
        assert f"`{verb} " in prose(ROOT / "docs/commands.md")
        assert offered <= set(re.findall(r"--[\w-]+", text))


@pytest.mark.parametrize("benchmark", ["atis", "snips"])
def test_the_headline_scores_are_the_stored_ones(benchmark):
    stored = means(EXPERIMENTS / benchmark / "results.json")
    intent, slots, sentence = (
        stored["base", "test", score]
        for score in ("intent_accuracy", "slot_f1", "sentence_accuracy")
    )
    assert f"intent {intent}, slot F1 {slots}, sentence {sentence}" in prose(ROOT / "README.md")
    assert f"{intent}, {slots}, {sentence}" in prose(ROOT / "docs/results.md")


@pytest.mark.parametrize("benchmark", ["atis", "snips"])
def test_the_systems_scores_are_the_stored_ones(benchmark):
    page = prose(ROOT / "docs/results.md")
    rows = [line.split(" | ") for line in systems_table.table(benchmark).splitlines()[2:]]
    joint = [f"{row[2]}, {row[4]}, {row[5]}" for row in rows if row[1:] and "-" not in row]
    assert len(joint) == 5
    assert [scores for scores in joint if scores not in page] == []


@pytest.mark.parametrize(
    "study", sorted({path.stem for path in EXPERIMENTS.glob("*.toml")} - {"demo", "published"})
)
def test_each_study_has_a_finding_whose_figures_are_stored(study):
    page = prose(EXPERIMENTS / "README.md")
    (row,) = re.findall(rf"^\|.*\({study}\.toml\).*", page, re.MULTILINE)
    stored = {
        mean
        for results in (EXPERIMENTS / study).rglob("results.json")
        for mean in means(results).values()
    }
    quoted = set(re.findall(r"\d+\.\d\d", row))
    assert quoted and quoted <= stored
