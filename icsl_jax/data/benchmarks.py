"""Data sets by name: in `$ICSL_DATA_DIR`, else in the cache, else downloaded and checked."""

import logging
import os
import tarfile
import tomllib
from collections.abc import Mapping
from dataclasses import asdict, dataclass, field, replace
from itertools import chain
from pathlib import Path

from platformdirs import user_cache_path

from icsl_jax.config.keys import DataSettings
from icsl_jax.data.formats import ColumnNames, read_document
from icsl_jax.data.formats.document import Document
from icsl_jax.data.record import Utterance
from icsl_jax.errors import UserError, list_names, suggest
from icsl_jax.system import atomic

logger = logging.getLogger(__name__)
DEMO = Path(__file__).parent / "demo"


@dataclass(frozen=True)
class Benchmark:
    url: str
    terms: str
    sha256: Mapping[str, str]
    folder: str = ""
    paths_at_url: Mapping[str, str] = field(default_factory=dict)
    """Of the files that have other names there."""
    parts: Mapping[str, str] = field(default_factory=dict)
    """The files or folders to read, each with its split. Without any, the whole folder is read."""
    tests: Mapping[str, str] = field(default_factory=dict)
    """Files of test that are also scored alone, by name."""
    without_repeats: bool = False
    caveat: str = ""
    member: str = ""
    """The one file to read, where the download is an archive of many."""
    labels: str = ""
    """The file that describes its labels."""
    fold_files: int = 0
    """Where it comes in folds: how many of its files, in order, make one."""
    fold_is: str = "train"
    """The split that a fold is. The other files are the other split."""

    def parts_in(self, fold: int) -> Mapping[str, str]:
        if not self.fold_files:
            return self.parts
        files = [file for file in self.sha256 if file != self.labels]
        if fold > (folds := len(files) // self.fold_files):
            raise UserError(f"data.fold is {fold}, but this data set has folds 1 to {folds}.")
        rest = "test" if self.fold_is == "train" else "train"
        return {
            file: self.fold_is if index // self.fold_files == fold - 1 else rest
            for index, file in enumerate(files)
        }


def _read_list() -> dict[str, Benchmark]:
    listed: dict[str, Benchmark] = {}
    for name, keys in tomllib.loads(Path(__file__).with_suffix(".toml").read_text("utf-8")).items():
        like = asdict(listed[keys.pop("like")]) if "like" in keys else {"folder": name}
        if locales := keys.pop("locales", ()):
            whole = Benchmark(**like | keys)
            for locale in locales:
                listed[f"{name}_{locale}"] = replace(whole, member=whole.member.format(locale))
        else:
            listed[name] = Benchmark(**like | keys)
    return listed


BENCHMARKS = _read_list()


def names() -> list[str]:
    return ["demo", *BENCHMARKS]


def locate(name: str) -> Path:
    """The folder of a named data set."""
    if name == "demo":
        return DEMO
    root, folder = os.environ.get("ICSL_DATA_DIR"), _folder(name)
    for local in (Path(root, each) for each in (name, folder) if root):
        if local.is_dir():
            return local
    if name not in BENCHMARKS:
        raise UserError(
            f"There is no data set {name}. {suggest(name, names())} For your own data, set "
            "data.path."
        )
    return download(name, user_cache_path("icsl_jax") / "data" / folder)


def read(
    name: str, encoding: str, format: str | None, columns: ColumnNames, skips: bool = False
) -> Document:
    def read_path(path: Path) -> Document:
        return read_document(path, encoding, format, columns, skips_bad_lines=skips)

    folder, benchmark = locate(name), BENCHMARKS.get(name)
    if not benchmark or not folder.match(_folder(name)):
        return read_path(folder)  # A folder of the user's own that has this name.
    if benchmark.member:
        return read_path(_member(name, folder))
    listed = benchmark.parts_in(1)
    if missing := [part for part in listed if not (folder / part).exists()]:
        # Read whole, a folder that several sets share would give all their train sets as one.
        if folder.name == name and not any((folder / file).exists() for file in benchmark.sha256):
            return read_path(folder)
        raise UserError(f"The data set {name} needs {list_names(missing, 3)} in {folder}.")
    if benchmark.caveat:
        logger.info("%s %s", name, benchmark.caveat)
    document = Document() if listed else read_path(folder)
    parts = {}
    for part, split in listed.items():
        found = read_path(folder / part)
        parts[part] = [replace(u, split=split) for u in found.utterances]
        document.problems += found.problems
    document.utterances += chain.from_iterable(parts.values())
    document.test_sets = {title: parts[part] for title, part in benchmark.tests.items()}
    if benchmark.without_repeats:
        document.utterances = [
            u for _, u in dict.fromkeys((u.split, u) for u in document.utterances)
        ]
    return document


def has_folds(name: str) -> bool:
    return name in BENCHMARKS and bool(BENCHMARKS[name].fold_files)


def in_fold(name: str, utterances: list[Utterance], run: DataSettings) -> list[Utterance]:
    """What `read` gave, in the run's own fold if it is of the files that the run trains on.

    Under any other fold or protocol, test would hold the run's train.
    """
    if run.folds or not (has_folds(name) and has_folds(run.title)):
        return utterances
    if (own := BENCHMARKS[run.title]).sha256 != BENCHMARKS[name].sha256:
        return utterances
    if name != run.title:
        logger.info("%s is split as the model's data is: %s, fold %d.", name, run.title, run.fold)
    splits = {Path(file).name: split for file, split in own.parts_in(run.fold).items()}
    return [replace(u, split=splits.get(Path(u.file).name, u.split)) for u in utterances]


def label_file(name: str) -> str:
    has_one = name in BENCHMARKS and BENCHMARKS[name].labels
    return str(locate(name) / BENCHMARKS[name].labels) if has_one else ""


def _member(name: str, folder: Path) -> Path:
    """The set's one file: in the folder, unpacked there, or taken out of the archive."""
    benchmark = BENCHMARKS[name]
    file, archive = folder / benchmark.member, folder / next(iter(benchmark.sha256))
    if found := next(filter(Path.is_file, (file, *sorted(folder.rglob(file.name)))), None):
        return found
    try:
        with tarfile.open(archive) as members:
            content = members.extractfile(benchmark.member).read()  # type: ignore[union-attr]
    except (OSError, EOFError, KeyError, tarfile.TarError):
        raise UserError(
            f"The data set {name} needs {file.name} in {folder}, or the whole of {archive.name}."
        ) from None
    atomic.write_bytes(file, content)
    return file


def _folder(name: str) -> str:
    return (name in BENCHMARKS and BENCHMARKS[name].folder) or name


def download(name: str, folder: Path) -> Path:
    """Fetch the files that `folder` lacks or holds damaged."""
    import pooch

    benchmark = BENCHMARKS[name]
    urls = {
        file: benchmark.url + benchmark.paths_at_url.get(file, file) for file in benchmark.sha256
    }
    store = pooch.create(folder, benchmark.url, registry=dict(benchmark.sha256), urls=urls)
    if not all((folder / file).exists() for file in benchmark.sha256):
        logger.info("Downloading %s to %s. %s", benchmark.url, folder, benchmark.terms)
    pooch.get_logger().setLevel(logging.WARNING)
    for file in benchmark.sha256:
        try:
            store.fetch(file)
        except (OSError, ValueError) as error:
            cause = (
                "its sha256 is not the pinned one"
                if type(error) is ValueError
                else type(error).__name__
            )
            raise UserError(
                f"The data set {name} is not in $ICSL_DATA_DIR or the cache, and "
                f"{urls[file]} could not be downloaded ({cause}). Check the network, or "
                f"set ICSL_DATA_DIR to a folder that holds {_folder(name)}/ with the same files."
            ) from None
    return folder
