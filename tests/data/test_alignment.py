import pytest
from hypothesis import given
from hypothesis import strategies as st
from tokenizers import Tokenizer, models, normalizers, pre_tokenizers
from transformers import AutoTokenizer

from icsl_jax import Utterance
from icsl_jax.data.alignment import Aligner
from icsl_jax.data.examples import labelled_examples
from icsl_jax.data.labels import Labels
from icsl_jax.data.word_rules import choose_splitting
from icsl_jax.data.words import Splitting
from icsl_jax.model.encoders.pretrained import find_encoder
from icsl_jax.model.encoders.tokenizer import load_tokenizer
from tests.tiny import VOCABULARY, marked

WORDS = st.lists(
    st.sampled_from(["fly", "Oslo's", "5:30pm", "İzmir", "北京", "x" * 30]), min_size=1, max_size=12
)


@pytest.fixture(scope="module")
def tokenizer(encoder):
    return load_tokenizer(find_encoder(str(encoder)))


@pytest.fixture(scope="module")
def oracle(encoder):
    return AutoTokenizer.from_pretrained(encoder)


def split(words):
    return Utterance(" ".join(words), words=tuple(words))


@given(words=WORDS)
def test_ids_and_first_pieces_are_those_of_transformers(tokenizer, oracle, words):
    (window,) = Aligner(tokenizer, Splitting("spaces"), 512).align(split(words)).windows
    expected = oracle(words, is_split_into_words=True)
    assert window.ids == expected["input_ids"]
    assert window.first_pieces == [expected.word_ids().index(word) for word in range(len(words))]


@given(words=WORDS, max_length=st.integers(4, 24))
def test_windows_give_each_word_one_first_token_and_cut_nothing(tokenizer, words, max_length):
    (whole,) = Aligner(tokenizer, Splitting("spaces"), 512).align(split(words)).windows
    windows = Aligner(tokenizer, Splitting("spaces"), max_length).align(split(words)).windows
    assert [w.ids[first] for w in windows for first in w.first_pieces] == [
        whole.ids[first] for first in whole.first_pieces
    ]
    assert {len(window.ids) for window in windows} == {min(max_length, len(whole.ids))}
    assert {(window.ids[0], window.ids[-1]) for window in windows} == {
        (whole.ids[0], whole.ids[-1])
    }
    assert whole.ids[-len(windows[-1].ids) + 1 :] == windows[-1].ids[1:]
    assert all(0 < first < len(w.ids) - 1 for w in windows for first in w.first_pieces)


@pytest.mark.parametrize("splitting", ["spaces", "characters"])
@pytest.mark.parametrize("word", ["\u200b", "\ufffd"])
def test_a_word_with_no_tokens_gets_the_unknown_one(tokenizer, splitting, word):
    (window,) = (
        Aligner(tokenizer, Splitting(splitting), 64).align(split(["fly", word, "Oslo"])).windows
    )
    assert [VOCABULARY[window.ids[first]] for first in window.first_pieces] == [
        "fly",
        "[UNK]",
        "oslo",
    ]


def test_typed_special_tokens_are_ordinary_words(tokenizer):
    (window,) = Aligner(tokenizer, Splitting("spaces"), 64).align(split(["[SEP]", "[PAD]"])).windows
    assert "".join(VOCABULARY[token] for token in window.ids) == "[CLS][s##e##p][p##a##d][SEP]"


def test_tags_sit_on_first_tokens_and_unknown_labels_are_masked(tokenizer, caplog):
    data = [marked("to [Köln Oslo](city)'s", "a"), Utterance("hello"), marked("[Os](city)lo", "a")]
    examples = labelled_examples(
        data, Aligner(tokenizer, Splitting("characters"), 64), Labels.from_data(data, "joined")
    )
    assert examples.tags.tolist() == [
        -1,
        0,
        1,
        -1,
        -1,
        -1,
        2,
        0,
        0,
        -1,
        *[-1, -1, -1],
        *[-1, 1, -1],
    ]
    assert examples.intents.tolist() == [0, -1, 0]
    assert "starts or ends inside a word: 1" in caplog.text


def test_a_sentencepiece_words_tag_sits_on_its_own_lone_space():
    pieces = ["<pad>", "<unk>", "▁", "▁to", "北", "京"]
    tokenizer = Tokenizer(models.Unigram([(piece, -1.0) for piece in pieces], unk_id=1))
    tokenizer.normalizer = normalizers.Replace("\u200b", "")
    tokenizer.pre_tokenizer = pre_tokenizers.Metaspace()
    (window,) = (
        Aligner(tokenizer, Splitting("spaces"), 64).align(split(["to", "北京", "\u200b"])).windows
    )
    assert [pieces[piece] for piece in window.ids] == ["▁to", "▁", "北", "京", "<unk>"]
    assert window.first_pieces == [0, 1, 4]


@pytest.mark.parametrize(
    ("typed", "read"),
    [
        ("ｆｌｙ ２０", "fly 20"),
        ("𝐟𝐥𝐲", "fly"),
        ("👍", "thumbs up sign"),
        ("👎🏽 ❤️", "thumbs down sign heavy black heart"),
        ("fly!!!! now?!", "fly! now?"),
        ("🙂", "[UNK]"),
    ],
)
def test_what_the_tokenizer_lacks_is_read_in_plain_characters(tokenizer, typed, read):
    splitting = choose_splitting([Utterance("a")])
    names = Aligner(tokenizer, splitting, 64).name_unknown_symbols(["👍 $ 👎🏽", "❤️ 1️⃣"])
    assert list(names) == ["\u20e3", "❤", "👍", "👎"]
    (window,) = (
        Aligner(tokenizer, splitting, 64, symbol_names=names).align(Utterance(typed)).windows
    )
    assert window.ids == ([2, 1, 3] if read == "[UNK]" else tokenizer.encode(read).ids)
