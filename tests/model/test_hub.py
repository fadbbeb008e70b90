"""The real client, against a Hub and a proxy on loopback."""

import hashlib
import json
import os
import re
import subprocess
import sys
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import unquote, urlsplit

import pytest

from tests import commands, tiny

OLD, NEW = "a" * 40, "b" * 40
REVISIONS = {"main": NEW, NEW: NEW, "v1": OLD, "refs/pr/3": OLD, OLD: OLD}
NO_WAITS = "import time; time.sleep = lambda seconds: None"  # The client waits between its tries.
ICSL = "import runpy; runpy.run_module('icsl_jax', run_name='__main__')"
ASK = """
import json, sys
from icsl_jax import UserError
from icsl_jax.model.encoders import pretrained

answers = {}
for question in sys.argv[1:]:
    function, name = question.split()
    try:
        found = getattr(pretrained, function)(name)
        answers[question] = found and found.config["version"]
    except UserError as error:
        answers[question] = str(error)
print(json.dumps(answers))
"""


@pytest.fixture(scope="module")
def hub(tmp_path_factory):
    """Gives a function that asks it questions, the requests so far, and a Python that uses it."""
    folders = {
        sha: tiny.write_encoder(tmp_path_factory.mktemp("hub"), version=version)
        for sha, version in ((OLD, "old"), (NEW, "new"))
    }
    requests = []

    class Handler(BaseHTTPRequestHandler):
        def log_message(self, *_):
            pass

        def do_CONNECT(self):
            self.answer(407)

        def do_GET(self):
            requests.append(f"{self.command} {self.path}")
            path = urlsplit(self.path).path
            found = re.fullmatch(r"(/api/models)?/test/(\w+)(?:/(\w+)/([^/]+)/?(.*))?", path)
            if not found or found[2] == "absent":
                return self.answer(404, {"X-Error-Code": "RepoNotFound"})
            is_api, model, verb, revision, file = found.groups()
            if not (sha := REVISIONS.get(unquote(revision or "main"))):
                return self.answer(404, {"X-Error-Code": "RevisionNotFound"})
            files = {each.name: each.read_bytes() for each in folders[sha].iterdir()}
            if model == "pickled":
                files["pytorch_model.bin"] = files.pop("model.safetensors")
            if verb == "tree":
                listed = [
                    {"type": "file", "path": name, "size": len(content), "oid": sha1(content)}
                    for name, content in files.items()
                ]
                return self.answer(200, body=json.dumps(listed).encode())
            if is_api:
                about = {"id": model, "sha": sha, "siblings": [{"rfilename": n} for n in files]}
                return self.answer(200, body=json.dumps(about).encode())
            if model == "gated":
                return self.answer(401, {"X-Error-Code": "GatedRepo"})
            headers = {"X-Repo-Commit": sha, "ETag": f'"{sha1(files[file])}"'}
            is_cut = model == "cut" and file == "model.safetensors"
            return self.answer(200, headers, files[file], 100 if is_cut else None)

        do_HEAD = do_GET

        def answer(self, status, headers=None, body=b"", sent=None):
            self.send_response(status)
            for name, value in ({"Content-Length": len(body)} | (headers or {})).items():
                self.send_header(name, value)
            self.end_headers()
            if self.command != "HEAD":
                self.wfile.write(body[:sent])

    def sha1(content):
        return hashlib.sha1(content).hexdigest()

    server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
    threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
    address = f"127.0.0.1:{server.server_port}"

    def python(code, *arguments, is_proxy=False):
        env = {k: v for k, v in os.environ.items() if not re.search("^HF_|_proxy$", k, re.I)}
        env |= {"HF_HOME": str(tmp_path_factory.mktemp("home")), "HF_HUB_DISABLE_TELEMETRY": "1"}
        env["HF_HUB_DISABLE_PROGRESS_BARS"] = "1"
        env["HF_ENDPOINT"] = f"{'https' if is_proxy else 'http'}://{address}"
        if is_proxy:
            env["HTTPS_PROXY"] = f"http://{address}"
        command = [sys.executable, "-c", f"{NO_WAITS}\n{code}", *arguments]
        return subprocess.run(command, env=env, cwd=commands.ROOT, capture_output=True, text=True)

    def ask(*questions):
        done = python(ASK, *questions)
        assert done.returncode == 0, done.stderr
        return list(json.loads(done.stdout).values())

    yield ask, requests, python
    server.shutdown()
    server.server_close()


def test_a_revision_pins_the_model(hub):
    names = ["test/fine", "test/fine@v1", "test/fine@refs/pr/3", f"test/fine@{OLD}", "test/fine@v2"]
    *found, refusal = hub[0](*(f"find_encoder {name}" for name in names))
    assert found == ["new", "old", "old", "old"]
    assert "has no revision v2" in refusal


def test_each_failure_has_its_own_message(hub):
    names = ["gated", "absent", "cut", "pickled@v1"]
    gated, absent, cut, pickled = hub[0](*(f"find_encoder test/{name}" for name in names))
    assert re.search("Accept its terms at http://.*/test/gated.*hf auth login", gated)
    assert "no such model" in absent
    assert re.search("could not be fetched.*repeat the command", cut)
    assert pickled.endswith(" test/pickled ./pickled-safetensors v1")


@pytest.mark.parametrize(
    ("is_proxy", "cause"), [(False, "could not be"), (True, "proxy answered 407")]
)
def test_a_command_whose_download_fails_prints_one_message(hub, is_proxy, cause):
    done = hub[2](ICSL, "predict", "test/cut", "hello", is_proxy=is_proxy)
    (message,) = done.stderr.splitlines()
    assert (done.returncode, cause in message) == (2, True)


def test_a_check_fetches_no_weights(hub):
    ask, requests, _ = hub
    requests.clear()
    fine, pickled, absent = ask(*(f"check_encoder test/{n}" for n in ("fine", "pickled", "absent")))
    assert fine is None
    assert "has no model.safetensors" in pickled
    assert "no such model" in absent
    assert any("config.json" in each for each in requests)
    assert not any(re.search("safetensors|pytorch", each) for each in requests)
