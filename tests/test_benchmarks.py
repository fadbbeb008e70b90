import subprocess
import sys

from tests.commands import ROOT


def test_the_benchmark_command_times_every_contender():
    command = [sys.executable, "-m", "benchmarks", "--encoder=tiny", "--data=demo", "--windows=1"]
    done = subprocess.run(command, cwd=ROOT, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    rows = [line.split(" | ") for line in done.stdout.splitlines() if line.startswith("| ")][2:]
    assert [row[0][2:9] for row in rows] == ["icsl_ja", "PyTorch", "PyTorch", "matrix-", "matrix-"]
    assert all(float(row[1].replace(",", "")) > 0 for row in rows)
