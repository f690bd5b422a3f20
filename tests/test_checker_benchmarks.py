"""The checker's benchmarks still run, at a small size."""

import subprocess
import sys
from pathlib import Path

BENCHMARKS = Path(__file__).parent.parent / "benchmarks"


def last_row(script, *arguments):
    command = [sys.executable, BENCHMARKS / script, *arguments]
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    return [cell.strip() for cell in done.stdout.splitlines()[-1].split("|")[1:-1]]


def test_each_biased_accept_step_is_caught():
    assert last_row("planted_bugs.py", "--only", "accept step")[4] == "3 of 3"


def test_a_sweep_counts_its_runs():
    options = ["--runs", "2", "--only", "linear-isotropic", "--workers", "1"]
    assert last_row("checker.py", "golden", *options) == ["**All**", "2", "0", "0"]
