import gc
import logging
import os
import shutil
from importlib.metadata import version
from pathlib import Path

import pytest

from icsl_jax.data.benchmarks import BENCHMARKS
from tests import commands, tiny

# One device in this process, whatever the machine has. Tests of more start their own processes.
os.environ["JAX_PLATFORMS"] = "cpu"
# Tiny models spend their time compiling, and most of that goes on making their machine code fast.
os.environ["XLA_FLAGS"] = (
    "--xla_backend_optimization_level=0 --xla_llvm_disable_expensive_passes=true "
    "--xla_cpu_parallel_codegen_split_count=1"
)
if version("jaxlib").startswith("0.10."):  # An XLA that lacks a flag ends the process.
    os.environ["XLA_FLAGS"] += " --xla_cpu_use_fusion_emitters=false"
# The workers keep every core busy, and PyTorch's threads would spin while they wait for each other.
os.environ["OMP_NUM_THREADS"] = "1"
# Lowering would put a Python stack on each operation.
os.environ["JAX_TRACEBACK_IN_LOCATIONS_LIMIT"] = "0"
os.environ["JAX_NUMPY_RANK_PROMOTION"] = "raise"
os.environ["TRANSFORMERS_VERBOSITY"] = "error"

from hypothesis import settings

settings.register_profile(
    "seeded", derandomize=True, deadline=None, database=None, max_examples=100
)
settings.load_profile("seeded")
# Importing and tracing make millions of objects that live on, which each collection would visit.
gc.set_threshold(100_000)


@pytest.fixture(scope="session", autouse=True)
def _shared_cache(tmp_path_factory, worker_id):
    """All workers and their processes share compiled programs, and leave the user's cache alone.

    It needs no lock: JAX warns of an entry that is half written, and compiles that program itself.
    """
    import jax

    own = tmp_path_factory.getbasetemp()
    cache = str((own if worker_id == "master" else own.parent) / "compiled")
    os.environ["JAX_COMPILATION_CACHE_DIR"] = cache
    os.environ["JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS"] = "0"
    jax.config.update("jax_compilation_cache_dir", cache)
    jax.config.update("jax_persistent_cache_min_compile_time_secs", 0)


@pytest.fixture(scope="session")
def encoder(tmp_path_factory):
    return tiny.write_encoder(tmp_path_factory.mktemp("encoder"))


@pytest.fixture(scope="session")
def data(tmp_path_factory):
    folder = tmp_path_factory.mktemp("data")
    for seed, (split, count) in enumerate({"train": 90, "dev": 20, "test": 37}.items()):
        tiny.write_records(folder / f"{split}.jsonl", tiny.utterances(count, seed))
    return folder


@pytest.fixture(scope="session")
def config(data, tmp_path_factory):
    """Twelve steps an epoch on the tiny encoder."""
    encoder = tiny.write_encoder(tmp_path_factory.mktemp("encoder"))
    # With this file a process need not import `transformers`.
    tiny.write_tokenizer(encoder)
    return {
        "data.path": str(data),
        "data.max_length": 96,
        "model.encoder": str(encoder),
        "model.pooling": "first",
        "model.intent_head": "linear",
        "model.slot_head": "softmax",
        "data.dev_share": 0.1,
        "model.slot_prior_penalty": 0.0,
        "train.intent_names": False,
        "train.swapped_copies": 0,
        "train.masked_values": 0.0,
        "train.epochs": 2,
        "train.batch_size": 8,
        "train.learning_rate": 3e-3,
        "train.head_rate_factor": 3.0,
        "train.precision": "float32",
    }


@pytest.fixture(scope="session")
def trained(config, tmp_path_factory):
    """The folder of a run that has learnt the tiny data."""
    import icsl_jax

    folder = tmp_path_factory.mktemp("trained")
    icsl_jax.train(config | {"train.epochs": 25}, folder)
    return folder


@pytest.fixture(scope="session")
def trained_on_sets(config, tmp_path_factory):
    """The other side of each choice: sets of intents, mean pooling, a CRF, roles and synonyms."""
    import icsl_jax

    folder = tmp_path_factory.mktemp("sets")
    for name in ("train", "dev"):
        (folder / f"{name}.yml").write_text(tiny.RASA_YAML, encoding="utf-8")
    changes = {
        "data.path": str(folder),
        "data.intent_policy": "multi",
        "model.pooling": "mean",
        "model.slot_head": "crf",
        "train.epochs": 120,
        "train.keep": "last",
    }
    icsl_jax.train(config | changes, folder / "run")
    return folder / "run"


@pytest.fixture(scope="session")
def exported(trained, tmp_path_factory):
    from icsl_jax.export.folder import export

    folder = tmp_path_factory.mktemp("exported")
    export(trained / "model", folder, True, tiny.utterances(10))
    return folder


@pytest.fixture(scope="session")
def public_data():
    folder = Path(os.environ.get("ICSL_DATA_DIR", "")).resolve()
    if not all((folder / each.folder).is_dir() for each in BENCHMARKS.values() if not each.member):
        pytest.skip("needs the benchmarks: set ICSL_DATA_DIR to a folder that holds them")
    return folder


@pytest.fixture(scope="session")
def from_hub():
    from icsl_jax.model.encoders.pretrained import find_encoder
    from icsl_jax.system.hub import UnreachableHubError

    def fetch(name):
        try:
            return find_encoder(name)
        except UnreachableHubError as error:
            pytest.skip(f"needs a model from the Hub: {error}")

    return fetch


@pytest.fixture(scope="session")
def exact_config(config):
    """No dropout, and an epsilon large enough that Adam does not magnify rounding."""
    exact = {"model.dropout": 0.0, "train.adam_epsilon": 1e-3, "train.keep": "last"}
    return config | exact | {"train.slot_loss_weight": 2.0, "train.share_tag_parts": True}


@pytest.fixture(scope="session")
def exact_run(exact_config, tmp_path_factory):
    """The run on one device that other ways to spread the work must match."""
    import icsl_jax

    folder = tmp_path_factory.mktemp("exact")
    icsl_jax.train(exact_config, folder)
    return folder


@pytest.fixture(scope="session")
def one_layer(tmp_path_factory):
    """An encoder for tests that trace and compile programs of their own, which takes less time."""
    folder = tiny.write_encoder(tmp_path_factory.mktemp("one_layer"), num_hidden_layers=1)
    tiny.write_tokenizer(folder)
    return str(folder)


@pytest.fixture(scope="session")
def shallow_config(exact_config, one_layer):
    return exact_config | {"model.encoder": one_layer}


@pytest.fixture(scope="session")
def shallow_run(shallow_config, tmp_path_factory):
    """As `exact_run`, with one layer."""
    import icsl_jax

    folder = tmp_path_factory.mktemp("shallow")
    icsl_jax.train(shallow_config, folder)
    return folder


@pytest.fixture
def start_hosts():
    started = []

    def start(*arguments_by_host, devices=1):
        address, count = commands.free_address(), len(arguments_by_host)
        shared = ["--coordinator", address, "--num-processes", count]
        hosts = [
            commands.start([*own, *shared, "--process-id", i], devices)
            for i, own in enumerate(arguments_by_host)
        ]
        started.extend(hosts)
        return hosts

    yield start
    for process in started:
        process.kill()


# Not for the session: while Playwright runs, no other test can start an event loop.
@pytest.fixture(scope="module")
def browser():
    from playwright.sync_api import sync_playwright

    if not (chromium := shutil.which("chromium") or shutil.which("chromium-browser")):
        pytest.skip("needs chromium on the PATH")
    quiet = ["--disable-quic", "--disable-background-networking", "--disable-component-update"]
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium, args=quiet)


@pytest.fixture
def icsl(capsys):
    """Run a command in this process. Gives its standard output and error."""
    from icsl_jax.cli import app

    def run(*arguments, status=0):
        actual = app.run(app.parse([str(argument) for argument in arguments]))
        out, err = capsys.readouterr()
        assert actual == status, err
        return out, err

    yield run
    logger = logging.getLogger("icsl_jax")
    logger.handlers, logger.propagate = [], True
    logger.setLevel(logging.NOTSET)


@pytest.fixture
def compilations():
    """The name of each function that JAX compiles, or loads from its cache, in this test."""
    import jax

    names = []

    def listen(event, seconds, fun_name="", **_):
        if event == "/jax/core/compile/backend_compile_duration":
            names.append(fun_name)

    jax.clear_caches()
    jax.monitoring.register_event_duration_secs_listener(listen)
    yield names
    jax.monitoring.unregister_event_duration_listener(listen)


@pytest.fixture
def rig_dev(monkeypatch):
    """Make the coming epochs seem this good to the choice of epoch."""
    from icsl_jax.training import callbacks

    real = callbacks.selection_score

    def rig(*merits):
        seen = []

        def selection_score(dev, keep):
            if dev not in seen:
                seen.append(dev)
            merit = merits[seen.index(dev)]
            made_up = {"intent_accuracy": merit, "sentence_accuracy": merit, "slot_f1": 1 - merit}
            return real(made_up, keep)

        monkeypatch.setattr(callbacks, "selection_score", selection_score)

    return rig
