"""The size budgets, as an early warning. tests/slow holds the releases to the same ones."""

import os
import shutil
import subprocess

import onnx
import pytest

FULL_BUDGET = 3_480_000
SMALLEST_BUDGET = 700_000


def stripped_size(library, tmp_path):
    subprocess.run(["strip", "-o", tmp_path / "stripped.so", library], check=True)
    return (tmp_path / "stripped.so").stat().st_size


@pytest.fixture(scope="module")
def smallest(root):
    """A build for Neg and BitwiseNot, where neither Python nor git can be started."""
    folder = root / "build-smallest"
    traps = folder / "traps"
    traps.mkdir(parents=True, exist_ok=True)
    for program in ("python", "python3", "pip", "git", "curl", "wget"):
        shutil.copy(shutil.which("false"), traps / program)
    environment = {**os.environ, "PATH": f"{traps}:{os.environ['PATH']}"}
    options = [f"-DONNXRUN_ONNX_DIR={onnx.__path__[0]}", "-DONNXRUN_OPS=Neg;BitwiseNot"]
    options += ["-DONNXRUN_BUILD_TOOLS=OFF", "-DCMAKE_DISABLE_FIND_PACKAGE_Python=ON"]
    if shutil.which("ccache"):
        # What does not depend on the selection comes from the main build's cache.
        options.append("-DCMAKE_CXX_COMPILER_LAUNCHER=ccache")
        environment |= {"CCACHE_BASEDIR": str(root), "CCACHE_NOHASHDIR": "1"}
    for command in (["-S", root, "-B", folder, "-G", "Ninja", *options], ["--build", folder]):
        subprocess.run(["cmake", *command], env=environment, check=True)
    return folder / "lib"


def test_full_library(build, tmp_path):
    assert stripped_size(build / "lib" / "libonnxrun.so", tmp_path) <= FULL_BUDGET


def test_smallest_library(smallest, tmp_path):
    assert stripped_size(smallest / "libonnxrun.so", tmp_path) <= SMALLEST_BUDGET


def test_smallest_library_runs_its_operators_and_names_others(root, smallest, tmp_path):
    program = tmp_path / "program"
    libraries = [f"-L{smallest}", f"-Wl,-rpath,{smallest}", "-lonnxrun"]
    compiler = ["cc", "-Iruntime/include", "examples/run_model_c.c", "-o", program, *libraries]
    subprocess.run(compiler, cwd=root, check=True)

    def run(model):
        return subprocess.run([program, root / "examples" / model], capture_output=True, text=True)

    assert run("neg.onnx").stdout.split() == ["4", "-2", "-1", "3", "-5", "-8"]
    assert "Softmax (opset 21) is not in this build" in run("classifier.onnx").stderr
