"""Each folder includes only what docs/architecture.md allows it."""

import re

import pytest

# The public headers, "onnxrun/...", are open to all.
ALLOWED = {
    "runtime": ("runtime/",),
    "proto": ("runtime/", "proto/", "onnx/", "google/"),
    "ops/kernels": ("runtime/base/", "runtime/values/", "ops/kernels/"),
    "ops/families": ("runtime/", "ops/kernels/", "ops/common/", "ops/families/"),
    "ops": ("runtime/", "ops/"),
    "tools": (),
    "examples": (),
}
INTERNAL = re.compile(r'#include ["<]((?:\.\.|runtime|proto|ops|tools|tests|onnx|google)/[^">]+)')


@pytest.mark.parametrize("folder", ALLOWED)
def test_includes(root, folder):
    sources = list((root / folder).rglob("*.[ch]*"))
    breaches = [
        f"{path.relative_to(root)} includes {header}"
        for path in sources
        if path.suffix in (".c", ".h", ".cpp", ".hpp")
        for header in INTERNAL.findall(path.read_text())
        if not header.startswith(ALLOWED[folder])
    ]
    assert sources and not breaches
