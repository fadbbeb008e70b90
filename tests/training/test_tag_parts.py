import jax
import numpy as np
import optax

from icsl_jax.config.settings import make_settings
from icsl_jax.data.labels import Labels
from icsl_jax.model.spec import Architecture, NetworkSpec
from icsl_jax.training.optimizer import default_optimizer, number_parts

LABELS = Labels((), ("from.city", "to.city", "to.state", "meal"))
TAGS = LABELS.tags
PARTS = number_parts(TAGS)


def shared(one, other):
    return len(set(PARTS[TAGS.index(one)]) & set(PARTS[TAGS.index(other)]) - {PARTS.size})


def test_tags_share_more_the_more_alike_their_names():
    others = ["B-to.city", "I-to.city", "B-from.city", "B-to.state", "B-meal", "I-meal", "O"]
    assert [shared("B-to.city", other) for other in others] == [6, 3, 3, 2, 1, 0, 0]


def test_the_updates_are_those_of_a_head_with_weights_for_each_part():
    has_part = (PARTS[..., None] == np.arange(PARTS.size)).any(1).astype(np.float32)
    rng = np.random.default_rng(0)
    inputs, targets = rng.normal(size=(20, 4)), rng.integers(len(TAGS), size=20)

    def loss(kernel):
        return optax.softmax_cross_entropy_with_integer_labels(inputs @ kernel, targets).mean()

    def trained(optimizer, width, to_kernel):
        params = {"slot_head.kernel": jax.numpy.zeros((4, width))}
        state = optimizer.init(params)
        for _ in range(3):
            gradients = jax.grad(lambda p: loss(to_kernel(p["slot_head.kernel"])))(params)
            updates, state = optimizer.update(gradients, state, params)
            params = optax.apply_updates(params, updates)
        return to_kernel(params["slot_head.kernel"])

    keys = {
        "share_tag_parts": True,
        "head_rate_factor": 1,
        "weight_decay": 0,
        "tag_parts_rate": 0.3,
    }
    spec = NetworkSpec(Architecture(), LABELS)
    optimizer = default_optimizer(lambda _: 0.1, spec, make_settings({"train": keys}))
    ours = trained(optimizer, len(TAGS), lambda kernel: kernel)
    theirs = trained(optax.adam(0.1), PARTS.size, lambda by_part: 0.3 * by_part @ has_part.T)
    np.testing.assert_allclose(ours, theirs, atol=1e-4)
    assert loss(ours) < loss(np.zeros_like(ours))
