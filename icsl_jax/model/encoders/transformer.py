"""The encoder over packed rows: its embeddings, what its layers know of positions, and their stack.

Segment ids are the one source of attention masks and positions. An utterance's tokens lie side by
side, so in a packed row their distance is that of their columns.
"""

from collections.abc import Callable
from functools import partial
from typing import Any

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Int

from icsl_jax.model.dense import Dense, bert_init
from icsl_jax.model.dropout import draw_seeds, dropout
from icsl_jax.model.encoders import deberta, layer, mpnet
from icsl_jax.model.pooling import Tokens, make_attention_mask
from icsl_jax.model.spec import Architecture


class Encoder(nn.Module):
    architecture: Architecture
    dropout: float = 0.0
    bfloat16: bool = False
    remat: bool = False

    @nn.compact
    def __call__(
        self,
        words: Tokens,
        segments: Int[Array, "rows width"],
        is_context: Bool[Array, "rows width"] | None = None,
        adapt: Callable[[int, Tokens], Tokens] | None = None,
    ) -> list[Tokens]:
        """From the tokens' word embeddings: the first layer's input, then each layer's output.

        `adapt` changes each of those, which it knows by its place among them.
        """
        size = self.architecture
        seeds = draw_seeds(self, 3 * size.num_hidden_layers + 1)
        attention_mask = make_attention_mask(segments)
        positions = jnp.where(segments > 0, jnp.tril(attention_mask, -1).sum(-1), 0)

        x = dropout(self._embed(words, positions, is_context), self.dropout, seeds[-1])
        if size.embedding_size:
            x = Dense(size.hidden_size, name="project")(x)
        x = adapt(0, x) if adapt else x

        is_rotary = size.family == "modernbert"
        apply: Any = layer.apply_rotary_layer if is_rotary else layer.apply_layer
        apply = partial(apply, size, self.dropout)
        if self.remat:
            apply = jax.checkpoint(apply)
        numbers = range(size.num_hidden_layers)  # `lax.scan` would slow a CPU's step by 15%.
        params = [self.param(f"layer_{i}", layer.init_layer, size) for i in numbers]
        inputs = x.astype(jnp.bfloat16) if self.bfloat16 else x
        if is_rotary:
            everywhere, nearby = self._rotary(attention_mask, positions)
            states = [x]
            for i in numbers:
                rotary = nearby if i % size.global_attn_every_n_layers else everywhere
                x, inputs = apply(params[i], x, inputs, rotary, seeds[3 * i : 3 * i + 3])
                if adapt:
                    x = adapt(i + 1, x)
                    inputs = layer.scaled_norm(size, params[i]["output_norm"], x).astype(
                        inputs.dtype
                    )
                states.append(x)
            states[-1] = inputs
        else:
            states, relative = [inputs], self._relative(segments.shape[1])
            for i in numbers:
                own_seeds = seeds[3 * i : 3 * i + 3]
                x = apply(params[i], states[-1], attention_mask, own_seeds, **relative)
                states.append(adapt(i + 1, x.astype(jnp.float32)).astype(x.dtype) if adapt else x)
        return [state.astype(jnp.float32) for state in states]

    @nn.nowrap
    def _embed(
        self,
        words: Tokens,
        positions: Int[Array, "rows width"],
        is_context: Bool[Array, "rows width"] | None,
    ) -> Tokens:
        size, x = self.architecture, words
        embed = partial(nn.Embed, features=size.word_size, embedding_init=bert_init)
        if size.type_vocab_size:
            types = embed(size.type_vocab_size, name="types").embedding
            if is_context is None or len(types) < 2:
                x += types[:1]
            else:
                x += jnp.where(is_context.reshape(-1, 1), types[1:2], types[:1])
        if size.family in ("bert", "mpnet"):
            x += embed(size.max_position_embeddings, name="positions")(positions.ravel())
        has_bias = size.family != "modernbert"
        return nn.LayerNorm(size.layer_norm_eps, use_bias=has_bias, name="norm")(x)

    @nn.nowrap
    def _relative(self, width: int) -> dict[str, Array]:
        """What every layer of MPNet or DeBERTa is told of the distances in a row."""
        size = self.architecture
        embed = partial(nn.Embed, embedding_init=bert_init, name="relative")
        if size.family == "mpnet":
            heads = size.num_attention_heads
            table = embed(size.position_buckets, heads).embedding
            by_distance = table[mpnet.buckets(np.arange(1 - width, width + 1))].T
            by_query = jnp.broadcast_to(by_distance[None, :, None], (1, heads, width, 2 * width))
            return {"bias": layer.by_pair(by_query)}
        if size.family == "deberta":
            table = embed(2 * size.position_buckets, size.hidden_size).embedding
            norm = nn.LayerNorm(size.layer_norm_eps, name="relative_norm")
            return {"distances": norm(table[deberta.buckets(np.arange(-width, width + 1), size)])}
        return {}

    @nn.nowrap
    def _rotary(
        self, attention_mask: Bool[Array, "rows width width"], positions: Int[Array, "rows width"]
    ) -> tuple[layer.Rotary, layer.Rotary]:
        """For ModernBERT's global layers, and for its local ones."""
        size, columns = self.architecture, np.arange(positions.shape[1])
        depth = size.hidden_size // size.num_attention_heads

        def rotary(mask: Array, theta: float) -> layer.Rotary:
            frequencies = (theta ** -(np.arange(0, depth, 2) / depth)).astype(np.float32)
            angles = positions[:, None, :, None] * frequencies[None, None, None]
            return layer.Rotary(mask, jnp.cos(angles), jnp.sin(angles))

        is_near = np.abs(columns[:, None] - columns[None]) <= size.local_attention // 2
        everywhere = rotary(attention_mask, size.global_rope_theta)
        return everywhere, rotary(attention_mask & is_near[None], size.local_rope_theta)
