import hashlib
import json
import logging
import tarfile
import threading
from dataclasses import replace
from functools import partial
from http.server import HTTPServer, SimpleHTTPRequestHandler
from pathlib import Path

import pytest

from icsl_jax import UserError, load_config, read
from icsl_jax.config.keys import DataSettings
from icsl_jax.data import benchmarks
from icsl_jax.data.alignment import Aligner
from icsl_jax.data.examples import labelled_examples
from icsl_jax.data.labels import Labels
from icsl_jax.data.loading import load_splits, read_splits
from icsl_jax.data.plan import make_plan
from icsl_jax.data.splits import SPLITS
from icsl_jax.data.words import Splitting
from icsl_jax.model.encoders.tokenizer import load_tokenizer
from icsl_jax.storage.migrations import upgrade_run

MASSIVE = benchmarks.BENCHMARKS["massive_de-DE"]
PINNED_BY_FILE = {name: each for name, each in benchmarks.BENCHMARKS.items() if not each.member}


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
    for name, benchmark in PINNED_BY_FILE.items():
        if "hotels" in name and not (benchmarks.locate(name) / "hotels").is_dir():
            continue  # NLU++'s folder may hold one domain alone.
        for file, pinned in benchmark.sha256.items():
            assert (
                hashlib.sha256((benchmarks.locate(name) / file).read_bytes()).hexdigest() == pinned
            )


def test_atis_has_its_published_counts(public_data):
    splits = load_splits(DataSettings(name="atis"))
    assert [len(part) for part in splits.parts.values()] == [4478, 500, 893]
    assert sum(len(utterance.intents) > 1 for utterance in splits.test) == 15
    assert len(splits.lines_in_train()) == 13


def test_the_tutorials_ids_and_first_pieces(public_data, from_hub):
    data = load_config("atis_tutorial").data
    tokenizer = load_tokenizer(
        from_hub("google-bert/bert-base-cased"), data.lowercase, data.special_tokens
    )
    aligner, splits = (
        Aligner(tokenizer, Splitting("spaces"), data.max_length),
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
        load_tokenizer(from_hub("sentence-transformers/all-MiniLM-L6-v2")), Splitting("spaces"), 128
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


@pytest.mark.parametrize(
    ("name", "counts"),
    [
        ("banking77", [8993, 1010, 3080]),
        ("restaurants8k", [7398, 800, 3731]),
        ("restaurants8k_512", [461, 51, 3731]),
        ("restaurants8k_128", [115, 13, 3731]),
        ("restaurants8k_64", [58, 6, 3731]),
        ("banking77_5shot", [385, 1540, 3080]),
        ("banking77_10shot", [770, 1540, 3080]),
        ("clinc150", [15100, 3100, 5500]),
        ("clinc150_5shot", [750, 3000, 4500]),
        ("clinc150_10shot", [1500, 3000, 4500]),
        ("hwu64", [8932, 1028, 1076]),
        ("hwu64_5shot", [320, 1076, 1076]),
        ("hwu64_10shot", [640, 1076, 1076]),
        ("mixatis", [18000, 1000, 1000]),
        ("mixatis_clean", [13162, 759, 828]),
        ("mit_restaurant", [6894, 766, 1521]),
        ("xsid", [273, 27, 1500]),
    ],
)
def test_each_benchmark_has_its_counts(public_data, name, counts):
    splits = load_splits(DataSettings(name=name))
    assert [len(part) for part in splits.parts.values()] == counts
    languages = dict.fromkeys(("en", "de", "zh"), 500) if name == "xsid" else {}
    assert {title: len(part) for title, part in splits.tests.items()} == languages


def test_the_addresses_are_those_of_the_public_files(public_data):
    if not (public_data / "SOURCES.tsv").exists():
        pytest.skip("needs SOURCES.tsv, with each file's address, in ICSL_DATA_DIR")
    rows = [line.split("\t") for line in (public_data / "SOURCES.tsv").read_text().splitlines()]
    listed = {row[0]: row[-1] for row in rows}
    for each in PINNED_BY_FILE.values():
        for file in each.sha256:
            assert each.url + each.paths_at_url.get(file, file) == listed[f"{each.folder}/{file}"]


def test_a_file_with_another_name_at_its_address_is_fetched_into_its_folder(served, tmp_path):
    toy = benchmarks.BENCHMARKS["toy"]
    benchmarks.BENCHMARKS["toy"] = replace(
        toy,
        folder="a/b",
        sha256={"x": toy.sha256["train/label"]},
        paths_at_url={"x": "train/label"},
    )
    assert benchmarks.locate("toy") == tmp_path / "cache/data/a/b"
    assert (tmp_path / "cache/data/a/b/x").read_bytes() == b"flight\n"


def test_massive_gives_one_language_of_its_archive(served, tmp_path):
    def line(locale, partition, marked):
        record = {"id": "7", "locale": locale, "partition": partition, "scenario": "alarm"}
        return json.dumps(record | {"intent": "alarm_set", "annot_utt": marked}) + "\n"

    (file,) = MASSIVE.sha256
    with tarfile.open(tmp_path / "site" / file, "w:gz") as archive:
        for locale, marked in (("de-DE", "weck mich um [time : neun]"), ("en-US", "wake me")):
            lines = (line(locale, partition, marked) for partition in ("train", "dev", "test"))
            (tmp_path / "one").write_text("".join(lines))
            archive.add(tmp_path / "one", f"1.1/data/{locale}.jsonl")
    pin = {file: hashlib.sha256((tmp_path / "site" / file).read_bytes()).hexdigest()}
    url = benchmarks.BENCHMARKS["toy"].url
    benchmarks.BENCHMARKS["massive_de-DE"] = replace(MASSIVE, url=url, sha256=pin)

    found = read("massive_de-DE")
    assert [(u.split, u.slots[0].value) for u in found] == [(s, "neun") for s in SPLITS]
    assert found[0].extra == {"id": "7", "locale": "de-DE", "scenario": "alarm"}

    # In the user's own folder another language must not stand in for it.
    (tmp_path / "local/massive").mkdir(parents=True)
    (tmp_path / "local/massive/en-US.jsonl").write_text(line("en-US", "train", "wake me"))
    with pytest.raises(UserError, match=r"needs de-DE\.jsonl"):
        read("massive_de-DE")
    (tmp_path / "local/massive/de-DE.jsonl").write_text(line("de-DE", "train", "weck mich"))
    assert [u.text for u in read("massive_de-DE")] == ["weck mich"]


def test_a_small_train_set_that_is_missing_is_not_replaced_by_the_others(tmp_path, monkeypatch):
    monkeypatch.setenv("ICSL_DATA_DIR", str(tmp_path))
    (tmp_path / "restaurants8k").mkdir()
    for name in ("train_0.json", "test.json"):
        (tmp_path / "restaurants8k" / name).write_text('[{"userInput": {"text": "hi"}}]')
    with pytest.raises(UserError, match=r"needs train_7\.json"):
        read("restaurants8k_64")


def test_a_run_on_what_banking77_once_meant_still_names_its_data(public_data):
    hashes = load_splits(DataSettings(name="banking77_10shot")).hashes()
    stored = {"format_version": 3, "data": {"name": "banking77"}}
    assert upgrade_run(stored | {"hashes": hashes})["data"]["name"] == "banking77_10shot"
    assert upgrade_run(stored | {"hashes": {"train": "other"}})["data"]["name"] == "banking77"


def test_a_name_works_wherever_data_does(icsl, trained, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert len(read("demo")) == json.loads(icsl("check", "demo", "--json")[0])["n"] == 766
    icsl("convert", "demo", "test.jsonl", "--split", "test")
    assert (
        json.loads(icsl("score", "demo", "test.jsonl", "--split=test", "--json")[0])["slot_f1"] == 1
    )
    assert json.loads(icsl("evaluate", trained, "demo", "--json")[0])["n"] == 126
    assert len(icsl("predict", trained, "--input", "demo")[0].splitlines()) == 766
    assert len(load_splits(DataSettings(path="test.jsonl", dev_path="demo")).dev) == 86
    assert "such as atis" in icsl("check", "attis", status=2)[1]

    (tmp_path / "demo").write_text('{"text": "mine", "intent": "a"}\n')
    assert [utterance.text for utterance in read("demo", format="jsonl")] == ["mine"]


@pytest.mark.parametrize(
    ("name", "fold", "files"),
    [
        ("nlupp", 1, [0]),
        ("nlupp", 20, [19]),
        ("nlupp_10fold", 2, [2, 3]),
        ("nlupp_large", 10, range(18)),
    ],
)
def test_nlupps_protocols_train_on_their_folds_and_test_on_the_rest(public_data, name, fold, files):
    splits = read_splits(DataSettings(name=name, fold=fold))
    assert {Path(each.file).name for each in splits.train} == {f"fold{i}.json" for i in files}
    assert len(splits.train) + len(splits.test) == 2071
    assert {each.intent is None for each in splits.test} == {False}
    assert (len(splits.descriptions.intents), len(splits.descriptions.slots)) == (48, 13)
    with pytest.raises(UserError, match="has folds 1 to"):
        read_splits(DataSettings(name=name, fold=21))
