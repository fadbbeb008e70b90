import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from icsl_jax.data.batch import assemble
from icsl_jax.data.bucketing import bucket
from icsl_jax.data.examples import Examples
from icsl_jax.data.packing import pack
from icsl_jax.data.plan import deal, make_plan

LENGTHS = st.lists(st.integers(1, 12) | st.integers(1, 64), min_size=1, max_size=80)


@given(LENGTHS, st.integers(64, 100))
def test_packing_places_each_sequence_once_within_the_width(lengths, width):
    rows = pack(lengths, width).rows
    assert sorted(index for row in rows for index in row) == list(range(len(lengths)))
    assert max(sum(lengths[index] for index in row) for row in rows) <= width


def test_packing_finds_the_exact_fit_that_first_fit_misses():
    assert len(pack([5, 4, 4, 3, 2, 2], 10).rows) == 2


def test_buckets_come_in_few_widths():
    assert sorted({bucket([length], 52).width for length in range(1, 53)}) == [
        8,
        12,
        16,
        24,
        32,
        48,
        52,
    ]


@given(LENGTHS, st.integers(1, 40), st.sampled_from(["pack", "bucket", "pad"]), st.integers(1, 5))
def test_an_epoch_holds_every_sequence_once_and_whole(lengths, batch_size, batching, shards):
    owners = np.repeat(np.arange(len(lengths)), lengths)
    examples = Examples(np.arange(len(owners)), owners, np.array(lengths), np.arange(len(lengths)))
    plan = make_plan(examples.lengths, batch_size, batching, shards)
    steps = plan.epoch(seed=1, epoch=2)
    assert len(steps) == -(-len(lengths) // batch_size)
    seen = []
    for chosen in steps:
        assert len(chosen) <= batch_size
        layout, shape = plan.layout(chosen)
        assert shape.rows % shards == 0
        batch = assemble(examples, chosen, layout, shape.rows, shape.per_row)
        assert (batch.segments > 0).sum() == examples.lengths[chosen].sum()
        for row, segment in np.argwhere(batch.intents >= 0):
            owner, inside = batch.intents[row, segment], batch.segments[row] == segment + 1
            assert batch.ids[row, inside].tolist() == np.flatnonzero(owners == owner).tolist()
            assert set(batch.tags[row, inside]) == {owner}
            assert batch.starts[row, segment] == inside.argmax()
            seen.append(owner)
    assert sorted(seen) == list(range(len(lengths)))


def test_batches_follow_from_the_seed_and_epoch_alone():
    lengths = np.random.default_rng(0).integers(3, 20, 500)

    def batches(batching="pack", shards=1, seed=0, epoch=1):
        return [
            sorted(chosen) for chosen in make_plan(lengths, 32, batching, shards).epoch(seed, epoch)
        ]

    assert batches() == batches(shards=3) == batches("pad")
    assert not any(chosen in batches() for chosen in batches(seed=1) + batches(epoch=2))


def test_one_long_utterance_does_not_widen_every_batch():
    lengths = np.append(np.random.default_rng(0).integers(5, 20, 3199), 128)
    totals = [lengths[batch].sum() for batch in deal(lengths, 32)]
    assert max(totals) <= 1.02 * np.mean(totals)


def test_the_batches_of_a_very_long_line_get_a_shape_of_their_own():
    usual = np.random.default_rng(0).integers(5, 20, 3000)
    alone, plan = (make_plan(each, 32, "pack", 1) for each in (usual, np.append(usual, [128] * 4)))
    assert len({shape for _, shape in alone.packings.values()}) == 1
    widths = sorted(plan.layout(chosen)[1].width for chosen in plan.epoch(seed=0, epoch=1))
    assert min(widths[-4:]) >= 128
    assert set(widths[:-4]) == {plan.shape.width}
    assert plan.shape.rows * plan.shape.width <= 1.05 * alone.shape.rows * alone.shape.width


@given(LENGTHS, st.integers(1, 9), st.integers(1, 20), st.integers(1, 6))
def test_a_draw_keeps_each_places_length_and_prefers_weight(lengths, batch_size, first, count):
    lengths, steps = np.array(lengths), range(first, first + count)
    plan = make_plan(lengths, batch_size, "pack", 1)
    weights = np.arange(len(lengths)) % 2.0
    drawn = plan.drawn(0, steps, plan.pool(1), weights, np.random.default_rng(0))
    usual, chosen = ([batch for _, batch in each.batches(0, steps)] for each in (plan, drawn))
    assert [lengths[each].tolist() for each in chosen] == [lengths[each].tolist() for each in usual]
    times = np.bincount(np.concatenate(chosen), minlength=len(lengths))
    for own in (lengths == length for length in set(lengths)):
        assert np.ptp(times[own]) <= 1
        assert times[own & (weights > 0)].min(initial=999) >= times[own & (weights == 0)].max(
            initial=0
        )
