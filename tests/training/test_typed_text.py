"""With no settings and the real MiniLM, on text as people type it."""

from dataclasses import replace

import pytest

import icsl_jax
from icsl_jax import Utterance
from icsl_jax.config.keys import ModelSettings
from icsl_jax.data import background
from icsl_jax.data.splits import Splits
from icsl_jax.data.synonyms import Synonym, Synonyms
from icsl_jax.training import auto_settings
from tests.starts import augmented
from tests.tiny import marked


def test_every_language_but_english_gets_the_multilingual_encoder(from_hub):
    from_hub(ModelSettings.encoder)
    columns = zip(*background.translations(), strict=True)
    each = (Splits([Utterance(text, "a") for text in texts], [], []) for texts in columns)
    english, *others = (auto_settings.choose({}, splits)["model.encoder"] for splits in each)
    assert english == ModelSettings.encoder
    assert set(others) == {auto_settings.MULTILINGUAL_ENCODER}
    for jargon in ("hi heya yep yup nope thx ty cya brb ok", "restart nginx , ssh to the vm"):
        splits = Splits([Utterance(word, "a") for word in jargon.split()], [], [])
        assert auto_settings.choose({}, splits)["model.encoder"] == english


def test_a_model_of_one_line_to_an_intent_has_a_scope(from_hub, tmp_path):
    from_hub(ModelSettings.encoder)
    lines = {"yes": "affirm", "hello": "greet", "👎": "deny", "👋": "bye"}
    lines |= {"will it rain today": "weather", "wake me at six": "alarm"}
    # Untrained, the cosine head already answers.
    config = {"train.learning_rate": 0, "train.max_steps": 1, "train.precision": "float32"}
    icsl_jax.train(config, tmp_path, data=[Utterance(*line) for line in lines.items()])
    model = icsl_jax.load(tmp_path)
    good = {"ｙｅｓ!!!": "affirm", "👎🏽": "deny", "👋": "bye", "is it going to rain": "weather"}
    assert [(p.intent, p.out_of_scope) for p in model.predict(good)] == [
        (intent, False) for intent in good.values()
    ]
    bad = ["sdkfj", "jkjk", "who wrote this opera", "how do I fix a leaking tap"]
    assert all(p.out_of_scope for p in model.predict(bad))


def test_politeness_a_typing_error_a_new_name_and_a_listed_intent_change_little(from_hub, tmp_path):
    from_hub(ModelSettings.encoder)
    train = [marked(f"turn off the [{each}](device)", "turn_off") for each in ("fan", "tv", "oven")]
    train += [marked(f"[{each}](name)", "inform") for each in ("Maria", "Olga", "Tom Reed")]
    train += [Utterance(text, "unsubscribe") for text in ("unsubscribe me", "stop your emails")]
    config = {"train.learning_rate": 0, "train.max_steps": 1, "train.precision": "float32"}
    polite = "Hello, I hope you are having a lovely day. Turn off the fan. Have a great weekend!"
    caught = []
    for name, listed in (("plain", ""), ("listed", ", get_a_person")):
        (path := tmp_path / f"{name}.yml").write_text(
            f"intents: [turn_off, inform, unsubscribe{listed}]"
        )
        icsl_jax.train(config | {"data.labels": str(path)}, tmp_path / name, data=train)
        model = icsl_jax.load(tmp_path / name)
        assert not any(p.out_of_scope for p in model.predict([polite, "unsubscibe me", "Thandiwe"]))
        caught.append(sum(p.out_of_scope for p in model.predict(background.with_values()[::10])))
    assert caught[1] > 0.85 * caught[0] > 100


def test_an_emoji_that_only_adorns_a_request_keeps_it_nearer_than_its_name_does(from_hub, tmp_path):
    """The encoder reads the same tokens both times, so only the scope differs."""
    from_hub(ModelSettings.encoder)
    config = {"train.learning_rate": 0, "train.max_steps": 1, "train.precision": "float32"}
    lines = [Utterance(u.text, u.intent) for u in icsl_jax.read("demo") if u.text.isascii()][::6]
    found = []
    for name, typed in (("emoji", "🍣"), ("word", "sushi")):
        train = [*lines, Utterance(f"book a table {typed}", "restaurant")]
        icsl_jax.train(config, tmp_path / name, data={"train": train})
        asked = icsl_jax.load(tmp_path / name).predict([f"good morning {typed}"])
        found.append(1 - asked[0].in_scope_confidence)
    assert found[0] < found[1] / 2


@pytest.mark.parametrize(
    ("listed", "lookups", "texts"),
    [
        ({"": {"pop": "Soda", "soda": "Soda"}}, {}, {"add pop in Oslo"}),
        ({"city": {"nyc": "new_york"}}, {}, {"add soda in nyc"}),
        ({"": {"sf": "Frisco"}}, {"city": ["Frisco"]}, {"add soda in sf", "add soda in Frisco"}),
        ({"": {"sf": "Frisco"}}, {}, set()),
    ],
)
def test_listed_synonyms_are_put_into_trains_sentences(caplog, listed, lookups, texts):
    train = [marked("add [soda](item) in [Oslo](city)", "add")]
    made = augmented(train, synonyms=Synonyms(listed), lookups=lookups)
    assert {u.text for u in made} == texts
    assert all(u.text[s.start : s.end] == s.value for u in made for s in u.slots)
    assert ("not taught" in caplog.text) == (not texts)


def test_a_synonym_is_taught_as_it_was_spelt_and_split_as_train_is():
    line = marked("打 开 [w e c h a t](app) 到 [南 京](city)", "open")
    train = [replace(line, words=tuple(line.text.split()))]
    listed = Synonyms() | Synonyms.of([Synonym("", "WeiXin", "wechat", "")])
    (made,) = augmented(train, synonyms=listed)
    assert "".join(made.words) == "打开WeiXin到南京"
    assert made.slots[0].value == "W e i X i n"
