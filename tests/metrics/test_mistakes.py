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
    assert found.slots["a"] == LabelCounts(gold=3, predicted=3, right=1)
    assert (found.slot_confusions, found.intent_confusions) == ({("a", "b"): 1}, {("x", "y"): 1})
    assert [len(mistake.kinds) for mistake in found.mistakes] == [4, 1]
