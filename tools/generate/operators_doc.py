"""Writes docs/operators.md from the registry of the onnxrun package that Python finds.

The section on differences is written by hand, in that file, and kept as it is.
"""

from collections import defaultdict
from pathlib import Path

import onnx

import onnxrun

PAGE = Path(__file__).resolve().parents[2] / "docs" / "operators.md"
MARKER = "<!-- tools/generate/operators_doc.py writes everything below this line. -->\n"


def table(rows: dict[str, list[int]]) -> str:
    lines = [f"| {name} | {', '.join(map(str, rows[name]))} |\n" for name in sorted(rows)]
    return "| Operator | Since-versions |\n|---|---|\n" + "".join(lines)


def render(page: str) -> str:
    """The page with its generated part brought up to date."""
    supported: dict[str, dict[str, list[int]]] = defaultdict(dict)
    for (domain, name), versions in onnxrun.supported_operators().items():
        supported[domain][name] = versions
    missing: dict[str, list[int]] = defaultdict(list)
    for schema in onnx.defs.get_all_schemas_with_history():
        versions = supported.get(schema.domain, {}).get(schema.name, [])
        if not schema.deprecated and schema.since_version not in versions:
            missing[f"{schema.domain or 'ai.onnx'}: {schema.name}"].append(schema.since_version)

    sections = [f"## Not supported\n\nOf the operators in onnx {onnx.__version__}:\n\n"]
    sections[0] += table({name: sorted(versions) for name, versions in missing.items()})
    sections += [
        f"## {name or 'ai.onnx'}\n\n{table(supported[name])}" for name in sorted(supported)
    ]
    return page[: page.index(MARKER)] + "\n".join([MARKER, *sections])


if __name__ == "__main__":
    PAGE.write_text(render(PAGE.read_text()))
