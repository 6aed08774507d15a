"""Writes ops/needs.txt, from which CMake completes the list of a selective build.

Usage: operator_needs.py ONNX-RUN
"""

import json
import subprocess
import sys
from pathlib import Path
from typing import Any

from onnx import helper

TABLE = Path(__file__).resolve().parents[2] / "ops" / "needs.txt"
HEADING = "# Each operator, then those that it is built from. `tools/dev generate` writes this.\n"


def ask(onnx_run: Path, *arguments: str, model: bytes = b"") -> Any:
    command = [str(onnx_run), *arguments, "--json"]
    return json.loads(subprocess.run(command, input=model, capture_output=True).stdout)


def line(onnx_run: Path, domain: str, name: str, versions: list[int]) -> str:
    # The node is no valid call, but it is enough for inspect to find its operator.
    graph = helper.make_graph([helper.make_node(name, [], ["y"], domain=domain)], name, [], [])
    graph.output.append(helper.make_empty_tensor_value_info("y"))
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid(domain, versions[-1])])
    needed = ask(onnx_run, "inspect", "-", model=model.SerializeToString())["needed_operators"]
    op = f"{domain}:{name}".lstrip(":")
    needed.remove(op)
    return " ".join([op, *needed]) + "\n"


def render(onnx_run: Path) -> str:
    return HEADING + "".join(line(onnx_run, **op) for op in ask(onnx_run, "ops")["operators"])


if __name__ == "__main__":
    if len(sys.argv) != 2 or sys.argv[1].startswith("-"):
        sys.exit(__doc__)
    TABLE.write_text(render(Path(sys.argv[1])))
