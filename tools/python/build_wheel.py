"""Builds two self-contained wheels on Debian or Ubuntu: onnxrun, and the stand-in for onnxruntime.

Usage: build_wheel.py FOLDER

auditwheel copies the system's libraries into each, and this adds their copyright files.
"""

import os
import re
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]


def run(*command: str | Path) -> str:
    return subprocess.check_output(command, text=True)


def package_of(bundled: Path) -> str:
    """The Debian package of a library, to whose name auditwheel has added a hash."""
    name = re.sub(r"-[0-9a-f]{8}(?=\.)", "", bundled.name)
    return run("dpkg", "--search", f"*/{name}").partition(":")[0]


def add_notices(unpacked: Path) -> None:
    (metadata,) = unpacked.glob("*.dist-info")
    notices = metadata / "licenses" / "bundled"
    notices.mkdir(parents=True)
    for package in {package_of(library) for library in unpacked.glob("*.libs/*")}:
        text = Path("/usr/share/doc", package, "copyright").read_text()
        (notices / package).write_text(text)
        # Debian's files refer to the longer licences, which are kept once.
        for name in re.findall(r"/usr/share/common-licenses/([\w.-]*\w)", text):
            shutil.copy(Path("/usr/share/common-licenses", name), notices)


def build_wheel(project: Path, settings: list[str], scratch: Path, folder: Path) -> None:
    options = [f"--config-settings={setting}" for setting in settings]
    run("pip", "wheel", "-q", "--no-deps", *options, "-w", scratch / "plain", project)
    run("auditwheel", "repair", "-w", scratch / "repaired", *scratch.glob("plain/*.whl"))
    run("wheel", "unpack", "-d", scratch / "unpacked", *scratch.glob("repaired/*.whl"))
    (unpacked,) = scratch.glob("unpacked/*")
    add_notices(unpacked)
    print(run("wheel", "pack", "-d", folder, unpacked), end="")


def stand_in_with(library: Path, project: Path) -> Path:
    """A copy of the stand-in's sources, with the library where ONNX Runtime's wheel has its own."""
    shutil.copytree(ROOT / "tools/python/stand_in", project)
    for notice in ("LICENSE", "NOTICE"):
        shutil.copy(ROOT / notice, project)
    (release,) = re.findall(r'^version = "(.*)\+', (project / "pyproject.toml").read_text(), re.M)
    copied = project / "onnxruntime/capi" / f"libonnxruntime.so.{release}"
    run("strip", "-o", copied, library)
    return project


def build(folder: Path) -> None:
    tree = Path(os.environ.pop("SKBUILD_BUILD_DIR", ROOT / "build-wheel"))
    folder.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory() as name:
        scratch = Path(name)
        tools = scratch / "tools" / "bin"
        run(sys.executable, "-m", "venv", tools.parent)
        run(tools / "pip", "install", "-q", "auditwheel", "patchelf", "wheel")
        os.environ["PATH"] = f"{tools}:{os.environ['PATH']}"
        with_abi = [f"build-dir={tree}", "cmake.define.ONNXRUN_BUILD_ORT_ABI=ON"]
        build_wheel(ROOT, with_abi, scratch / "onnxrun", folder)
        project = stand_in_with(tree / "lib/libonnxruntime.so", scratch / "project")
        for_any_python = ["wheel.platlib=true", "wheel.py-api=py3"]
        build_wheel(project, for_any_python, scratch / "onnxruntime", folder)


if __name__ == "__main__":
    if len(sys.argv) != 2 or sys.argv[1].startswith("-"):
        sys.exit(__doc__)
    build(Path(sys.argv[1]))
