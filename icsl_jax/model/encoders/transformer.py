"""The encoder over packed rows. Segment ids are the one source of attention masks and positions."""

from functools import partial

import flax.linen as nn
import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, Int

from icsl_jax.model.dense import Dense, bert_init
from icsl_jax.model.dropout import draw_seeds, dropout
from icsl_jax.model.encoders import layer, rotary_layer
from icsl_jax.model.encoders.layer import Pieces
from icsl_jax.model.encoders.relative import distance_bias, distance_embeddings
from icsl_jax.model.pooling import make_attention_mask
from icsl_jax.model.spec import Architecture


class Encoder(nn.Module):
    architecture: Architecture
    dropout: float = 0.0
    bfloat16: bool = False
    remat: bool = False

    @nn.compact
    def __call__(
        self, words: Float[Array, "rows*width hidden"], segments: Int[Array, "rows width"]
    ) -> list[Float[Array, "rows*width hidden"]]:
        """From the pieces' word embeddings: the first layer's input, then each layer's output."""
        size = self.architecture
        seeds = draw_seeds(self, 3 * size.num_hidden_layers + 1)
        attention_mask = make_attention_mask(segments)
        positions = jnp.where(segments > 0, jnp.tril(attention_mask, -1).sum(-1), 0)

        x = dropout(self._embed(words, positions), self.dropout, seeds[-1])
        if size.embedding_size:
            x = Dense(size.hidden_size, name="project")(x)

        is_rotary = size.family == "modernbert"
        kind = rotary_layer if is_rotary else layer
        plain = partial(kind.apply_layer, size, self.dropout)
        apply = jax.checkpoint(plain) if self.remat else plain
        params = [
            self.param(f"layer_{i}", kind.init_layer, size) for i in range(size.num_hidden_layers)
        ]
        own_seeds = [seeds[3 * i : 3 * i + 3] for i in range(len(params))]
        inputs = x.astype(jnp.bfloat16) if self.bfloat16 else x
        if is_rotary:
            states, reaches = [x], rotary_layer.reaches(size, attention_mask, positions)
            for own, reach, its_seeds in zip(params, reaches, own_seeds, strict=True):
                x, inputs = apply(own, x, inputs, reach, its_seeds)
                states.append(x)
            states[-1] = inputs
        else:
            states, relative = [inputs], self._relative(segments.shape[1])
            for own, its_seeds in zip(params, own_seeds, strict=True):
                states.append(apply(own, states[-1], attention_mask, its_seeds, **relative))
        return [state.astype(jnp.float32) for state in states]

    @nn.nowrap
    def _embed(self, words: Pieces, positions: Int[Array, "rows width"]) -> Pieces:
        size, x = self.architecture, words
        embed = partial(nn.Embed, features=size.word_size, embedding_init=bert_init)
        if size.type_vocab_size:
            x += embed(size.type_vocab_size, name="types").embedding[:1]
        if size.family in ("bert", "mpnet"):
            x += embed(size.max_position_embeddings, name="positions")(positions.ravel())
        has_bias = size.family != "modernbert"
        return nn.LayerNorm(size.layer_norm_eps, use_bias=has_bias, name="norm")(x)

    @nn.nowrap
    def _relative(self, width: int) -> dict[str, Array]:
        """What every layer of this family is told of the distances in a row."""
        size, embed = (
            self.architecture,
            partial(nn.Embed, embedding_init=bert_init, name="relative"),
        )
        if size.family == "mpnet":
            table = embed(size.position_buckets, size.num_attention_heads).embedding
            return {"bias": distance_bias(table, width)}
        if size.family == "deberta":
            table = embed(2 * size.position_buckets, size.hidden_size).embedding
            norm = nn.LayerNorm(size.layer_norm_eps, name="relative_norm")
            return {"distances": norm(distance_embeddings(table, width, size))}
        return {}
