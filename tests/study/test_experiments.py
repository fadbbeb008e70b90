"""The standard experiments, from a file to their tables."""

import csv
import json
import re
from pathlib import Path

import pytest

import icsl_jax
from icsl_jax.metrics.scores import TITLES
from icsl_jax.storage.migrations import upgrade_study_results
from icsl_jax.study import tables
from tests import tiny

pytestmark = pytest.mark.usefixtures("in_this_process", "icsl")
SLOW = "[variants.slow]\ntrain.learning_rate = 1e-6\n"


def text(path):
    return Path(path).read_text("utf-8")


def test_a_curve_trains_every_variant_on_the_same_samples(write):
    results = icsl_jax.run_study(write(f"{SLOW}[grid]\ndata.shots = [2, 0]", seeds=[0, 1]))
    assert results == json.loads(text("s/results.json"))
    variants = results["variants"]

    def samples(name):
        return [
            (run["train"]["utterances"], run["hashes"]["train"]) for run in variants[name]["runs"]
        ]

    assert samples("shots=2") == samples("slow shots=2")
    assert [count for count, _ in set(samples("shots=2"))] == [8, 8]
    assert variants["slow shots=0"]["base"] == "shots=0"
    assert variants["slow shots=0"]["against_base"]["intent_f1"]["difference"] < 0
    assert "| 2-shot: intent |" in text("s/paper_table.md")
    assert Path("s/curve.png").read_bytes().startswith(b"\x89PNG")
    assert text("runs/s/report.html").count("<img") == 2
    assert icsl_jax.run_study("s.toml", dry_run=True, rerun="slow")["cells"][2]["state"] == "afresh"


def test_a_search_scores_test_for_its_winner_and_the_base_alone(icsl, write, in_this_process):
    body = "[settings]\ntrain.learning_rate = 1e-6\n[grid]\ntrain.learning_rate = [1e-5, 3e-3]"
    icsl("study", write(body))
    assert not [*Path("runs").rglob("test*")]
    assert all(
        json.loads(text(path))["test"] is None for path in Path("runs").rglob("metrics.json")
    )
    weights = {path: path.stat().st_mtime_ns for path in Path("runs").rglob("*.safetensors")}

    results = icsl_jax.run_study(write(f'choose = "intent_accuracy"\n{body}'))
    assert results["winners"] == {"base": "learning_rate=0.003"}
    assert in_this_process[3:] == ["base, seed 0", "learning_rate=0.003, seed 0"]
    assert results.pop("test") == json.loads(text("s/test/results.json"))
    assert results == json.loads(text("s/results.json"))
    assert '"test": {' not in text("s/results.json")
    assert json.loads(text("runs/s/learning_rate=1e-05/seed-0/metrics.json"))["test"] is None
    assert "Best on dev: learning_rate=0.003" in icsl("study", "s.toml")[0]
    assert len(in_this_process) == 5

    on_dev = text("s/table.md")
    icsl("study", write(f'split = "test"\n{body}'))
    assert text("s/dev/table.md") == on_dev
    assert "on test" in text("s/table.md")
    assert weights == {path: path.stat().st_mtime_ns for path in weights}


def test_systems_cross_with_data_sets_and_their_test_sets(icsl, write, data, tmp_path):
    for split, count in (("train", 90), ("test", 9)):
        (tmp_path / "other").mkdir(exist_ok=True)
        tiny.write_records(tmp_path / f"other/{split}.jsonl", tiny.utterances(count, 7))
    body = (
        f'split = "test"\nscores = ["intent_f1"]\nbase_name = "ours"\n{SLOW}'
        f'[data."=b"]\ndata.path = "other"\n[data.a]\ndata.path = "{data}"\n'
    )
    icsl("study", write(body))
    write(body + 'data.tests.de = "other/test.jsonl"')
    listed = json.loads(icsl("study", "s.toml", "--dry-run", "--json")[0])["cells"]
    assert [cell["state"] for cell in listed] == ["finished"] * 2 + ["to score"] * 2
    results = json.loads(icsl("study", "s.toml", "--json")[0])
    assert results == icsl_jax.run_study("s.toml")

    header, _, ours, slow = re.findall(r"^\| (.*) \|$", text("s/paper_table.md"), re.MULTILINE)
    assert re.findall(r"\| ([^|]*): intent F1", header) == ["=b", "a", "a, de"]
    assert re.fullmatch(r"ours( \| \*\*[\d.]+\*\* \([\d.]+\)){3}", ours)
    compared = icsl_jax.compare("runs/s/a/base", "runs/s/a/slow", split="de")["intent_f1"]
    assert slow.split(" | ")[3].startswith(f"{100 * compared['b']:.2f}")
    stored = results["variants"]["a: slow"]["against_base_on_tests"]["de"]["intent_f1"]
    rest = results["variants"]["a: slow"]["not_in_train"]["de"]["against_base"]["intent_f1"]
    assert rest["difference"] == compared.pop("not_in_train")["difference"]
    assert stored == compared | {"p_holm": compared["p"]}
    places = {
        (row["data"], row["split"]) for row in csv.DictReader(text("s/table.csv").splitlines())
    }
    assert places == {("'=b", "test"), ("a", "test"), ("a", "de")}


def test_variants_on_other_data_get_their_own_column_and_base(write, tmp_path):
    tiny.write_records(tmp_path / "other.jsonl", tiny.utterances(90, 7))
    other = 'data.path = "other.jsonl"\n'
    variants = icsl_jax.run_study(write(f"[variants.b]\n{other}{SLOW}{other}"))["variants"]
    assert [(v["base"], bool(v["against_base"])) for v in variants.values()] == [
        ("base", False),
        ("b", False),
        ("b", True),
    ]
    assert re.search(r"\| base( \| [\d.]+ \([\d.]+\)){3}( \| -){3} \|", text("s/paper_table.md"))


def test_a_dry_run_refuses_an_unsupported_encoder(icsl, write, tmp_path):
    tiny.write_encoder(tmp_path / "gpt", model_type="gpt2")
    err = icsl("study", write('[variants.a]\nmodel.encoder = "gpt"'), "--dry-run", status=2)[1]
    assert "a: gpt/config.json: model_type is gpt2" in err


def test_the_paper_table_marks_the_best_and_the_significant():
    def variant(scores, p=None):
        shared = {"train": {"seconds": 1}, "commit": "a", "hashes": {}}
        return {
            "data": "ATIS_1",
            "config": {"model": {"task": "joint"}},
            "runs": [
                {"test": dict.fromkeys(TITLES) | {"slot_f1": each}, **shared} for each in scores
            ],
            "against_base": {"slot_f1": {"p": 0.001, "p_holm": p}} if p else {},
        }

    variants = {
        "base": variant([0.5, 0.7]),
        "*a": variant([0.9, 0.9], p=0.049),
        "[b]": variant([0.8, 1.0], p=0.051),
        "failed": variant([]),
    }
    table = tables.paper_table(upgrade_study_results({"split": "test", "variants": variants}))
    assert tables.paper_markdown(table).splitlines()[4:8] == [
        "| base | 60.00 ± 14.14 |",
        r"| \*a | **90.00 ± 0.00**\* |",
        r"| \[b] | **90.00 ± 14.14** |",
        "| failed | - |",
    ]
    latex = tables.paper_latex(table)
    assert r"\multicolumn{1}{c}{ATIS\_1}" in latex
    assert r"{*a} & \textbf{90.00 $\pm$ 0.00}\textsuperscript{*} \\" in latex
    assert "over 2 seeds" in latex
