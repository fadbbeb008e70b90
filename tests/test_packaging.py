import runpy
import shutil
import subprocess
import sys
import zipfile
from importlib.metadata import requires

import pytest
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from benchmarks import gpu_bundle
from icsl_jax.storage import provenance
from tests.commands import ROOT


@pytest.fixture
def declared(monkeypatch):
    """The arguments of `setup` in setup.py."""
    found = {}
    monkeypatch.setattr("setuptools.setup", found.update)
    monkeypatch.chdir(ROOT)
    runpy.run_path(str(ROOT / "setup.py"))
    return found


def names(requirements):
    """Of those that apply here, without any extra."""
    parsed = map(Requirement, requirements or ())
    needed = (each for each in parsed if not each.marker or each.marker.evaluate({"extra": ""}))
    return {canonicalize_name(each.name) for each in needed}


def test_the_gpu_bundle_and_a_jax_image_have_every_dependency(declared):
    present, added = set(), names([*gpu_bundle.IN_THE_IMAGE, *gpu_bundle.WANTED])
    while added:
        present |= added
        added = {need for name in added for need in names(requires(name))} - present
    assert names(declared["install_requires"] + declared["extras_require"]["study"]) <= present


def test_the_runtime_requirements_have_the_bounds_of_setup_py(declared):
    lines = (ROOT / "requirements-runtime.txt").read_text().splitlines()
    extras = declared["extras_require"]
    in_setup = {*declared["install_requires"], *extras["export"], *extras["serve"]}
    assert {line for line in lines if not line.startswith("#")} <= in_setup


def test_the_wheel_holds_the_configs_and_the_demo(tmp_path):
    source = tmp_path / "source"
    for folder in ("icsl_jax", "configs"):
        shutil.copytree(ROOT / folder, source / folder)
    for file in ("setup.py", "pyproject.toml", "README.md"):
        shutil.copy(ROOT / file, source)
    build = "from setuptools import build_meta; build_meta.build_wheel('..')"
    subprocess.run([sys.executable, "-c", build], cwd=source, check=True, capture_output=True)
    zipfile.ZipFile(next(tmp_path.glob("*.whl"))).extractall(tmp_path / "site")

    for name in ("serve/page.html", "serve/static/state/state.js", "report/templates/card.md"):
        assert (tmp_path / "site/icsl_jax" / name).is_file()

    use = (
        "from icsl_jax.storage.provenance import source; import icsl_jax.method;"
        f"assert source() == {provenance.source()!r};"
        "from icsl_jax.config import files as config, settings; from icsl_jax.data import loading;"
        "data = settings.make_settings(config.load_config('demo')).data;"
        "print(config.NAMED_CONFIGS, loading.load_splits(data).test[0].file, sep='\\n')"
    )
    done = subprocess.run(
        [sys.executable, "-c", use], cwd=tmp_path / "site", capture_output=True, text=True
    )
    assert [str(tmp_path / "site") in line for line in done.stdout.splitlines()] == [True, True], (
        done.stderr
    )
