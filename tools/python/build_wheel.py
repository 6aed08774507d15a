"""Builds a self-contained wheel on Debian or Ubuntu.

Usage: build_wheel.py FOLDER

auditwheel copies the system's libraries into the wheel, and this adds their copyright files.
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
    notices.mkdir()
    for package in {package_of(library) for library in (unpacked / "onnxrun.libs").iterdir()}:
        text = Path("/usr/share/doc", package, "copyright").read_text()
        (notices / package).write_text(text)
        # Debian's files refer to the longer licences, which are kept once.
        for name in re.findall(r"/usr/share/common-licenses/([\w.-]*\w)", text):
            shutil.copy(Path("/usr/share/common-licenses", name), notices)


def build(folder: Path) -> None:
    os.environ.setdefault("SKBUILD_BUILD_DIR", str(ROOT / "build-wheel"))
    with tempfile.TemporaryDirectory() as name:
        scratch = Path(name)
        tools = scratch / "tools" / "bin"
        run(sys.executable, "-m", "venv", tools.parent)
        run(tools / "pip", "install", "-q", "auditwheel", "patchelf", "wheel")
        os.environ["PATH"] = f"{tools}:{os.environ['PATH']}"
        run("pip", "wheel", "-q", "--no-deps", "-w", scratch / "plain", ROOT)
        run("auditwheel", "repair", "-w", scratch / "repaired", *scratch.glob("plain/*.whl"))
        run("wheel", "unpack", "-d", scratch / "unpacked", *scratch.glob("repaired/*.whl"))
        (unpacked,) = scratch.glob("unpacked/*")
        add_notices(unpacked)
        folder.mkdir(parents=True, exist_ok=True)
        print(run("wheel", "pack", "-d", folder, unpacked), end="")


if __name__ == "__main__":
    if len(sys.argv) != 2 or sys.argv[1].startswith("-"):
        sys.exit(__doc__)
    build(Path(sys.argv[1]))
