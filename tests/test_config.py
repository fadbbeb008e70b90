import re
import runpy

import pytest

from icsl_jax import UserError, default_config, load_config
from icsl_jax.config.files import NAMED_CONFIGS
from icsl_jax.config.keys import Settings
from icsl_jax.config.settings import KEYS, make_settings
from tests.commands import ROOT


@pytest.mark.parametrize("path", sorted(NAMED_CONFIGS.glob("*.py")), ids=lambda path: path.stem)
def test_each_config_loads_by_name_and_by_file(path):
    assert load_config(path.stem) == load_config(path)
    assert load_config(path).data.name or load_config(path).data.label_sets


def test_overrides_are_converted_from_text():
    config = load_config(
        "demo", {"train.epochs": "3", "train.learning_rate": "1e-5", "train.remat": "False"}
    )
    assert (config.train.epochs, config.train.learning_rate, config.train.remat) == (3, 1e-5, False)


def test_the_default_config_gives_the_default_settings():
    assert make_settings(default_config()) == make_settings({}) == Settings()


@pytest.mark.parametrize(
    ("key", "value", "message"),
    [
        ("train.epoch", 3, "Did you mean train.epochs"),
        ("epochs", 3, "Did you mean train.epochs"),
        ("trian.epochs", 3, "Did you mean train.epochs"),
        ("train.epochs", 0, "at least 1"),
        ("train.epochs", "2.5", "whole number"),
        ("train.learning_rate", "nan", "must be a number"),
        ("model.dropout", 1, "below 1"),
        ("train.batching", "packed", "pack, bucket, pad"),
        ("train.remat", "maybe", "true or false"),
        ("model.encoder", 3, "must be text"),
    ],
)
def test_a_bad_setting_names_the_fix(key, value, message):
    with pytest.raises(UserError, match=message):
        make_settings({key: value})


@pytest.mark.parametrize(
    ("body", "message"),
    [
        ("c = default_config()\n    c.train.epoch = 3\n    return c", "Did you mean train.epochs"),
        ("c = default_config()\n    c.trian.epochs = 3\n    return c", "line 4: AttributeError"),
        ("c = default_config()", "must define get_config"),
        ("return (", "SyntaxError"),
    ],
)
def test_a_bad_config_file_is_named(tmp_path, body, message):
    path = tmp_path / "mine.py"
    path.write_text(f"from icsl_jax import default_config\ndef get_config():\n    {body}\n")
    with pytest.raises(UserError, match=f"mine.py: .*{message}"):
        load_config(path)


def test_a_config_may_state_only_what_differs(tmp_path):
    path = tmp_path / "mine.py"
    path.write_text(
        "import ml_collections as m\ndef get_config():\n    return m.ConfigDict({'seed': 4})"
    )
    assert make_settings(load_config(path)) == Settings(seed=4)


def test_the_docs_give_every_key_with_its_default():
    page = (ROOT / "docs/config.md").read_text("utf-8")
    assert page == runpy.run_path(str(ROOT / "docs/write_keys.py"))["page"](), "Run: make docs"
    rows = dict(
        re.findall(
            r"^\| `([\w.]+)` \| `?([^`|]*)`? ?\|",
            page.partition("## Keys")[2],
            re.M,
        )
    )
    assert rows.keys() == KEYS.keys()
    assert make_settings({key: value.strip() for key, value in rows.items()}) == Settings()
