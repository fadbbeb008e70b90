"""The peak memory of a short run with no other settings, by the number of intents. Needs Linux.

python -m benchmarks.many_intents 200 2000
"""

import json
import os
import subprocess
import sys
from pathlib import Path
from random import Random
from tempfile import TemporaryDirectory

import icsl_jax

SHOTS = 10


def peak_bytes(intents: int, folder: Path) -> int:
    texts = (utterance.text for utterance in icsl_jax.read("demo"))
    words, rng = sorted({w for text in texts for w in text.split() if w.isalpha()}), Random(0)
    for split, shots in (("train", SHOTS), ("test", 1)):
        records = (
            {"text": " ".join(rng.sample(words, 4)), "intent": f"intent_{number}"}
            for number in range(intents)
            for _ in range(shots)
        )
        (folder / f"{split}.jsonl").write_text("".join(f"{json.dumps(r)}\n" for r in records))
    flags = ["--workdir", str(folder / "run"), "--config.train.max_steps=5"]
    command = [sys.executable, "-m", "icsl_jax", "train", str(folder), *flags]
    _, status, usage = os.wait4(subprocess.Popen(command, stdout=sys.stderr).pid, 0)
    if status:
        sys.exit("The run failed.")
    return 1024 * usage.ru_maxrss


if __name__ == "__main__":
    for count in map(int, sys.argv[1:]):
        with TemporaryDirectory() as scratch:
            print(f"{count:,} intents: {peak_bytes(count, Path(scratch)) / 1e9:.2f} GB")
