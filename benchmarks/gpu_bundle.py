"""Gather what a stock JAX image lacks, for `make gpu-check` on a machine with no network."""

import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

from huggingface_hub import hf_hub_download

from benchmarks.bundled import BUNDLE, DATA, TOKENIZER, WHEELS
from icsl_jax.system import atomic

IN_THE_IMAGE = ("jax", "flax", "optax", "orbax-checkpoint", "transformers", "torch")
"""With all that they depend on."""
WANTED = (
    *("jaxtyping", "ml_collections", "msgspec", "platformdirs", "pooch", "seqeval"),
    *("matplotlib", "submitit", "hypothesis", "pytest", "pytest-xdist"),
)
MOST_BYTES = 40_000_000
_COME_WITH_THE_IMAGE = ("numpy", "scipy", "pygments", "pyyaml")
"""The large ones among the dependencies of what is wanted."""
_DOWNLOAD = ("download", "--python-version=3.12", "--implementation=cp", "--only-binary=:all:")
# pip matches a tag exactly, so each glibc from 2.17 to 2.28 is named.
_X86_64 = [
    *(f"--platform=manylinux_2_{minor}_x86_64" for minor in range(28, 16, -1)),
    "--platform=manylinux2014_x86_64",
]
_BERT = "google-bert/bert-base-uncased"
_TOKENIZER_FILES = ("tokenizer.json", "tokenizer_config.json", "vocab.txt")


def add_wheels(folder: Path) -> None:
    with tempfile.TemporaryDirectory() as built:
        # It is published as source alone, and is pure Python.
        _pip("wheel", "--no-deps", "--use-pep517", "--wheel-dir", built, "seqeval")
        _pip(*_DOWNLOAD, *_X86_64, "--find-links", built, "--dest", folder, *WANTED)
    for name in (*_COME_WITH_THE_IMAGE, "fonttools"):
        for wheel in folder.glob(f"{name}-*.whl"):
            wheel.unlink()
    # Its pure wheel is 5 MB smaller than the compiled one, which pip prefers.
    _pip(*_DOWNLOAD, "--platform=any", "--no-deps", "--dest", folder, "fonttools")


def _pip(*arguments: object) -> None:
    if subprocess.call([sys.executable, "-m", "pip", "--quiet", *map(str, arguments)]):
        sys.exit("pip could not get the wheels. Make the bundle on a machine with a network.")


def add_tokenizer(folder: Path) -> None:
    folder.mkdir()
    for name in _TOKENIZER_FILES:
        shutil.copyfile(hf_hub_download(_BERT, name), folder / name)


def add_atis(folder: Path) -> None:
    root = os.environ.get("ICSL_DATA_DIR")
    if not (root and (source := Path(root, "atis")).is_dir()):
        print("ICSL_DATA_DIR holds no atis/, so the bundle has none.")
        return
    # Not copytree: the folders of a read-only source could not be deleted with the old bundle.
    for file in filter(Path.is_file, source.rglob("*")):
        copy = folder / file.relative_to(root)
        copy.parent.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(file, copy)


def make(bundle: Path) -> None:
    with atomic.replacing(bundle) as partial:
        partial.mkdir()
        add_wheels(partial / WHEELS)
        add_tokenizer(partial / TOKENIZER)
        add_atis(partial / DATA)
        size = sum(path.stat().st_size for path in partial.rglob("*") if path.is_file())
        if size >= MOST_BYTES:
            sys.exit(f"The bundle would take {size:,} bytes, and must be under {MOST_BYTES:,}.")
    print(f"Wrote {bundle}, {size / 1e6:.1f} MB. Copy it with the checkout.")


if __name__ == "__main__":
    make(BUNDLE)
