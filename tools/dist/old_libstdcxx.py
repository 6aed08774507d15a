"""Writes a libstdc++ to link with, so that a new GCC's programs load on the systems of 2018.

Usage: old_libstdcxx.py TOOL_PREFIX FOLDER

It offers only the symbols that manylinux_2_28 allows. The linker takes the others, such as those of
std::filesystem, from the static library.
"""

import subprocess
import sys
import tempfile
from collections import defaultdict
from pathlib import Path

NEWEST = {"GLIBCXX": (3, 4, 24), "CXXABI": (1, 3, 11)}

# Since GCC 13, <iostream> counts on the library to construct std::cout. An old one does not.
STREAMS = """
#include <ios>
namespace std { void ios_base_library_init() {} }
static std::ios_base::Init streams __attribute__((init_priority(101)));
"""


def run(*command: str | Path, text: str = "") -> str:
    return subprocess.check_output(command, input=text, text=True).strip()


def is_old(version: str) -> bool:
    family, _, numbers = version.partition("_")
    return numbers[:1].isdigit() and tuple(map(int, numbers.split("."))) <= NEWEST[family]


def old_symbols(table: str) -> dict[str, tuple[str, str, int]]:
    """The version, kind and size of each, from what readelf prints. Newer versions come later."""
    symbols = {}
    rows = [row for row in map(str.split, table.splitlines()) if len(row) == 8 and "@" in row[7]]
    for _, _, size, kind, _, _, section, versioned in sorted(rows, key=lambda row: "@@" in row[7]):
        name, _, version = versioned.replace("@@", "@").partition("@")
        if section not in ("UND", "ABS") and is_old(version):
            symbols[name] = version, kind, int(size, 0)
    return symbols


def write_stub(prefix: str, stub: Path) -> None:
    real = run(f"{prefix}-g++", "-print-file-name=libstdc++.so")
    sections = {"FUNC": ".text", "OBJECT": ".data", "TLS": '.section .tbss,"awT",%nobits'}
    assembly, versions = [], defaultdict(list)
    table = run(f"{prefix}-readelf", "--wide", "--dyn-syms", real)
    for name, (version, kind, size) in old_symbols(table).items():
        attributes = f".globl {name}; .type {name}, STT_{kind}; .size {name}, {size}"
        assembly.append(f"{sections[kind]}; .balign 32; {attributes}; {name}: .zero {size or 1}\n")
        versions[version].append(f"{name};")
    script = stub.with_suffix(".map")
    script.write_text("".join(f"{v} {{ {' '.join(names)} }};\n" for v, names in versions.items()))
    options = ["-shared", "-nostdlib", f"-Wl,-soname=libstdc++.so.6,--version-script={script}"]
    run(f"{prefix}-gcc", *options, "-o", stub, "-x", "assembler", "-", text="".join(assembly))


def write(prefix: str, folder: Path) -> None:
    scratch = Path(tempfile.mkdtemp(dir=folder.parent))
    write_stub(prefix, scratch / "stub.so")
    run(f"{prefix}-g++", "-Os", "-fPIC", "-fvisibility=hidden", "-c", "-o", scratch / "streams.o", "-x", "c++", "-", text=STREAMS)
    run(f"{prefix}-ar", "rcs", scratch / "streams.a", scratch / "streams.o")
    static = run(f"{prefix}-g++", "-print-file-name=libstdc++.a")
    (scratch / "libstdc++.so").write_text(f'INPUT("{folder}/stub.so" "{folder}/streams.a" "{static}")\n')
    scratch.rename(folder)


if __name__ == "__main__":
    if len(sys.argv) != 3:
        sys.exit(__doc__)
    write(sys.argv[1], Path(sys.argv[2]).absolute())
