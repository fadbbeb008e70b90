"""One run of the benchmarks: its scratch folder, and the commands that contend in it."""

import argparse
import itertools
import json
import os
import subprocess
import sys
from functools import cached_property
from pathlib import Path

from benchmarks import inputs
from benchmarks.turns import Contender, race_to_the_end
from icsl_jax.config.keys import DataSettings
from icsl_jax.data.loading import load_splits
from icsl_jax.model.encoders.pretrained import find_encoder
from icsl_jax.storage.run_folder import find_model
from icsl_jax.system import hardware
from icsl_jax.training.blocks import MOST_STEPS

HERE = Path(__file__).parent
Table = list[list[str]]
"""Its first row is its header."""
# As in the peer, and not chosen to suit the data.
_FIXED = [
    f"--config.{setting}"
    for setting in (
        "model.pooling=first",
        "model.intent_head=linear",
        "model.slot_head=softmax",
        "model.slot_prior_penalty=0",
        "train.intent_names=false",
        "train.batch_size=32",
        "train.epochs=8",
        "train.learning_rate=5e-5",
        "train.head_rate_factor=20",
        "train.keep=best",
    )
]
_PROBE = """
import jax, json
from icsl_jax.model.dense import uses_bfloat16
device = jax.devices()[0]
print(json.dumps([jax.__version__, device.platform, device.device_kind, uses_bfloat16("auto")]))
"""


class Bench:
    def __init__(self, options: argparse.Namespace, scratch: Path) -> None:
        self.options, self.scratch = options, scratch
        self.splits = load_splits(DataSettings(name=options.data))
        self.cache = scratch / "compiled"
        self._env = {
            "JAX_COMPILATION_CACHE_DIR": str(self.cache),
            # Stopped contenders keep their GPU memory, and all of them use one GPU.
            "XLA_PYTHON_CLIENT_PREALLOCATE": "false",
            "CUDA_VISIBLE_DEVICES": os.environ.get("CUDA_VISIBLE_DEVICES", "0").split(",")[0],
        }
        self._numbers = itertools.count()
        self._exports: dict[tuple[Path, bool], Path] = {}
        self.jax_version, backend, self.device, has_bfloat16 = json.loads(
            self._ask(sys.executable, _PROBE)
        )
        self.on_gpu, self.bfloat16 = backend == "gpu", has_bfloat16 and not options.float32
        self._queued = 3 * MOST_STEPS if self.on_gpu else 0
        self.precision = "bfloat16" if self.bfloat16 else "float32"

    def describe(self) -> str:
        torch, has_gpu = self._ask(
            self.options.peer_python,
            "import torch; print(torch.__version__, torch.cuda.is_available())",
        ).split()
        if (has_gpu == "True") != self.on_gpu:
            raise SystemExit(
                "Only one of JAX and PyTorch sees the GPU, so they cannot be compared. Give "
                "--peer-python."
            )
        flags = [
            flag
            for flag in ("avx2", "avx512f", "avx512_bf16", "amx_bf16")
            if flag in hardware.cpu_features()
        ]
        machine = (
            f"{len(os.sched_getaffinity(0))} cores of {hardware.cpu_name()} ({', '.join(flags)})"
        )
        return (
            f"{f'{self.device} and ' * self.on_gpu}{machine}; JAX {self.jax_version}, PyTorch "
            f"{torch}; {self.precision}; {self.options.data}; encoder: {self.options.encoder}"
        )

    def encoder(self, size: str | None = None) -> Path:
        size = size or self.options.encoder
        if size not in inputs.SIZES:
            return find_encoder(size).folder
        folder = self.scratch / f"encoder-{size}"
        return (
            folder
            if folder.exists()
            else inputs.write_encoder(folder, inputs.SIZES[size], self.splits.train)
        )

    def data(self, count: int | None = None) -> Path:
        """The data set, with train repeated to `count` utterances."""
        count = count or len(self.splits.train)
        folder = self.scratch / f"data-{count}"
        if not folder.exists():
            for name, utterances in self.splits.parts.items():
                inputs.write_split(
                    folder / name, utterances, count if name == "train" else len(utterances)
                )
        return folder

    @cached_property
    def models(self) -> list[Path]:
        return [find_model(model) for model in self.options.models or [self.barely_trained]]

    @cached_property
    def barely_trained(self) -> Path:
        run = self.ours(self.data(), self.encoder(), max_steps=1)
        race_to_the_end([run])
        return run.log.parent

    def export(self, model: Path, int8: bool) -> Path:
        from icsl_jax.export.folder import export  # Other sections do without its extra.

        if (model, int8) not in self._exports:
            self._exports[model, int8] = self._new_folder()
            export(model, self._exports[model, int8], int8, self.splits.dev[:2])
        return self._exports[model, int8]

    def ours(self, data: Path, encoder: Path, **settings: object) -> Contender:
        """The real command. Keywords are keys under `train`, or `seed`."""
        folder = self._new_folder()
        flags = [
            f"--config.{'' if key == 'seed' else 'train.'}{key}={value}"
            for key, value in {"precision": self.precision, **settings}.items()
        ]
        command = [
            sys.executable,
            "-m",
            "icsl_jax",
            "train",
            data,
            "--workdir",
            folder,
            f"--config.model.encoder={encoder}",
        ]
        log = folder / "log.jsonl"
        return Contender([*command, *_FIXED, *flags], log, self._env, queued=self._queued)

    def other(self, *command: object, slow: bool = False) -> Contender:
        """Any command. `LOG` in it stands for the file that it logs its steps to.

        `FOLDER` stands for that file's folder.
        """
        log = self._new_folder() / "log.jsonl"
        places = {"LOG": log, "FOLDER": log.parent}
        parts = [places.get(part, part) for part in command]
        return Contender(parts, log, self._env, slow, self._queued)

    def peer(self, data: Path, *flags: object, slow: bool = False) -> Contender:
        return self.other(
            self.options.peer_python, HERE / "peer.py", self.encoder(), data, *flags, slow=slow
        )

    def tuned_peer(self, data: Path, *flags: object) -> Contender:
        return self.peer(data, "--log", "LOG", *["--bfloat16"] * self.bfloat16, *flags)

    def _new_folder(self) -> Path:
        return self.scratch / f"run-{next(self._numbers)}"

    def _ask(self, python: str, program: str) -> str:
        return subprocess.check_output(
            [python, "-c", program], env=os.environ | self._env, text=True
        )
