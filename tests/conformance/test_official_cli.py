"""The official suite through `onnx-run test`.

ONNXRUN_COMMAND replaces this build's onnx-run, for example by another one under an emulator.
"""

import os
import shlex
import subprocess
from pathlib import Path
from xml.etree import ElementTree

import pytest

import onnxrun
from conformance.exceptions import EXCEPTIONS
from tools.generate.official_cases import write_cases


@pytest.fixture(scope="module")
def cases(tmp_path_factory):
    folder = tmp_path_factory.mktemp("official") / "cases"
    write_cases(folder)
    return folder


@pytest.fixture
def check_suite(onnx_run, cases, tmp_path):
    def check(*arguments, **environment):
        report = tmp_path / "report.xml"
        command = shlex.split(os.environ.get("ONNXRUN_COMMAND", "")) or [onnx_run]
        command += ["test", cases / "node", cases / "simple", "--junit", report, *arguments]
        done = subprocess.run(command, env={**os.environ, **environment}, capture_output=True)
        assert done.returncode == 1, done.stderr.decode()[-2000:]
        results = {Path(x.get("name")).name: x for x in ElementTree.parse(report).iter("testcase")}
        assert results.keys() == {folder.name for folder in cases.glob("*/*")}
        failures = {
            name: ElementTree.tostring(result[0], "unicode")
            for name, result in results.items()
            if len(result) and name not in EXCEPTIONS
        }
        assert not failures, "\n".join(f"{name}: {why}" for name, why in failures.items())

    return check


def test_default(check_suite):
    check_suite()


def test_unoptimised(check_suite):
    check_suite("--no-optimize")


@pytest.mark.parametrize("target", onnxrun.simd_targets()[1:])
def test_lesser_simd_target(check_suite, target):
    check_suite(ONNXRUN_SIMD=target)
