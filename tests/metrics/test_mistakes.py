from dataclasses import replace

from icsl_jax.metrics.mistakes import LabelCounts, analyse, slot_values
from tests.tiny import marked


def test_each_kind_of_slot_error_is_counted_by_whether_train_has_its_value():
    gold = marked("[Oslo](a) [Lima](a) [San Jose](a) [noon](t) now", "x#y")
    predicted = marked("[Oslo](a) [Lima](b) [San](a) [Jose](a) noon [now](t)", "y#x")
    found = analyse(
        [gold, marked("hi", "x")],
        [predicted, marked("hi", "y")],
        slot_values([marked("[oslo](b) [NOON](t)")]),
    )
    assert found.slot_outcomes == {
        ("right", True): 1,
        ("wrong type", False): 1,
        ("wrong boundary", False): 1,
        ("missed", True): 1,
        ("spurious", False): 1,
    }
    assert found.slots["a"] == LabelCounts(gold=3, predicted=3, right=1, mistakes=1)
    assert (found.slot_confusions, found.intent_confusions) == ({("a", "b"): 1}, {("x", "y"): 1})
    assert [len(mistake.kinds) for mistake in found.mistakes] == [4, 1]


def test_a_good_request_rejected_is_an_error_and_an_example_rightly_rejected_is_not():
    examples = [
        ("a", "a", True),
        ("a", "nlu_fallback", None),
        ("oos", "a", False),
        ("a", "b", False),
        ("oos", "a", True),
        ("Out_of_scope", "oos", None),
    ]
    gold = [marked("at noon", true) for true, _, _ in examples]
    predicted = [
        replace(marked("at noon", guess), out_of_scope=flag) for _, guess, flag in examples
    ]
    predicted[4] = replace(predicted[4], slots=marked("at [noon](t)").slots)
    # A flag in the gold, as in a file of corrected predictions, does not count.
    gold[0] = replace(gold[0], out_of_scope=True)
    found = analyse(gold, predicted, set())
    assert [mistake.kinds for mistake in found.mistakes] == [
        ["rejected"],
        ["rejected"],
        ["not rejected"],
        ["wrong intent"],
    ]
    assert found.intents == {
        "a": LabelCounts(gold=3, predicted=1, right=0, mistakes=4),
        "b": LabelCounts(gold=0, predicted=1, right=0, mistakes=1),
        "out of scope": LabelCounts(gold=3, predicted=4, right=2, mistakes=3),
    }
    assert found.intent_confusions == {
        ("a", "out of scope"): 2,
        ("out of scope", "a"): 1,
        ("a", "b"): 1,
    }
    assert not found.slots and not found.slot_outcomes


def test_a_mistake_names_only_the_labels_that_are_wrong_in_it():
    gold = marked("[Oslo](a) [Lima](b) [San Jose](c) now", "x")
    predicted = marked("[Oslo](a) [Lima](d) [San](c) Jose now", "x")
    (mistake,) = analyse([gold], [predicted], set()).mistakes
    assert (mistake.intents, mistake.slots) == ([], ["b", "c", "d"])
