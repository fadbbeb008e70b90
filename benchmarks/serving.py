"""Load tests of the real `icsl serve`, on loopback."""

import json
import os
import re
import subprocess
import sys
import time
from collections.abc import Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass, field
from http.client import HTTPConnection
from pathlib import Path
from random import Random

import numpy as np

import icsl_jax
from benchmarks.bench import Bench, Table

CLIENTS, ROUNDS = 32, 4
LARGE = {
    "1 text of 10,000 characters": (1, 1, 10_000),
    "4 texts of 10,000 characters": (1, 4, 10_000),
    "1,000 texts of 100 characters": (1, 1_000, 100),
    "20 requests, each of 10,000 characters": (20, 1, 10_000),
}
"""Requests, texts in each, and characters in each text."""


@dataclass
class Load:
    seconds: float = 0.0
    latencies: list[float] = field(default_factory=list)
    errors: list[int] = field(default_factory=list)
    wrong: list[str] = field(default_factory=list)
    megabytes: list[str] = field(default_factory=list)


def load_test(bench: Bench) -> Table:
    """The last model's int8 export under load. The two loads take turns, on the server's cores"""
    folder = bench.export(bench.models[-1], int8=True)
    offline = icsl_jax.load(folder).predict([utterance.text for utterance in bench.splits.test])
    expected = {each.text: _labels(each.to_dict()) for each in offline}
    loads = {1: Load(), CLIENTS: Load()}
    with _serving(folder) as (pid, port):
        for _ in range(ROUNDS):
            for clients, load in loads.items():
                seconds = bench.options.seconds / ROUNDS / (1 if clients > 1 else 6)
                with ThreadPoolExecutor(clients) as pool:
                    began = time.perf_counter()
                    running = [
                        pool.submit(_client, port, expected, began + seconds, load)
                        for _ in range(clients)
                    ]
                for client in running:
                    client.result()
                load.seconds += time.perf_counter() - began
                held = re.findall(r"VmRSS:\s+(\d+)", Path(f"/proc/{pid}/status").read_text())
                load.megabytes.append(f"{int(held[0]) * 1024 / 1e6:.0f}")
    header = ["clients", "seconds", "requests/s", "p50 ms", "p99 ms", "errors", "wrong replies"]
    return [
        [*header, "server MB after each turn"],
        *(
            [
                str(clients),
                f"{load.seconds:.0f}",
                f"{len(load.latencies) / load.seconds:,.0f}",
                *(f"{1000 * each:.1f}" for each in np.percentile(load.latencies, [50, 99])),
                str(len(load.errors)),
                str(len(load.wrong)),
                ", ".join(load.megabytes),
            ]
            for clients, load in loads.items()
        ),
    ]


def beside_large_requests(bench: Bench) -> Table:
    """A short request beside large ones, and the server's work after their clients have left"""
    return _beside_large(bench.models[-1], [utterance.text for utterance in bench.splits.test])


def _beside_large(model: Path, texts: Sequence[str]) -> Table:
    table = [["beside", "median ms", "longest ms", "large ones' s", "CPU s after they leave"]]
    with _serving(model) as (pid, port), ThreadPoolExecutor(1) as pool:
        alone = [_timed(port, texts[0]) for _ in range(20)]
        table.append(["nothing", *_milliseconds(alone), "", ""])
        for name, (requests, count, characters) in LARGE.items():
            large = [(" ".join(texts) * characters)[:characters]] * count
            began, waits = time.perf_counter(), []
            with _asking(port, large, requests) as connections:
                answered = pool.submit(list, (each.getresponse().read() for each in connections))
                while not answered.done():
                    waits.append(_timed(port, texts[0]))
                    time.sleep(0.05)
                answered.result()
            seconds = time.perf_counter() - began
            with _asking(port, large, requests):
                time.sleep(0.2)
            table.append(
                [name, *_milliseconds(waits), f"{seconds:.1f}", f"{_cpu_until_idle(pid):.2f}"]
            )
    return table


@contextmanager
def _asking(port: int, texts: list[str], requests: int) -> Iterator[list[HTTPConnection]]:
    """Connections that have each sent `texts`."""
    with ExitStack() as stack:
        connections = [HTTPConnection("127.0.0.1", port, timeout=600) for _ in range(requests)]
        for connection in connections:
            stack.callback(connection.close)
            connection.request("POST", "/predict", json.dumps({"texts": texts}).encode())
        yield connections


def _timed(port: int, text: str) -> float:
    began = time.perf_counter()
    with _asking(port, [text], 1) as (connection,):
        if (status := connection.getresponse().status) != 200:
            raise RuntimeError(f"The server answered with status {status}.")
    return time.perf_counter() - began


def _milliseconds(waits: list[float]) -> list[str]:
    return [f"{1000 * each:,.0f}" for each in (np.median(waits), max(waits))]


def _cpu_until_idle(pid: int) -> float:
    def used() -> float:
        user, system = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[11:13]
        return (int(user) + int(system)) / os.sysconf("SC_CLK_TCK")

    readings = [used()]
    while len(readings) < 2 or readings[-1] - readings[-2] > 0.02:
        time.sleep(1)
        readings.append(used())
    return readings[-1] - readings[0]


@contextmanager
def _serving(folder: Path) -> Iterator[tuple[int, int]]:
    command = [sys.executable, "-m", "icsl_jax", "serve", folder, "--port=0"]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as server:
        try:
            said = server.stderr.readline() + server.stderr.readline()
            if not (ready := re.search(r":(\d+)\nReady", said)):
                raise RuntimeError(f"The server did not start: {said}")
            yield server.pid, int(ready[1])
        finally:
            server.terminate()


def _client(port: int, expected: Mapping[str, object], until: float, load: Load) -> None:
    """A reply is wrong unless it has this request's text, and the labels that it gets alone."""
    texts, rng = list(expected), Random()
    with closing(HTTPConnection("127.0.0.1", port, timeout=60)) as connection:
        while (began := time.perf_counter()) < until:
            text = rng.choice(texts)
            connection.request("POST", "/predict", json.dumps({"text": text}).encode())
            reply = connection.getresponse()
            record = json.loads(reply.read())
            load.latencies.append(time.perf_counter() - began)
            if reply.status != 200:
                load.errors.append(reply.status)
            elif record["text"] != text or _labels(record) != expected[text]:
                load.wrong.append(text)


def _labels(record: dict) -> object:
    return record["intent"], [(s["start"], s["end"], s["label"]) for s in record["slots"]]
