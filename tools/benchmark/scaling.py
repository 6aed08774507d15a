"""What ten times the nodes, initializers, trips or elements cost in time and memory."""

import json
import subprocess
import tempfile
from collections.abc import Callable
from pathlib import Path

import onnx

from .report import duration, markdown_table

HEAD = '<ir_version: 10, opset_import: ["": 21]> scaled'


def repeat(count: int, pattern: str, separator: str = "\n") -> str:
    """`pattern` for each number, which is # in it, and whose successor is @."""
    return separator.join(
        pattern.replace("#", str(i)).replace("@", str(i + 1)) for i in range(count)
    )


def chain(n: int) -> str:
    body = repeat(n // 2, "t# = Softmax(v#) v@ = Add(t#, v0)")
    return f"(float[4] v0) => (float[4] v{n // 2}) {{ {body} }}"


def initializers(n: int) -> str:
    weights = repeat(n, "float[2] w# = {#, 1}", ",")
    return f"(float[2] v0) => (float[2] v{n}) <{weights}> {{ {repeat(n, 'v@ = Add(v#, w#)')} }}"


def side_by_side(n: int) -> str:
    weights = repeat(n // 3, "float[2] w# = {#, 1}", ",")
    body = repeat(n // 3, "a# = Add(t, w#) b# = Transpose<perm=[1,0]>(a#) c# = Identity(b#)")
    ends = f"t = Transpose<perm=[1,0]>(x) y = Concat<axis=0>({repeat(n // 3, 'c#', ',')})"
    return f"(float[2,2] x) => (float[n,2] y) <{weights}> {{ {body} {ends} }}"


def inputs_and_outputs(n: int) -> str:
    ends = [repeat(n // 2, f"float[2] {name}#", ",") for name in "xy"]
    return f"({ends[0]}) => ({ends[1]}) {{ {repeat(n // 2, 't# = Neg(x#) y# = Identity(t#)')} }}"


def branches(n: int) -> str:
    branch = "g () => (float[2] r#) { r# = Neg(v#) }"
    body = repeat(n // 4, f"v@ = If<then_branch={branch}, else_branch={branch}>(c)")
    return f"(bool c, float[2] v0) => (float[2] v{n // 4}) {{ {body} }}"


def trips(n: int) -> str:
    return f"""(float[4] x) => (float[n,4] stacked, float[m] joined) <int64 n = {{{n}}}> {{
        empty = SequenceEmpty()
        list, stacked = Loop<body = g (int64 i, bool c, seq(float[4]) s) => (
            bool d, seq(float[4]) t, float[4] y) {{
            d = Identity(c) y = Neg(x) t = SequenceInsert(s, y) }}>(n, , empty)
        joined = ConcatFromSequence<axis=0>(list) }}"""


def elements(n: int) -> str:
    return f"""(float[{n // 1000},1000] x) => (float[1000,{n // 1000}] y) {{
        a = Softmax(x) b = Add(a, x) y = Transpose(b) }}"""


CASES: dict[str, tuple[Callable[[int], str], int]] = {
    "nodes in a chain": (chain, 20_000),
    "nodes side by side": (side_by_side, 20_000),
    "nodes in branches": (branches, 20_000),
    "inputs and outputs": (inputs_and_outputs, 20_000),
    "initializers": (initializers, 20_000),
    "Loop trips": (trips, 100_000),
    "elements": (elements, 10_000_000),
}


def measure(build: Path, text: str, rounds: int) -> tuple[float, float]:
    """The least microseconds from the file to the first result, and the peak in bytes."""
    with tempfile.NamedTemporaryFile(suffix=".onnx") as file:
        onnx.save(onnx.parser.parse_model(HEAD + text), file.name)
        options = ["--threads=1", "--seconds=0", "--json"]
        command = [str(build / "bin/onnx-run"), "bench", file.name, *options]
        runs = [subprocess.run(command, capture_output=True, check=True) for _ in range(rounds)]
    reports = [json.loads(run.stdout) for run in runs]
    return min(r["load_us"] + r["first_run_us"] for r in reports), reports[0]["peak_bytes"]


def report(build: Path, rounds: int) -> str:
    bare = measure(build, chain(2), 1)[1]
    lines = [["Case", "First result", "Memory", "Time at 10x", "Memory at 10x"]]
    for name, (write, count) in CASES.items():
        (time, peak), (more_time, more_peak) = (
            measure(build, write(n), rounds) for n in (count, 10 * count)
        )
        figures = [duration(time), f"{(peak - bare) / 1e6:.0f} MB"]
        growth = [f"{more_time / time:.1f}x", f"{(more_peak - bare) / (peak - bare):.1f}x"]
        lines.append([f"{count:,} {name}", *figures, *growth])
    return markdown_table(lines)
