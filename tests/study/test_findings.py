"""What a study says of its differences."""

from copy import deepcopy

from icsl_jax.study import tables
from icsl_jax.study.findings import findings
from icsl_jax.study.outputs import read_results
from icsl_jax.study.summary import winners
from tests import commands


def results_with(**differences):
    """A base called `*mine*`, and variants that differ from it by this, at this p."""
    results = read_results(commands.ROOT / "experiments/search/results.json")
    base = results["variants"]["base"] | {"system": "*mine*"}
    results |= {"scores": ["intent_accuracy"], "variants": {"base": base}, "source": None}
    for name, (difference, p) in differences.items():
        against = {"intent_accuracy": {"difference": difference, "p": p / 10, "p_holm": p}}
        results["variants"][name] = deepcopy(base) | {"system": name, "against_base": against}
    return results


def test_only_differences_that_stand_after_the_correction_are_called_clear():
    results = results_with(a=(0.01, 0.04), b=(-0.025, 0.001), c=(0.2, 0.06), d=(0.03, 0.01))
    assert findings(results) == [
        (
            "intent accuracy (same set) on dev",
            "Clearly higher than *mine*: d by 3.00; a by 1.00. Clearly lower than *mine*: b by "
            "2.50. No other variant differs clearly from *mine*.",
        )
    ]
    (alone,) = findings(results_with(c=(0.2, 0.06)))
    assert alone.text == "No variant differs clearly from *mine*."
    assert findings(results_with()) == []


def test_the_lowest_false_positive_rate_wins_and_is_bold():
    names = ["out_of_scope_auroc", "out_of_scope_fpr95"]
    results = results_with(a=(0, 1), b=(0, 1)) | {"scores": names}
    assert winners(results, names[1]) == {}  # These runs were stored without the score.
    for variant, value in zip(results["variants"].values(), (0.5, 0.2, 0.7), strict=True):
        for run in variant["runs"]:
            run["dev"] |= dict.fromkeys(names, value)
    assert [winners(results, name)["base"] for name in names] == ["b", "a"]
    bold = [[each.is_best for each in row] for row in tables.paper_table(results).rows.values()]
    assert bold == [[False, False], [False, True], [True, False]]


def test_the_caption_names_each_base_and_keeps_its_name_as_text():
    results = results_with(a=(0.01, 0.04), b=(0, 1), c=(0.01, 0.5))
    text = tables.paper_markdown(tables.paper_table(results))
    assert r"The base is the system named \*mine\*." in text and "p < 0.05" in text
    results["variants"]["b"] |= {"base": "b", "data": "other", "against_base": {}}
    results["variants"]["c"] |= {"base": "b", "data": "other"}
    data = results["variants"]["base"]["data"]
    caption = tables.paper_table(results).caption
    assert caption.endswith(f"On {data} the base is *mine*. On other the base is b.")
