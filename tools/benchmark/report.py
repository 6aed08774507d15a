"""Turns timings into Markdown tables and a chart."""

import math
import re
import statistics
from collections.abc import Callable
from pathlib import Path

from .timing import FAST, OURS, PEER, Row

Ratio = Callable[[Row], float | None]


def duration(microseconds: float) -> str:
    for unit, size in (("s", 1e6), ("ms", 1e3)):
        if microseconds >= 0.9995 * size:
            return f"{microseconds / size:.3g} {unit}"
    return f"{microseconds:.3g} µs"


def ratio(peer: str, threads: int, figure: str = "run_us") -> Ratio:
    def of(row: Row) -> float | None:
        theirs = row.figures.get((peer, threads))
        if theirs is None:
            return None
        return getattr(theirs, figure) / getattr(row.figures[OURS, threads], figure)

    return of


def against_faster_peer(ours: str, threads: int) -> Ratio:
    def of(row: Row) -> float:
        peers = [row.figures.get((peer, threads)) for peer in (PEER, "openvino")]
        return min(peer.run_us for peer in peers if peer) / row.figures[ours, threads].run_us

    return of


def times(value: float | None) -> str:
    return "–" if value is None else f"{value:.2f}x" if value < 10 else f"{value:.0f}x"


def geometric_mean(rows: list[Row], column: Ratio) -> float | None:
    values = [value for row in rows if (value := column(row))]
    return statistics.geometric_mean(values) if values else None


def markdown_table(lines: list[list[str]]) -> str:
    """The first line is the head. All columns but the first hold figures."""
    rule = ["---", *["---:"] * (len(lines[0]) - 1)]
    return "\n".join(f"| {' | '.join(line)} |" for line in [lines[0], rule, *lines[1:]])


def table(rows: list[Row], thread_counts: list[int]) -> str:
    fewest = thread_counts[0]
    columns = {f"ORT, {n}": ratio(PEER, n) for n in thread_counts}
    if (FAST, fewest) in rows[0].figures:
        modes = (("Exact", OURS), ("Fast", FAST))
        columns = {
            f"{mode}, {n}": against_faster_peer(ours, n)
            for mode, ours in modes
            for n in thread_counts
        }
    elif any(("openvino", fewest) in row.figures for row in rows):
        columns |= {f"OpenVINO, {n}": ratio("openvino", n) for n in thread_counts}
    columns["First result"] = ratio(PEER, fewest, "first_result_us")

    lines = [["Case", f"Run, {fewest}", *columns, "Peak MB, ours / ORT"]]
    for row in rows:
        ours, theirs = (row.figures[runtime, fewest] for runtime in (OURS, PEER))
        memory = f"{ours.peak_bytes / 1e6:.0f} / {theirs.peak_bytes / 1e6:.0f}"
        ratios = [times(column(row)) for column in columns.values()]
        lines.append([row.name, duration(ours.run_us), *ratios, memory])
    means = [f"**{times(geometric_mean(rows, column))}**" for column in columns.values()]
    lines.append([f"**Geometric mean of {len(rows)}**", "", *means, ""])
    return markdown_table(lines)


def replace_section(page: Path, name: str, text: str) -> None:
    """Rewrites what stands between <!-- name --> and <!-- end -->."""
    pattern = re.compile(rf"(<!-- {name} -->\n).*?(<!-- end -->)", re.DOTALL)
    content, found = pattern.subn(lambda match: f"{match[1]}{text}\n{match[2]}", page.read_text())
    if not found:
        raise SystemExit(f"{page} has no section marked <!-- {name} -->")
    page.write_text(content)


def chart(rows: list[Row], thread_counts: list[int], path: Path) -> None:
    import matplotlib
    from matplotlib.figure import Figure

    matplotlib.rcParams.update({"svg.fonttype": "none", "svg.hashsalt": OURS})
    rows = sorted(rows, key=lambda row: ratio(PEER, thread_counts[0])(row) or 0, reverse=True)
    figure = Figure((7, 1 + 0.36 * len(rows)), layout="constrained")
    axes = figure.subplots()
    height = 0.8 / len(thread_counts)
    for index, threads in enumerate(thread_counts):
        positions = [line - 0.4 + (index + 0.5) * height for line in range(len(rows))]
        lengths = [ratio(PEER, threads)(row) or math.nan for row in rows]
        bars = axes.barh(positions, lengths, height, label=f"{threads} thread{'s'[: threads - 1]}")
        axes.bar_label(bars, fmt="%.1f", fontsize=8, padding=2)
    axes.axvline(1, color="black", linewidth=0.8)
    axes.set_yticks(range(len(rows)), [row.name for row in rows])
    axes.set_ylim(len(rows) - 0.5, -0.5)
    axes.set_xlabel("Speed, as a multiple of ONNX Runtime's")
    axes.spines[["top", "right"]].set_visible(False)
    axes.legend(frameon=False)
    figure.savefig(path, metadata={"Date": None, "Creator": None})
