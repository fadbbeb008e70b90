"""How parameters are held while they train. Saved models see none of this."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, TypeVar

import jax
import jax.numpy as jnp
import numpy as np
import optax
from jaxtyping import Array, Float, Int

from icsl_jax.model.spec import WORD_EMBEDDINGS, Params, is_head
from icsl_jax.storage.checkpoints import Embeddings
from icsl_jax.training.optimizer import decay_mask

Tree = TypeVar("Tree")
SMALL = 2**16
"""Elements. Updating such an array takes a GPU less time than launching the kernel does."""


class Vocabulary(NamedTuple):
    """The word embeddings that the data uses, which alone are trained.

    A row that no batch holds has no gradient, yet AdamW would read and write it on every step, and
    most of a vocabulary is such rows. They keep their pretrained values, without weight decay.
    Batches keep the tokenizer's own ids, and a method is given the `whole` table.
    """

    rows: Int[np.ndarray, " vocabulary"]
    """Each token's row in the table that is trained, or -1."""
    pretrained: Float[np.ndarray, "vocabulary hidden"] | None
    """A step needs it only if a method may read other rows, such as [MASK]'s."""

    @classmethod
    def of(
        cls, ids: Int[np.ndarray, " tokens"], params: Params, trained_before: Sequence[int] = ()
    ) -> "Vocabulary":
        table = params[WORD_EMBEDDINGS]
        is_used = np.bincount(ids, minlength=len(table)) > 0
        is_used[list(trained_before)] = True
        return cls(np.where(is_used, np.cumsum(is_used) - 1, -1).astype(np.int32), table)

    @property
    def embeddings(self) -> Embeddings:
        return Embeddings(np.flatnonzero(self.rows >= 0), np.asarray(self.pretrained))

    def shrink(self, params: Params) -> Params:
        return params | {WORD_EMBEDDINGS: params[WORD_EMBEDDINGS][self.rows >= 0]}

    def expand(self, params: Params) -> Params:
        table = np.array(self.pretrained)
        table[self.rows >= 0] = params[WORD_EMBEDDINGS]
        return params | {WORD_EMBEDDINGS: table}

    def whole(self, trained: Float[Array, "used hidden"]) -> Float[Array, "vocabulary hidden"]:
        """As `expand` does, inside a step."""
        ids = jnp.flatnonzero(self.rows >= 0, size=len(trained))
        table = jnp.asarray(self.pretrained)
        return table.at[ids].set(trained, indices_are_sorted=True, unique_indices=True)

    def embed(
        self, trained_rows: Float[Array, "used hidden"], ids: Int[np.ndarray | Array, "*tokens"]
    ) -> Float[Array, "*tokens hidden"]:
        rows = jnp.take(self.rows, ids)
        trained = jnp.take(trained_rows, rows, axis=0, mode="clip")
        if self.pretrained is None:
            return trained
        return jnp.where(rows[..., None] >= 0, trained, jnp.take(self.pretrained, ids, axis=0))


@dataclass(frozen=True)
class Stacks:
    """The encoder's parameters, and their moments, in a few large arrays.

    A GPU launches a kernel for each array that the optimiser updates, and the host spends time on
    each that it passes to the step. A stack goes by its first member's name, so the optimiser
    treats it as it would that one. Methods and checkpoints see the members.
    """

    members: tuple[tuple[str, ...], ...] = ()

    @classmethod
    def of(cls, trainable: Params) -> "Stacks":
        """Those that have one shape, and that the built-in optimiser treats alike."""
        alike, decays = defaultdict(list), decay_mask(trainable)
        # Shorter names first puts layer_2 before layer_10.
        for name in sorted(trainable, key=lambda name: (name.split(".")[2:], len(name), name)):
            if not is_head(name):
                alike[trainable[name].shape, decays[name]].append(name)
        return cls(tuple(tuple(names) for names in alike.values() if len(names) > 1))

    def stack(self, tree: Tree) -> Tree:
        """The parameters, or a whole state of the built-in optimiser."""

        def stacked(named: dict[str, Any], names: tuple[str, ...]) -> dict[str, Any]:
            parts = [named.pop(name) for name in names]
            return {names[0]: parts[0] if _is_masked(parts[0]) else _stack(parts)}

        return self._rewrite(tree, stacked)

    def unstack(self, tree: Tree) -> Tree:
        """Host arrays give views."""

        def apart(named: dict[str, Any], names: tuple[str, ...]) -> dict[str, Any]:
            whole = named[names[0]]
            if _is_masked(whole):
                return dict.fromkeys(names, whole)
            return dict(zip(names, _unstack(whole), strict=True))

        return self._rewrite(tree, apart)

    def _rewrite(self, tree: Tree, change: Callable[..., dict[str, Any]]) -> Tree:
        def is_by_name(node: object) -> bool:
            return isinstance(node, dict) and any(names[0] in node for names in self.members)

        def rewritten(node: Any) -> Any:
            if not is_by_name(node):
                return node
            named = dict(node)
            for names in self.members:
                named |= change(named, names)
            return named

        return jax.tree.map(rewritten, tree, is_leaf=is_by_name)  # type: ignore[no-any-return]


@dataclass(frozen=True)
class StateStacks:
    """The state of a method's optimiser, whatever its structure, with its small arrays stacked."""

    structure: jax.tree_util.PyTreeDef
    members: tuple[tuple[int, ...], ...]
    """The leaves of each stack, by their numbers."""

    @classmethod
    def of(cls, state: optax.OptState) -> "StateStacks":
        (leaves, structure), alike = jax.tree.flatten(state), defaultdict(list)
        for number, leaf in enumerate(leaves):
            alike[(leaf.shape, leaf.dtype) if leaf.size <= SMALL else number].append(number)
        return cls(structure, tuple(map(tuple, alike.values())))

    def stack(self, state: optax.OptState) -> list[Any]:
        leaves = jax.tree.leaves(state)
        groups = ([leaves[number] for number in numbers] for numbers in self.members)
        return [_stack(group) if group[1:] else group[0] for group in groups]

    def unstack(self, stacks: Any) -> optax.OptState:
        leaves: dict[int, Any] = {}
        for numbers, whole in zip(self.members, stacks, strict=True):
            leaves |= zip(numbers, _unstack(whole) if numbers[1:] else [whole], strict=True)
        return jax.tree.unflatten(self.structure, [leaves[number] for number in sorted(leaves)])


def unallocated_zeros(shape: tuple[int, ...], dtype: Any) -> np.ndarray:
    return np.broadcast_to(np.zeros((), dtype), shape)


def is_unallocated_zeros(array: Any) -> bool:
    is_repeated = isinstance(array, np.ndarray) and array.size > 1 and not any(array.strides)
    return is_repeated and not array.flat[0]


def _stack(parts: list[Any]) -> Any:
    if all(map(is_unallocated_zeros, parts)):
        return unallocated_zeros((len(parts), *parts[0].shape), parts[0].dtype)
    return (jnp if isinstance(parts[0], jax.Array) else np).stack(parts)


def _unstack(whole: Any) -> Any:
    return jnp.unstack(whole) if isinstance(whole, jax.Array) else whole


def _is_masked(leaf: object) -> bool:
    """optax puts this where a parameter belongs to another group."""
    return isinstance(leaf, optax.MaskedNode)
