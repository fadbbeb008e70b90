"""A pretrained encoder's tokenizer, which is all that `transformers` is used for."""

from tokenizers import Tokenizer, normalizers, pre_tokenizers, processors

from icsl_jax.errors import UserError
from icsl_jax.model.encoders.pretrained import Pretrained


def load_tokenizer(
    encoder: Pretrained, lowercase: bool = False, special_tokens: bool = True
) -> Tokenizer:
    """The encoder's tokenizer. Both options are built into it, so they are saved with it."""
    from transformers import AutoConfig, AutoTokenizer

    try:
        config = type(AutoConfig.for_model(encoder.model_type)).from_pretrained(encoder.folder)
        loaded = AutoTokenizer.from_pretrained(
            encoder.folder, config=config, trust_remote_code=False
        )
        tokenizer = Tokenizer.from_str(loaded.backend_tokenizer.to_str())
    except Exception as error:  # `tokenizers` raises nothing narrower.
        raise UserError(
            f"The tokenizer in {encoder.folder} cannot be loaded as a fast tokenizer: {error}"
        ) from None
    if tokenizer.get_vocab_size() > encoder.architecture.vocab_size:
        raise UserError(
            f"The tokenizer in {encoder.folder} has {tokenizer.get_vocab_size()} pieces, but the "
            f"encoder has {encoder.architecture.vocab_size}. Use the tokenizer that the encoder "
            "was trained with."
        )
    if isinstance(tokenizer.pre_tokenizer, pre_tokenizers.ByteLevel):
        # Words are tokenized one by one, and the encoder knows each with its leading space.
        tokenizer.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=True)
    if lowercase:
        steps = [normalizers.Lowercase(), tokenizer.normalizer]
        tokenizer.normalizer = normalizers.Sequence([step for step in steps if step is not None])
    if not special_tokens:
        tokenizer.post_processor = processors.Sequence([])
    return tokenizer
