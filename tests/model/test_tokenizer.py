"""A user's own tokenizer.json, read word by word."""

import json

import pytest
from tokenizers import Regex, Tokenizer, models, normalizers, pre_tokenizers, trainers

from icsl_jax import UserError, Utterance
from icsl_jax.data.alignment import Aligner
from icsl_jax.data.word_rules import choose_splitting
from icsl_jax.model.encoders.pretrained import find_encoder
from icsl_jax.model.encoders.tokenizer import load_tokenizer
from tests import tiny

TEXT = "fly to the Zürich 42 fort, or Oslo-Lima at 5:30 去北京"


def loaded(folder, tokenizer):
    tiny.write_encoder(folder, vocab_size=1000)
    tokenizer.save(str(folder / "tokenizer.json"))
    (folder / "tokenizer_config.json").write_text(json.dumps({"tokenizer_class": "BertTokenizer"}))
    return load_tokenizer(find_encoder(str(folder)))


def test_its_own_steps_are_kept(tmp_path):
    tiny.write_tokenizer(tmp_path)
    own = Tokenizer.from_file(str(tmp_path / "tokenizer.json"))
    own.normalizer = normalizers.Sequence([normalizers.NFKC(), own.normalizer])
    assert loaded(tmp_path, own).encode("ｆｌｙ").tokens == ["[CLS]", "fly", "[SEP]"]


def learnt_bpe(normalizer, pre_tokenizer):
    tokenizer = Tokenizer(models.BPE())
    tokenizer.normalizer = normalizer
    tokenizer.pre_tokenizer = pre_tokenizer
    tokenizer.train_from_iterator(
        [TEXT, f"a {TEXT}", "a"], trainers.BpeTrainer(show_progress=False)
    )
    return tokenizer


def cutting(space):
    return pre_tokenizers.Split(Regex(rf"{space}?(\p{{Han}}|\p{{L}}+|\d+|\S)"), "isolated")


BYTES = pre_tokenizers.ByteLevel(add_prefix_space=False, use_regex=False)


@pytest.mark.parametrize(
    ("normalizer", "steps"),
    [
        (normalizers.Strip(), [cutting(" "), BYTES]),
        (normalizers.Replace(" ", "▁"), [cutting("▁")]),
        *(
            (None, [pre_tokenizers.Metaspace(prepend_scheme=scheme), cutting("▁")])
            for scheme in ("never", "first", "always")
        ),
    ],
)
def test_words_after_the_first_get_the_tokens_of_the_whole_sentence(tmp_path, normalizer, steps):
    own = learnt_bpe(normalizer, pre_tokenizers.Sequence(steps))
    aligner = Aligner(loaded(tmp_path, own), choose_splitting([Utterance(TEXT)]), 96)
    (window,) = aligner.align(Utterance(TEXT)).windows
    assert window.ids[window.first_pieces[1] :] == own.encode(TEXT).ids[len(own.encode("fly")) :]


def test_tokens_that_span_words_are_refused(tmp_path):
    with pytest.raises(UserError, match="span several words"):
        loaded(tmp_path, learnt_bpe(None, pre_tokenizers.Split(",", "isolated")))
