"""Run Python with the packages, tokenizer and data of `make gpu-bundle`, if that has been run.

python -m benchmarks.bundled -m benchmarks.gpu_check train
"""

import os
import signal
import subprocess
import sys
import tempfile
import zipfile
from importlib.metadata import distributions
from pathlib import Path

# Nothing of icsl_jax is imported here, since that may need the bundle.
from packaging.tags import sys_tags
from packaging.utils import parse_wheel_filename

BUNDLE = Path(__file__).parents[1] / ".gpu-bundle"
WHEELS, TOKENIZER, DATA = "wheels", "tokenizer", "data"
TOKENIZER_VARIABLE = "ICSL_BERT_TOKENIZER"


def python_path(*first: Path) -> str:
    """A child's PYTHONPATH, which keeps this process's own."""
    return os.pathsep.join(filter(None, [*map(str, first), os.environ.get("PYTHONPATH")]))


def unpack_missing(wheels: Path, site: Path) -> list[str]:
    """PYTHONPATH comes before installed packages, so only those that are absent may go on it."""
    usable, unpacked = set(sys_tags()), []
    for wheel in sorted(wheels.glob("*.whl")):
        name, version, _, tags = parse_wheel_filename(wheel.name)
        if any(distributions(name=name)):
            continue
        if usable.isdisjoint(tags):
            print(f"{name} is not installed, and {wheel.name} is not for this Python.", flush=True)
            continue
        with zipfile.ZipFile(wheel) as archive:
            archive.extractall(site)
        unpacked.append(f"{name} {version}")
    return unpacked


def variables(bundle: Path, site: Path) -> dict[str, str]:
    """Those that lead a process, and all that it starts, to the bundle."""
    if not bundle.is_dir():
        return {}
    unpacked = unpack_missing(bundle / WHEELS, site)
    print(f"Packages from {bundle.name}: {', '.join(unpacked) or 'none'}.", flush=True)
    found = {"PYTHONPATH": python_path(site), TOKENIZER_VARIABLE: str(bundle / TOKENIZER)}
    own_data = os.environ.get("ICSL_DATA_DIR")
    if (bundle / DATA).is_dir() and not (own_data and Path(own_data, "atis").is_dir()):
        found["ICSL_DATA_DIR"] = str(bundle / DATA)
    return found


def run(bundle: Path, arguments: list[str]) -> int:
    # Not inside the bundle, which may be read-only, and must stay small.
    with tempfile.TemporaryDirectory() as site:
        env = os.environ | variables(bundle, Path(site))
        process = subprocess.Popen([sys.executable, *arguments], env=env)
        signal.signal(signal.SIGINT, signal.SIG_IGN)  # A terminal sends it to the child too.
        signal.signal(signal.SIGTERM, lambda *_: process.terminate())
        status = process.wait()
    return status if status >= 0 else 128 - status


if __name__ == "__main__":
    sys.exit(run(BUNDLE, sys.argv[1:]))
