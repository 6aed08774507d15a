"""Installs the build, moves it, and builds and runs the examples against it from elsewhere."""

import os
import re
import shutil
import subprocess
import sys

import numpy as np
import pytest
from onnx.backend.test.loader import DATA_DIR


def call(*command, **options):
    return subprocess.check_output(command, **options).decode()


@pytest.fixture(scope="module")
def prefix(build, tmp_path_factory):
    folder = tmp_path_factory.mktemp("install")
    call("cmake", "--install", build, "--prefix", folder / "first")
    return (folder / "first").rename(folder / "moved")


@pytest.fixture(scope="module")
def examples(root, prefix):
    folder = shutil.copytree(root / "examples", prefix.parent / "examples")
    warnings = [f"-DCMAKE_{x}_FLAGS=-Wall -Wextra -Wpedantic -Werror" for x in ("C", "CXX")]
    call("cmake", "-S", folder, "-B", folder / "build", f"-DCMAKE_PREFIX_PATH={prefix}", *warnings)
    call("cmake", "--build", folder / "build")
    return folder


@pytest.mark.parametrize(
    ("program", "model", "printed"),
    [
        ("run_model", "neg.onnx", "4 -2 -1 3 -5 -8"),
        ("run_model_c", "neg.onnx", "4 -2 -1 3 -5 -8"),
        ("custom_operator", "custom_scale.onnx", "2.5 5 7.5"),
    ],
)
def test_example(examples, program, model, printed):
    assert call(examples / "build" / program, examples / model).split() == printed.split()


def test_streaming_example(examples):
    frames = np.repeat(np.float32([0, 1, 1, 0]), 512)
    command = examples / "build" / "streaming_audio", examples / "level_meter.onnx"
    assert call(*command, input=frames.tobytes()).split() == ["0", "0.5", "0.75", "0.375"]


def test_python_example(root):
    printed = call(sys.executable, root / "examples/run_model.py", root / "examples/neg.onnx")
    assert printed == "[[ 4. -2. -1.]\n [ 3. -5. -8.]]\n"


def test_pkg_config(prefix, examples, tmp_path):
    (package,) = prefix.rglob("onnxrun.pc")
    environment = {**os.environ, "PKG_CONFIG_PATH": package.parent}
    flags = call("pkg-config", "--cflags", "--libs", "onnxrun", env=environment).split()
    rpath = f"-Wl,-rpath,{package.parents[1]}"
    call("cc", "-std=c99", examples / "run_model_c.c", "-o", tmp_path / "program", *flags, rpath)
    assert call(tmp_path / "program", examples / "neg.onnx") == "4\n-2\n-1\n3\n-5\n-8\n"


def test_static_library(prefix, examples, tmp_path):
    (tmp_path / "CMakeLists.txt").write_text(f"""
        cmake_minimum_required(VERSION 3.25)
        project(user C CXX)
        find_package(onnxrun 0.1 REQUIRED COMPONENTS static extras)
        add_executable(program {examples}/run_model_c.c)
        target_link_libraries(program PRIVATE onnxrun::extras onnxrun::onnxrun_static)""")
    call("cmake", "-S", tmp_path, "-B", tmp_path, f"-DCMAKE_PREFIX_PATH={prefix}")
    call("cmake", "--build", tmp_path)
    assert "libonnxrun" not in call("ldd", tmp_path / "program")
    assert call(tmp_path / "program", examples / "neg.onnx") == "4\n-2\n-1\n3\n-5\n-8\n"


def test_installed_command_finds_the_extra_operators(prefix):
    call(prefix / "bin/onnx-run", "test", f"{DATA_DIR}/simple", "--filter", "strnorm")


def test_onnx_runtime_stand_in_is_off_the_library_path(prefix):
    (library,) = prefix.rglob("libonnxruntime.so")
    (ours,) = prefix.rglob("libonnxrun.so")
    assert {path.parent for path in prefix.rglob("libonnxruntime*")} == {ours.parent / "onnxrun"}
    # That is where it finds the extra operators.
    assert "[$ORIGIN/..]" in call("readelf", "-d", library)


def test_headers_include_only_each_other_and_the_standard_library(prefix):
    headers = "".join(header.read_text() for header in (prefix / "include/onnxrun").iterdir())
    included = set(re.findall(r'#include [<"](.*)[>"]', headers))
    assert "onnxrun/model.hpp" in included
    assert not {x for x in included if not re.fullmatch(r"onnxrun/\w+\.hpp|\w+|std\w+\.h", x)}


def test_only_the_api_is_exported(prefix):
    (library,) = prefix.rglob("libonnxrun.so")
    headers = "".join(header.read_text() for header in (prefix / "include/onnxrun").iterdir())
    symbols = call("nm", "-DC", "--defined-only", "--format=just-symbols", library).splitlines()
    for symbol in symbols:
        ours = re.match(r"(?:\w+(?: name)? for )?(?:onnxrun::|(?=onnxrun_))(\w+)", symbol)
        assert ours and re.search(rf"\b{ours[1]}\b", headers), symbol
    assert set(re.findall(r"\b(onnxrun_\w+)\(", headers)) <= set(symbols)
