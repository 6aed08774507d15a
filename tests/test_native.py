"""Runs the GoogleTest programs, so that one command runs every test."""

import os
import subprocess
from pathlib import Path

import pytest

import onnxrun

# Kernels are tested on each instruction set, and everything else on the best.
PROGRAMS = [
    (source.stem, target)
    for source in sorted(Path(__file__).parent.rglob("*_test.cpp"))
    for target in onnxrun.simd_targets()[: None if source.parent.name == "kernels" else 1]
]


@pytest.mark.parametrize(("program", "target"), PROGRAMS)
def test_program(build, program, target):
    environment = {**os.environ, "ONNXRUN_SIMD": target}
    done = subprocess.run(
        [build / "bin" / program], capture_output=True, text=True, env=environment
    )
    assert done.returncode == 0, done.stdout + done.stderr
    assert "[  PASSED  ] 0 tests" not in done.stdout
