import hashlib
import logging
import threading
from functools import partial
from http.server import HTTPServer, SimpleHTTPRequestHandler

import pytest

from icsl_jax import UserError, load_config
from icsl_jax.config.settings import DataSettings
from icsl_jax.data import benchmarks
from icsl_jax.data.alignment import Aligner
from icsl_jax.data.examples import labelled_examples
from icsl_jax.data.labels import Labels
from icsl_jax.data.loading import load_splits
from icsl_jax.data.plan import make_plan
from icsl_jax.model.encoders.tokenizer import load_tokenizer


@pytest.fixture
def served(tmp_path, monkeypatch):
    """A benchmark named `toy` on a loopback server. Gives its one file and the requests so far."""
    requests = []

    class Handler(SimpleHTTPRequestHandler):
        def log_request(self, *_):
            requests.append(self.path)

    source = tmp_path / "site/train/label"
    source.parent.mkdir(parents=True)
    source.write_bytes(b"flight\n")
    server = HTTPServer(("127.0.0.1", 0), partial(Handler, directory=tmp_path / "site"))
    threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
    hashes = {"train/label": hashlib.sha256(b"flight\n").hexdigest()}
    toy = benchmarks.Benchmark(f"http://127.0.0.1:{server.server_port}/", "Toy terms.", hashes)
    monkeypatch.setattr(benchmarks, "BENCHMARKS", {"toy": toy})
    monkeypatch.setattr(benchmarks, "user_cache_path", lambda name: tmp_path / "cache")
    monkeypatch.setenv("ICSL_DATA_DIR", str(tmp_path / "local"))
    yield source, requests
    server.shutdown()
    server.server_close()


def test_a_download_states_its_terms_and_happens_once(served, caplog):
    caplog.set_level(logging.INFO, "icsl_jax")
    for _ in range(2):
        assert (benchmarks.locate("toy") / "train/label").read_bytes() == b"flight\n"
    assert served[1] == ["/train/label"]
    assert caplog.text.count("Toy terms.") == 1


def test_the_data_folder_comes_before_the_cache(served, tmp_path):
    benchmarks.locate("toy")
    (tmp_path / "local/toy").mkdir(parents=True)
    assert benchmarks.locate("toy") == tmp_path / "local/toy"


def test_a_damaged_cache_is_fetched_again(served):
    (benchmarks.locate("toy") / "train/label").write_bytes(b"fli")
    assert (benchmarks.locate("toy") / "train/label").read_bytes() == b"flight\n"


def test_a_download_with_another_hash_is_refused_and_not_kept(served, tmp_path):
    served[0].write_bytes(b"other\n")
    with pytest.raises(UserError, match="sha256"):
        benchmarks.locate("toy")
    assert not (tmp_path / "cache/data/toy/train/label").exists()


def test_a_failed_download_names_the_data_folder(served):
    served[0].unlink()
    with pytest.raises(UserError, match="set ICSL_DATA_DIR"):
        benchmarks.locate("toy")


def test_the_pins_are_those_of_the_public_files(public_data):
    for name, benchmark in benchmarks.BENCHMARKS.items():
        for file, pinned in benchmark.sha256.items():
            assert hashlib.sha256((public_data / name / file).read_bytes()).hexdigest() == pinned


def test_atis_has_its_published_counts(public_data):
    splits = load_splits(DataSettings(name="atis"))
    assert [len(part) for part in splits.parts.values()] == [4478, 500, 893]
    assert sum(len(utterance.intents) > 1 for utterance in splits.test) == 15
    assert sum(splits.test_is_in_train()) == 13


def test_the_tutorials_ids_and_first_pieces(public_data, from_hub):
    data = load_config("atis_tutorial").data
    tokenizer = load_tokenizer(
        from_hub("google-bert/bert-base-cased"), data.lowercase, data.special_tokens
    )
    aligner, splits = (
        Aligner(tokenizer, "spaces", data.max_length),
        load_splits(DataSettings(name="atis")),
    )
    (window,) = aligner.align(splits.dev[4]).windows
    assert window.ids == [178, 112, 182, 3754, 1121, 171, 15540, 1320, 1106, 1103, 5952, 1298]
    assert window.first_pieces == [0, 3, 4, 5, 8, 9, 10, 11]
    assert tokenizer.encode("Sunnyvale").tokens == ["sunny", "##vale"]


@pytest.mark.parametrize(("name", "steps"), [("atis", 140), ("snips", 409)])
def test_packing_fills_the_dense_layers(public_data, from_hub, name, steps):
    train = load_splits(DataSettings(name=name)).train
    aligner = Aligner(
        load_tokenizer(from_hub("sentence-transformers/all-MiniLM-L6-v2")), "spaces", 128
    )
    examples = labelled_examples(train, aligner, Labels.from_data(train, "joined"))
    plan = make_plan(examples.lengths, 32, "pack", 1)
    assert len(plan.dealt) == steps
    assert len(examples.ids) / (steps * plan.shape.rows * plan.shape.width) >= 0.97
    assert {shape for _, shape in plan.packings.values()} == {plan.shape}
    assert examples.tag_counts.tolist() == [len(utterance.words) for utterance in train]


def test_cased_snips_has_its_published_counts(public_data):
    splits = load_splits(DataSettings(name="snips_cased"))
    assert [len(part) for part in splits.parts.values()] == [13084, 700, 700]
