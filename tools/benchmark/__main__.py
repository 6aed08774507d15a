"""Times onnxrun beside its peers, and with --write puts the results in docs/performance.md."""

import argparse
import re
import subprocess
import sys
from collections.abc import Callable
from pathlib import Path

from . import (
    current,
    files,
    generation,
    loading,
    models,
    ort_abi,
    quantized,
    report,
    scaling,
    synthetic,
    web,
)
from .cases import Recipe, make_case
from .operators import timing as operator_timing
from .timing import FAST, OURS, PEER, ROOT, Timer

GROUPS: dict[str, list[Recipe]] = {
    "current": current.CURRENT,
    "held-out": current.HELD_OUT,
    "avx2": current.HELD_OUT,
    "suite": models.SUITE,
    "quantized": quantized.QUANTIZED,
    "elementwise": synthetic.ELEMENTWISE,
}
WITH_FAST = {"current", "held-out"}
WITH_OPENVINO = {"suite", "avx2", *WITH_FAST}
# The groups that have a method and a table of their own.
REPORTS: dict[str, Callable[[argparse.Namespace], str]] = {
    "operators": lambda args: operator_timing.report(args.build, args.filter, args.seconds / 50),
    "files": lambda args: files.report(args.build, args.rounds),
    "generation": generation.report,
    "loading": lambda args: report_loading(args),
    "scaling": lambda args: scaling.report(args.build, args.rounds),
    "ort-abi": lambda args: ort_abi.report(args.build, args.rounds),
    "web": lambda args: web.report(
        given_cases(args) + made_cases(args, "web", web.RECIPES),
        args.build,
        args.rounds,
    ),
}


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="tools/dev bench", description=__doc__)
    add = parser.add_argument
    add("group", choices=[*GROUPS, *REPORTS], nargs="?", default="suite")
    add("--models", type=Path, help="a folder of further cases, in the layout of ONNX's tests")
    add("--filter", default="", help="only the cases whose names match this regular expression")
    add("--threads", type=int, nargs="+", default=[1, 2])
    add("--seconds", type=float, default=0.5, help="for each runtime and round")
    add("--rounds", type=int, default=3)
    add("--python", action="store_true", help="time onnxrun from Python rather than from C++")
    add("--no-openvino", action="store_true")
    add("--build", type=Path, default=ROOT / "build")
    add("--cache", type=Path, help="where the cases are kept; by default in the build folder")
    add("--write", action="store_true", help="update docs/performance.md, or docs/web.md")
    return parser.parse_args()


def made_cases(args: argparse.Namespace, group: str, recipes: list[Recipe]) -> list[Path]:
    cache = (args.cache or args.build / "benchmark" / group).resolve()
    return [make_case(recipe, cache) for recipe in recipes if re.search(args.filter, recipe.name)]


def given_cases(args: argparse.Namespace) -> list[Path]:
    files = sorted(args.models.glob("*/model.onnx")) if args.models else []
    return [file.parent.resolve() for file in files if re.search(args.filter, file.parent.name)]


def report_loading(args: argparse.Namespace) -> str:
    timer = Timer(args.build, [OURS, PEER], [1], 0, args.rounds, args.python)
    suite = given_cases(args) + made_cases(args, "suite", models.SUITE)
    shapes = made_cases(args, "shapes", models.MANY_SHAPES)
    return loading.report(timer, suite, shapes, bool(re.search(args.filter, "huge")))


def time_models(args: argparse.Namespace) -> str:
    cases = given_cases(args) + made_cases(args, args.group, GROUPS[args.group])
    runtimes = [OURS, FAST, PEER] if args.group in WITH_FAST else [OURS, PEER]
    if args.group in WITH_OPENVINO and not args.no_openvino:
        runtimes.append("openvino")
    timer = Timer(args.build, runtimes, args.threads, args.seconds, args.rounds, args.python)
    if args.group == "avx2":
        subprocess.run(["cmake", "--build", args.build, "--target", "hide_avx512"], check=True)
        timer.preload = args.build / "lib/libhide_avx512.so"
    wrong = [case for case in cases if not timer.is_right(case)]
    rows = []
    for case in (case for case in cases if case not in wrong):
        rows.append(timer.time(case))
        lines = report.table(rows[-1:], args.threads).splitlines()
        print(*lines[0 if len(rows) == 1 else 2 : 3], sep="\n", flush=True)
    table = report.table(rows, args.threads)
    print(table.splitlines()[-1])
    if wrong:
        sys.exit(f"not timed, for a wrong result: {', '.join(case.name for case in wrong)}")
    if args.write and args.group == "suite":
        report.chart(rows, args.threads, ROOT / "docs/performance.svg")
    return table


def main() -> None:
    args = parse_arguments()
    args.build = args.build.resolve()
    if args.group in REPORTS:
        print(text := REPORTS[args.group](args))
    else:
        text = time_models(args)
    if args.write:
        page = "web.md" if args.group == "web" else "performance.md"
        report.replace_section(ROOT / "docs" / page, args.group, text)


main()
