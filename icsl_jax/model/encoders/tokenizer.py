"""A pretrained encoder's tokenizer. `transformers` is used only where that is no tokenizer.json."""

import logging
from pathlib import Path

from tokenizers import Tokenizer, normalizers, pre_tokenizers, processors

from icsl_jax.data.alignment import special_ids_around
from icsl_jax.errors import UserError, require_extra
from icsl_jax.model.encoders.pretrained import Pretrained, read_json

logger = logging.getLogger(__name__)
_WHOLE, _OPTIONS = "tokenizer.json", "tokenizer_config.json"


def load_tokenizer(
    encoder: Pretrained,
    lowercase: bool = False,
    special_tokens: bool = True,
    given: Tokenizer | None = None,
) -> Tokenizer:
    """The encoder's tokenizer, or the `given` one. Both options are built in, and saved with it."""
    tokenizer = given or _as_its_makers_use_it(encoder, lowercase)
    # Words are tokenized one by one, and the encoder knows each with its leading space.
    if isinstance(tokenizer.pre_tokenizer, pre_tokenizers.ByteLevel):
        tokenizer.pre_tokenizer.add_prefix_space = True
    elif not given:
        _restore_leading_spaces(tokenizer, encoder)
    if not lowercase and _loses_capitals(tokenizer):
        is_whole = (encoder.folder / _WHOLE).is_file()
        logger.warning(
            "The tokenizer in %s lower-cases text, though its tokens have capitals. If the encoder "
            "is cased, set %s to false in its %s.",
            encoder.folder,
            *(("lowercase", _WHOLE) if is_whole else ("do_lower_case", _OPTIONS)),
        )
    if lowercase:
        steps = [normalizers.Lowercase(), tokenizer.normalizer]
        tokenizer.normalizer = normalizers.Sequence([step for step in steps if step is not None])
    if not special_tokens:
        tokenizer.post_processor = processors.Sequence([])
    return tokenizer


def add_prompt(tokenizer: Tokenizer, encoder: Pretrained, prompt: str, lowercase: bool) -> int:
    """Put it among the special tokens before a text, so that it is saved and nothing tags it.

    Gives how many first tokens sentence-transformers counts as the prompt.
    """
    makers = _as_its_makers_use_it(encoder, lowercase)
    prompt = prompt.lower() if lowercase else prompt
    # Its last space goes with the first word, as each word's own does.
    own, whole = (
        makers.encode(text, add_special_tokens=False).ids
        for text in (prompt.removesuffix(" "), prompt)
    )
    before, after = special_ids_around(tokenizer)
    parts = {"before": [*before, *own], "after": after}
    special = [
        {"id": name, "ids": ids, "tokens": list(map(tokenizer.id_to_token, ids))}
        for name, ids in parts.items()
    ]
    tokenizer.post_processor = processors.TemplateProcessing("before $A after", None, special)
    return len(before) + len(whole)


def _as_its_makers_use_it(encoder: Pretrained, lowercase: bool) -> Tokenizer:
    file, options = encoder.folder / _WHOLE, encoder.folder / _OPTIONS
    tokenizer = read_tokenizer(encoder, file if file.is_file() else None)
    is_stated = file.is_file() or (options.is_file() and "do_lower_case" in read_json(options))
    is_bert = isinstance(tokenizer.normalizer, normalizers.BertNormalizer)
    if is_bert and not (is_stated or lowercase) and _loses_capitals(tokenizer):
        tokenizer.normalizer.lowercase = False
    if tokenizer.get_vocab_size() > encoder.architecture.vocab_size:
        raise UserError(
            f"The tokenizer in {encoder.folder} has {tokenizer.get_vocab_size()} tokens, but the "
            f"encoder has {encoder.architecture.vocab_size}. Use the tokenizer that the encoder "
            "was trained with."
        )
    tokenizer.no_padding()
    tokenizer.no_truncation()
    return tokenizer


def _restore_leading_spaces(tokenizer: Tokenizer, encoder: Pretrained) -> None:
    """Found by trying, since any step may be the one that reads spaces."""

    def ids(text: str) -> list[int]:
        return list(tokenizer.encode(text, add_special_tokens=False).ids)

    words, own = ["fly", "to", "the", "Zürich", "42"], tokenizer.normalizer
    sentence = ids(" ".join(words))[len(ids(words[0])) :]
    space, steps = normalizers.Prepend(" "), [own] if own else []
    for tried in (None, [*steps, space], [space, *steps]):
        tokenizer.normalizer = normalizers.Sequence(tried) if tried else own
        if [token for word in words[1:] for token in ids(word)] == sentence:
            return
    raise UserError(
        f"The tokenizer in {encoder.folder} has tokens that span several words, so a word may have "
        "none of its own to tag. Use another encoder."
    )


def read_tokenizer(encoder: Pretrained, file: Path | None) -> Tokenizer:
    """With no file, `transformers` builds it from tokenizer_config.json, and guesses the rest."""
    if encoder.vocabularies() == ["spm.model"]:
        require_extra("sentencepiece", "sentencepiece")
    try:
        if file:
            return Tokenizer.from_file(str(file))
        from transformers import AutoConfig, AutoTokenizer

        folder = encoder.folder
        config = type(AutoConfig.for_model(encoder.model_type)).from_pretrained(folder)
        built = AutoTokenizer.from_pretrained(folder, config=config, trust_remote_code=False)
        return Tokenizer.from_str(built.backend_tokenizer.to_str())
    except Exception as error:  # `tokenizers` raises nothing narrower.
        raise UserError(
            f"The tokenizer in {encoder.folder} cannot be loaded as a fast tokenizer: {error}"
        ) from None


def _loses_capitals(tokenizer: Tokenizer) -> bool:
    if not tokenizer.normalizer or "A" in tokenizer.normalizer.normalize_str("A"):
        return False
    vocabulary = tokenizer.get_vocab()
    return sum(token[:1].isupper() for token in vocabulary) > 0.05 * len(vocabulary)
