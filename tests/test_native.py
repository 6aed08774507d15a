"""Runs the GoogleTest programs, so that one command runs every test."""

import subprocess
from pathlib import Path

import pytest

PROGRAMS = sorted(source.stem for source in Path(__file__).parent.rglob("*_test.cpp"))


@pytest.mark.parametrize("program", PROGRAMS)
def test_program(build, program):
    done = subprocess.run([build / "bin" / program], capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    assert "[  PASSED  ] 0 tests" not in done.stdout
