"""`method.path` may list several files, which make one run."""

import hashlib
import json
import shutil
from dataclasses import asdict
from pathlib import Path

import pytest

import icsl_jax
from icsl_jax import UserError
from icsl_jax.config.method_file import read_copy, read_method, resolve_method
from icsl_jax.config.settings import make_settings
from icsl_jax.storage.sharing import without_paths
from icsl_jax.study.design import read_study
from tests import commands
from tests.alike import as_evaluated
from tests.methods.test_own_files import HELPER, write

FILES = {
    "acme/a/heads.py": """
from pathlib import Path
from helper import Heads
PART = "distillation"
def get_config(): return {"scale": "scale.txt", "weight": 1.0}
def make_heads(spec, config): return Heads(spec, float(Path(config.method.scale).read_text()))
""",
    "acme/a/helper.py": HELPER,
    "acme/a/bias.txt": "1",
    "acme/a/scale.txt": "2",
    "acme/a/private.txt": "",
    "acme/b/my-rate.py": """
from pathlib import Path
import optax
def get_config(): return {"rate": "rate.txt", "weight": 2.0}
def make_schedule(config, steps):
    from helper import FACTOR
    return optax.constant_schedule(FACTOR * float(Path(config.method.rate).read_text()))
""",
    "acme/b/helper.py": "FACTOR = 2",
    "acme/b/rate.txt": "0.002",
}
HEADS, RATE = "acme/a/heads.py", "acme/b/my-rate.py"
BOTH = f"{HEADS}, {RATE}"


@pytest.fixture(autouse=True)
def _among_the_files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write(FILES)


def resolved(path, **keys):
    return resolve_method(make_settings({"method": {"path": path, **keys}}))


def own_keys(settings):
    return {key: value for key, value in asdict(settings.method).items() if key != "path"}


def test_a_key_that_two_files_declare_is_named_after_each():
    settings, method = resolved(BOTH, heads_weight="3")
    weights = {"heads_weight": 3.0, "my_rate_weight": 2.0}
    assert own_keys(settings) == {"rate": "rate.txt", "scale": "scale.txt"} | weights
    assert [(part.name, list(part.hooks), part.renamed) for part in method.parts] == [
        ("distillation", ["get_config", "make_heads"], {"weight": "heads_weight"}),
        ("", ["get_config", "make_schedule"], {"weight": "my_rate_weight"}),
    ]
    with pytest.raises(UserError, match=r"set method\.heads_weight or method\.my_rate_weight"):
        resolved(BOTH, weight=1)


@pytest.mark.parametrize(
    ("path", "message"),
    [
        (f"{HEADS},acme/b/../a/heads.py", "twice"),
        (f"{HEADS},lost.py", "lost.py does not exist"),
        (",", "does not exist"),
        (f"{HEADS},heads.py", "cannot be called method.heads_weight"),
        (f"{HEADS},2nd.py", "cannot be called method.2nd_weight"),
    ],
)
def test_a_bad_list_is_refused(path, message):
    write(dict.fromkeys(["heads.py", "2nd.py"], FILES[RATE]))
    with pytest.raises(UserError, match=message):
        resolved(path)


def test_one_files_path_may_have_a_comma():
    write({"a,b/m.py": FILES[RATE]})
    assert resolved("a,b/m.py")[1].sha256 == hashlib.sha256(FILES[RATE].encode()).hexdigest()


def test_the_order_and_each_files_code_and_inputs_are_hashed():
    before = resolved(BOTH)[1].hashes()
    assert resolved(f"{HEADS},{RATE},")[1].hashes() == before
    assert resolved(f"{RATE},{HEADS}")[1].sha256 != before["method"]
    for name, changed in {
        RATE: "method",
        "acme/b/helper.py": "method imports 2/helper.py",
        "acme/a/bias.txt": "method imports 1/bias.txt",
        "acme/b/rate.txt": "method.rate",
    }.items():
        write(FILES | {name: FILES[name] + "\n"})
        after = resolved(BOTH)[1].hashes()
        assert [each for each in before if before[each] != after[each]] == [changed]


def test_a_copy_is_the_same_method_and_planted_code_is_not_vouched_for():
    settings, method = resolved(BOTH)
    Path("copy").mkdir()
    method.write_copy(Path("copy"))
    copy = read_copy(Path("copy/method.py"), asdict(settings))[0]
    assert copy.hashes() == method.hashes()
    assert [part.renamed for part in copy.parts] == [part.renamed for part in method.parts]
    assert method.vouches_for(Path("copy"))
    for name in ("2/my-rate.py", "2/imports/optax.py", "3/more.py"):
        write({f"copy/method_files/{name}": "1 / 0"})
        assert not method.vouches_for(Path("copy"))
        method.write_copy(Path("copy"))
    assert read_method(Path("copy/method.py")).sha256 == method.sha256


def test_shared_settings_name_no_folder():
    settings = resolved(BOTH)[0]
    for _ in range(2):
        public = without_paths(asdict(settings)).method
        assert public.path == "<local>/heads.py,<local>/my-rate.py"
        shutil.rmtree("acme", ignore_errors=True)


def test_a_run_is_resumed_from_its_copies_and_its_model_is_moved(shallow_config, tmp_path):
    keys = {"method.scale": "acme/a/scale.txt", "method.rate": "acme/b/rate.txt"}
    config = shallow_config | keys | {"method.path": BOTH, "train.checkpoint_every": 5}
    with pytest.raises(KeyboardInterrupt):
        icsl_jax.train(config, "run", on_progress=commands.stop_after(7))
    with pytest.raises(UserError, match=r"the method file .* has changed"):
        icsl_jax.train(config | {"method.path": f"{RATE},{HEADS}"}, "run")
    shutil.rmtree("acme")
    run = Path("run").rename("elsewhere")
    with pytest.raises(UserError, match=r"method_files/1 and .*method_files/2"):
        icsl_jax.train(workdir=run)
    icsl_jax.train(workdir=run, trust_code=True)
    assert commands.read_json_lines(run / "log.jsonl")[-2]["learning_rate"] == pytest.approx(4e-3)

    model = (run / "model").rename(tmp_path / "moved")
    assert {path.name for path in model.rglob("*.txt")} == {"scale.txt", "bias.txt"}
    assert not any(b"acme" in path.read_bytes() for path in model.rglob("*") if path.is_file())
    assert "`heads.py`, `my-rate.py`" in (model / "README.md").read_text("utf-8")
    test = as_evaluated(json.loads((run / "metrics.json").read_text()))
    assert icsl_jax.evaluate(model, config["data.path"], trust_code=True) == test
    write({model / "method_files/2/my-rate.py": "1 / 0"})
    with pytest.raises(UserError, match="does not hold the files that it was trained with"):
        icsl_jax.load(model, trust_code=True)


def study_rows(text, config="demo"):
    write({"acme/s.toml": f'config = "{config}"\nseeds = [0]\n{text}'})
    return {cell.row.system: cell.row for cell in read_study(Path("acme/s.toml"), None).cells}


ABLATIONS = """
[variants]
heads = { method.path = "a/heads.py" }
rate = { method.path = "b/my-rate.py" }
none = { method.path = "" }
"""


@pytest.mark.parametrize("is_in_config", [False, True])
def test_a_variant_that_drops_a_file_keeps_the_others_keys(is_in_config):
    keys = {"method.path": BOTH, "method.heads_weight": 5, "method.rate": "fast"}
    write({"c.py": f"def get_config(): return {keys}"})
    lines = "".join(f"{key} = {value!r}\n" for key, value in keys.items()).replace("acme/", "")
    rows = (
        study_rows(ABLATIONS, "c.py")
        if is_in_config
        else study_rows(f"[settings]\n{lines}{ABLATIONS}")
    )
    assert {name: own_keys(row.settings) for name, row in rows.items() if name != "base"} == {
        "heads": {"scale": "scale.txt", "weight": 5.0},
        "rate": {"rate": "fast", "weight": 2.0},
        "none": {},
    }
    assert len(rows["base"].method.parts) == 2


def test_a_grids_key_reaches_each_variant_that_has_its_file():
    base = '[settings]\nmethod.path = "a/heads.py,b/my-rate.py"\n'
    rows = study_rows(f"{base}{ABLATIONS}[grid]\nmethod.heads_weight = [7]")
    assert list(rows) == ["base", "heads_weight=7", "heads", "heads heads_weight=7", "rate", "none"]
    assert rows["heads heads_weight=7"].settings.method.weight == 7
    with pytest.raises(UserError, match="Several files declare it"):
        study_rows(f"{base}{ABLATIONS}[grid]\nmethod.weight = [7]")
    with pytest.raises(UserError, match=r"no config key method\.rate"):
        study_rows(f'{base}[variants.x]\nmethod.path = "a/heads.py"\nmethod.rate = "slow"')


def test_a_variant_that_adds_a_file_keeps_the_bases_keys():
    base = '[settings]\nmethod.path = "a/heads.py"\nmethod.weight = 5\n'
    both = study_rows(f'{base}[variants.both]\nmethod.path = "{BOTH}"')["both"].settings.method
    assert (both.heads_weight, both.my_rate_weight) == (5, 2)


def test_lists_in_a_grid_give_rows_that_name_no_folder():
    rows = study_rows(f'[grid]\nmethod.path = ["{BOTH}", "{RATE}"]')
    names = ["base", "path=heads.py,my-rate.py", "path=my-rate.py"]
    assert list(rows) == [row.name for row in rows.values()] == names
