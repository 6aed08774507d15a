"""libonnxruntime.so: the same program on it and on ONNX Runtime's, and how programs load it."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import onnxruntime
import pytest

from .models import write_models

(THEIRS,) = Path(onnxruntime.__file__).parent.glob("capi/libonnxruntime.so.*")


def call(*command, **options):
    done = subprocess.run(command, capture_output=True, text=True, **options)
    assert done.returncode == 0, done.stdout + done.stderr
    return done


@pytest.fixture(scope="module")
def ours(build):
    return build / "lib" / "libonnxruntime.so"


@pytest.mark.parametrize("name", ["onnxrun", "ONNX Runtime"])
def test_program(build, ours, name, tmp_path):
    write_models(tmp_path)
    library = ours if name == "onnxrun" else THEIRS
    printed = call(build / "bin" / "ort_abi_tests", library, cwd=tmp_path).stdout
    assert printed.startswith(f"Testing {name}\n")
    assert "[  PASSED  ] 0 tests" not in printed


def test_exports_and_soname_are_those_of_onnx_runtime(ours):
    def interface(library):
        symbols = call("nm", "-D", "--defined-only", library).stdout.splitlines()
        dynamic = call("readelf", "-d", library).stdout.splitlines()
        exports = {line.split()[2].split("@")[0] for line in symbols if line.split()[1] != "A"}
        return exports, [line.split()[-1] for line in dynamic if "SONAME" in line]

    assert interface(ours) == interface(THEIRS)
    assert "libonnxrun.so" not in call("readelf", "-d", ours).stdout


@pytest.mark.parametrize(
    ("release", "soname"),
    [
        ("1.16.3", "libonnxruntime.so.1.16.3"),
        ("1.28.2", "libonnxruntime.so"),
        ("1.32.0", "libonnxruntime.so.1"),
    ],
)
def test_replaces_the_library_of_any_release(ours, release, soname, tmp_path):
    """The program is linked with a mock that has that release's names, and then gets our file."""
    (tmp_path / "mock.c").write_text("void* OrtGetApiBase(void) { return 0; }")
    (tmp_path / "mock.map").write_text(f"VERS_{release} {{ global: OrtGetApiBase; }};")
    (tmp_path / "main.c").write_text("""
        int puts(const char*);
        const struct { void* api; const char* (*version)(void); }* OrtGetApiBase(void);
        int main(void) { puts(OrtGetApiBase()->version()); }""")
    linking = f"-Wl,-soname={soname},--version-script=mock.map"
    call("cc", "-shared", "mock.c", linking, "-o", soname, cwd=tmp_path)
    call("cc", "main.c", tmp_path / soname, "-Wl,-rpath=$ORIGIN", "-o", "main", cwd=tmp_path)
    shutil.copy(ours, tmp_path / soname)
    done = call(tmp_path / "main")
    assert (done.stdout, done.stderr) == ("1.32.0\n", "")


def test_the_oracle_of_other_tests_does_not_load_it(root, ours):
    script = f"""import onnxrun, onnxruntime
for runtime in onnxrun, onnxruntime: runtime.InferenceSession("{root}/examples/neg.onnx")
print(open("/proc/self/maps").read())"""
    environment = {**os.environ, "LD_LIBRARY_PATH": ours.parent}
    mapped = call(sys.executable, "-c", script, env=environment).stdout
    assert "onnxruntime_pybind11_state" in mapped
    assert str(ours) not in mapped


@pytest.mark.parametrize("source", ["absent", "altered", "whole"])
def test_headers_are_downloaded_and_checked(root, build, source, tmp_path):
    """Without conda. Unless the right files come, the library is left out and CMake goes on."""
    published = tmp_path / "release" / "include/onnxruntime/core/session"
    if source != "absent":
        shutil.copytree(next(build.glob("sources/onnxruntime-*")), published)
    if source == "altered":
        (published / "onnxruntime_ep_c_api.h").write_text("")
    (tmp_path / "CMakeLists.txt").write_text(f"""
        cmake_minimum_required(VERSION 3.25)
        project(user CXX)
        set(ONNXRUN_SOURCES_DIR {tmp_path}/sources)
        add_subdirectory({root}/tools/ort_abi abi)
        if(TARGET onnxrun_ort_abi)
          message("included")
        endif()""")
    options = ["-DONNXRUN_CONDA=OFF", f"-DONNXRUN_ORT_SOURCE_URL=file://{tmp_path}/release"]
    printed = call("cmake", "-S", tmp_path, "-B", tmp_path / "build", *options).stderr
    assert ("included" if source == "whole" else "libonnxruntime.so is left out") in printed
