"""Packs one platform's binaries into wheels: onnxrun's, and the stand-in's for onnxruntime.

Usage: pack_wheels.py BUILD_TREE PLATFORM_TAG FOLDER

The Python files and the metadata come from each project's own build, without CMake.
"""

import re
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
STAND_IN = ROOT / "tools/python/stand_in"
TAGS = {"cp311": "cp311-cp311", "abi3": "cp312-abi3"}


def run(module: str, *arguments: str | Path) -> None:
    subprocess.run([sys.executable, "-m", module, *arguments], check=True, stdout=subprocess.DEVNULL)


def unpacked_sources(project: Path, scratch: Path) -> Path:
    run("pip", "wheel", "-q", "--no-deps", "--config-settings=wheel.cmake=false", "-w", scratch, project)
    (wheel,) = scratch.glob("*.whl")
    run("wheel", "unpack", "-d", scratch / "unpacked", wheel)
    (unpacked,) = scratch.glob("unpacked/*")
    return unpacked


def pack(unpacked: Path, files: dict[str, Path], notices: list[Path], tag: str, folder: Path) -> None:
    for name, file in files.items():
        shutil.copy(file, unpacked / name)
    (metadata,) = unpacked.glob("*.dist-info")
    (metadata / "licenses").mkdir(exist_ok=True)
    for notice in notices:
        shutil.copy(notice, metadata / "licenses")
    (metadata / "WHEEL").write_text(
        f"Wheel-Version: 1.0\nGenerator: onnxrun\nRoot-Is-Purelib: false\nTag: {tag}\n"
    )
    run("wheel", "pack", "-d", folder, unpacked)


def pack_all(tree: Path, platform: str, folder: Path, scratch: Path) -> None:
    if platform.startswith("win"):
        suffix, library = ".exe", tree / "bin/onnxrun.dll"
        ort_name, ort_library = "onnxruntime.dll", tree / "bin/onnxruntime.dll"
    else:
        (release,) = re.findall(r'version = "(.*)\+', (STAND_IN / "pyproject.toml").read_text())
        suffix, library = "", tree / "lib/libonnxrun.so"
        ort_name, ort_library = f"libonnxruntime.so.{release}", tree / "lib/libonnxruntime.so"

    notices = [ROOT / "LICENSE", ROOT / "NOTICE", tree / "THIRD_PARTY_LICENSES"]
    package = unpacked_sources(ROOT, scratch / "onnxrun")
    for abi, tag in TAGS.items():
        (module,) = (tree / "python" / abi).glob("_core.*")
        files = {
            f"onnxrun/{module.name}": module,
            f"onnxrun/{library.name}": library,
            f"onnxrun/onnx-run{suffix}": tree / f"bin/onnx-run-shared{suffix}",
            "_onnx_run.py": ROOT / "tools/python/_onnx_run.py",
        }
        pack(package, files, notices, f"{tag}-{platform}", folder)

    # The library goes where ONNX Runtime's wheel has its own.
    package = unpacked_sources(STAND_IN, scratch / "onnxruntime")
    pack(package, {f"onnxruntime/capi/{ort_name}": ort_library}, notices, f"py3-none-{platform}", folder)


if __name__ == "__main__":
    if len(sys.argv) != 4:
        sys.exit(__doc__)
    Path(sys.argv[3]).mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory() as name:
        pack_all(Path(sys.argv[1]), sys.argv[2], Path(sys.argv[3]), Path(name))
