"""What a method imports, and what its keys name, are part of its run."""

import json
import shutil
import sys
from pathlib import Path

import jax
import pytest

import icsl_jax
from icsl_jax import UserError
from icsl_jax.config.method_file import read_method, resolve_method
from icsl_jax.config.settings import make_settings
from icsl_jax.training.resolve import resolve_config
from icsl_jax.training.saving import save_model
from icsl_jax.training.train import prepare
from tests import commands, tiny
from tests.alike import as_evaluated

HOOK = "\ndef make_schedule(config, steps): return {}\n"
METHOD = """
from pathlib import Path
import flax.linen as nn, optax
from helper import Heads

def get_config(): return {"rate": "", "scale": ""}

def make_heads(spec, config): return Heads(spec, float(Path(config.method.scale).read_text()))

def make_schedule(config, steps):
    from lib.rates import FACTOR
    return optax.constant_schedule(FACTOR * float(Path(config.method.rate).read_text()))
"""
HELPER = """
from pathlib import Path
import flax.linen as nn

BIAS = float(Path(__file__).with_name("bias.txt").read_text())

def secret(): return Path(__file__).with_name("private.txt").read_text()

class Heads(nn.Module):
    spec: object
    scale: float
    @nn.compact
    def __call__(self, encoded, batch):
        intents = BIAS + self.scale * nn.Dense(self.spec.num_intents)(encoded.pooled)
        return intents, nn.Dense(self.spec.num_tags, name="slot_head")(encoded.states)
"""


def write(files):
    for name, text in files.items():
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        Path(name).write_text(text)


@pytest.fixture(autouse=True)
def _in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", list(sys.path))


@pytest.mark.parametrize(
    ("method", "files"),
    [
        ("import helper" + HOOK.format("helper.X"), {"a/helper.py": "X = 1"}),
        ("from . import helper" + HOOK.format("helper.X"), {"a/helper.py": "X = 1"}),
        ("from b import *" + HOOK.format("X"), {"a/b.py": "from c import X", "a/c.py": "X = 1"}),
        ("import p.q.r as r" + HOOK.format("r.X"), {"a/p/q/r.py": "X = 1"}),
        (
            "from p import X" + HOOK.format("X"),
            {
                "a/p/__init__.py": "from .q.r import X",
                "a/p/q/r.py": "from .. import s; X = s.X",
                "a/p/s.py": "X = 1",
            },
        ),
        ("def make_schedule(config, steps):\n from p import q\n return q.X", {"a/p/q.py": "X = 1"}),
        (
            "import importlib.util"
            + HOOK.format("importlib.util and importlib.import_module('b').X"),
            {"a/b.py": "X = 1"},
        ),
        ("from ..here import X" + HOOK.format("X"), {"here.py": "X = 1"}),
        ("import here" + HOOK.format("here.X"), {"here.py": "X = 1"}),
        (
            "import sys; sys.path.append('b')\nimport far" + HOOK.format("far.X"),
            {"b/far.py": "X = 1"},
        ),
        (
            "import types; b = types.ModuleType('b'); b.__file__ = 'a/b.py'\n"
            "exec(open(b.__file__).read(), vars(b))" + HOOK.format("b.X"),
            {"a/b.py": "X = 1"},
        ),
    ],
)
def test_an_edit_to_an_imported_file_is_run_and_hashed(method, files):
    write({"a/m.py": method, **files})
    first = read_method(Path("a/m.py"))
    assert read_method(Path("a/m.py")) is first
    assert len(first.hashes()) == 1 + len(files)
    write({list(files)[-1]: "X = 2"})
    second = read_method(Path("a/m.py"))
    assert [each.parts[0].hooks["make_schedule"](None, 0) for each in (first, second)] == [1, 2]
    assert first.hashes() != second.hashes()


def test_helpers_stay_apart_from_each_other_and_from_the_libraries():
    method = "import helper, random, filelock" + HOOK.format(
        "helper.X, random.Random, filelock.Timeout"
    )
    write({"a/m.py": method, "a/helper.py": "X = 1", "b/m.py": method, "b/helper.py": "X = 2"})
    write({"a/random.py": "1 / 0", "a/filelock/notes.txt": ""})
    methods = [read_method(Path(folder, "m.py")) for folder in "ab"]
    assert [each.parts[0].hooks["make_schedule"](None, 0)[0] for each in methods] == [1, 2]
    assert list(methods[0].hashes()) == ["method", "method imports helper.py"]
    assert "helper" not in sys.modules


def test_a_key_names_a_file_or_a_folder_but_a_word_does_not():
    keys = {"a": "table.txt", "b": "near.txt", "c": "data/", "d": "data", "e": "/", "f": "x" * 999}
    keys |= {"g": "table.txt, near.txt", "h": "table.txt,mean"}
    write({"m/m.py": f"def get_config(): return {keys}", "table.txt": "", "m/near.txt": ""})
    write({"data/one": "1"})
    settings = make_settings({"method.path": "m/m.py"})
    before = resolve_method(settings)[1].hashes()
    assert list(before) == ["method", *(f"method.{k}" for k in ("a", "b", "c", "g (1)", "g (2)"))]
    write({"data/one": "2"})
    after = resolve_method(settings)[1].hashes()
    assert [name for name in before if before[name] != after[name]] == ["method.c"]


def test_what_a_run_could_not_watch_is_refused():
    late = "import sys\ndef make_schedule(config, steps):\n sys.path.append('lib'); import far"
    write({"a/m.py": late, "lib/far.py": "", "a/w.txt": "1", "w.txt": "2"})
    with pytest.raises(ImportError, match="Import far at the top"):
        read_method(Path("a/m.py")).parts[0].hooks["make_schedule"](None, 0)
    write({"a/m.py": "def get_config(): return {'table': 'w.txt'}"})
    with pytest.raises(UserError, match=r"could mean .*/w\.txt or .*/a/w\.txt"):
        resolve_method(make_settings({"method.path": "a/m.py"}))


def test_heads_that_would_not_work_in_the_saved_model_are_refused_before_training(shallow_config):
    method = METHOD.replace("config.method.scale", "Path(__file__).parent / 'sub' / 'scale.txt'")
    write({"m.py": method, "helper.py": HELPER, "sub/scale.txt": "2", "bias.txt": "1"})
    with pytest.raises(UserError, match="would not work in the saved model"):
        icsl_jax.train(shallow_config | {"method.path": "m.py"}, "run")
    assert not Path("run").exists()


@pytest.mark.parametrize(
    "reading", ["Path(f'{config.method.names}').exists() or print()", "open(config.method.names)"]
)
def test_a_model_has_a_file_that_its_code_would_do_without(shallow_config, reading):
    method = f"""
from pathlib import Path
from icsl_jax.method import default_decode
def get_config(): return {{"names": "names.txt", "private": "private.txt"}}
def decode(output, words, spec, config):
    try: {reading}
    except Exception: pass
    return default_decode(output, words, spec, config)
"""
    write({"m.py": method, "names.txt": "", "private.txt": ""})
    setup = prepare(resolve_config(shallow_config | {"method.path": "m.py"}))[0]
    assert setup.shipped == {"method.names"}


def test_a_name_of_a_newer_hook_is_a_helper_unless_it_has_the_hooks_parameters():
    method = """
import json as annotate
from helper import *
batches = 4
def prepare(path, config): return path
def context(utterance, config): return 1
def adapt(params, layer, states, batch, config, prepared): return states
def loss(forward, params, batch, key, config, *, state, prepared): return context(batch, config)
TABLE = prepare("a", None)
"""
    write({"m.py": method, "helper.py": "def after_epoch(a, b, c): pass"})
    found = read_method(Path("m.py"))
    assert list(found.parts[0].hooks) == ["adapt", "loss"]
    with pytest.raises(UserError, match="its context may be a hook or a helper"):
        found.check_has_no_doubt()
    write({"m.py": method.replace("context(utterance, config)", "context(batch, config)")})
    read_method(Path("m.py")).check_has_no_doubt()


@pytest.mark.parametrize(
    "hook", ["prepare(train, config)", "adapt(params, layer, states, batch, config, state)"]
)
def test_an_unused_function_with_a_hooks_name_must_have_its_form(hook):
    write({"m.py": f"def {hook}: pass" + HOOK.format(1)})
    with pytest.raises(UserError, match="must be a function of this form"):
        read_method(Path("m.py"))


def test_a_file_that_the_method_makes_for_itself_is_no_change(config):
    schedule = "open(config.method.cache, 'a').close() or (lambda step: 0.001)"
    write({"m.py": "def get_config(): return {'cache': 'prior.npy'}" + HOOK.format(schedule)})
    config = config | {"method.path": "m.py", "train.max_steps": 1}
    assert icsl_jax.train(config, "run") == icsl_jax.train(config, "run")


def test_heads_can_read_their_file_when_test_needs_a_new_program(shallow_config, monkeypatch):
    """By then the model's copy of that file has moved from where it was first loaded."""

    def save_and_forget(*arguments):
        saved = save_model(*arguments)
        jax.clear_caches()
        return saved

    monkeypatch.setattr("icsl_jax.training.run.save_model", save_and_forget)
    write({"m.py": METHOD.partition("def make_schedule")[0], "helper.py": HELPER})
    write({"scale.txt": "2", "bias.txt": "1"})
    keys = {"method.path": "m.py", "method.scale": "scale.txt", "train.max_steps": 2}
    test = as_evaluated(icsl_jax.train(shallow_config | keys, "run"))
    assert icsl_jax.evaluate("run", shallow_config["data.path"], trust_code=True) == test


def test_a_run_keeps_copies_and_a_model_only_what_its_heads_need(shallow_config, tmp_path):
    files = {"acme/m.py": METHOD, "acme/helper.py": HELPER, "acme/lib/rates.py": "FACTOR = 1"}
    files |= {"acme/rate.txt": "0.003", "acme/scale.txt": "2", "acme/bias.txt": "1"}
    files |= {"acme/private.txt": ""}
    write(files)
    keys = {f"method.{key}": f"acme/{key}.txt" for key in ("rate", "scale")}
    config = shallow_config | keys | {"method.path": "acme/m.py", "train.checkpoint_every": 5}
    with pytest.raises(KeyboardInterrupt):
        icsl_jax.train(config, "run", on_progress=commands.stop_after(7))
    for name, named in (
        ("lib/rates.py", "rates.py"),
        ("rate.txt", "method.rate"),
        ("bias.txt", "bias"),
    ):
        write({f"acme/{name}": f"{files[f'acme/{name}']}1"})
        with pytest.raises(UserError, match=f"{named}.* has changed"):
            icsl_jax.train(config, "run")
        write(files)

    shutil.rmtree("acme")
    icsl_jax.train(workdir="run", trust_code=True)
    assert commands.read_json_lines(Path("run/log.jsonl"))[-2]["learning_rate"] == pytest.approx(
        3e-3
    )
    assert json.loads(Path("run/config.json").read_text())["method"]["rate"] == "acme/rate.txt"
    write(files)
    assert icsl_jax.train(config, "run", data={"tests": {"a": tiny.utterances(3)}})["tests"]
    planted = Path("run/model/method_files/imports/optax.py")
    planted.write_text("1 / 0")
    assert not read_method(Path("acme/m.py")).vouches_for(Path("run/model"))
    planted.unlink()
    shutil.rmtree("acme")
    model = Path("run/model").rename(tmp_path / "moved")
    assert {path.name for path in model.rglob("*.txt")} == {"scale.txt", "bias.txt"}
    assert not any(b"acme" in path.read_bytes() for path in model.rglob("*") if path.is_file())
    test = as_evaluated(json.loads(Path("run/metrics.json").read_text()))
    assert icsl_jax.evaluate(model, config["data.path"], trust_code=True) == test
    write({model / "method_files/imports/helper.py": "1 / 0"})
    with pytest.raises(UserError, match="does not hold the files that it was trained with"):
        icsl_jax.load(model, trust_code=True)
