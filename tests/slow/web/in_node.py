"""Runs models in the package under node: dist/web, or the folder that ONNXRUN_WEB names."""

import base64
import gzip
import json
import os
import subprocess
from pathlib import Path

from tools.web.bridge.values import decode, encode

HERE = Path(__file__).resolve().parent
ROOT = HERE.parents[2]
PACKAGE = Path(os.environ.get("ONNXRUN_WEB", ROOT / "dist/web")).resolve()

BUILDS = {
    "plain": {"simd": "fixed"},
    "relaxed": {},
    "plain-threads": {"simd": "fixed", "numThreads": 3},
    "relaxed-threads": {"numThreads": 3},
}


def gzipped_sizes():
    sizes = {file.name: len(gzip.compress(file.read_bytes())) for file in PACKAGE.glob("*.wasm")}
    assert len(sizes) == len(BUILDS)
    return sizes


class Refusal(Exception):
    def __init__(self, code, message):
        super().__init__(message)
        self.code = code


class Crash(Exception):
    pass


class Node:
    def __init__(self, build, flags=()):
        self.target = build
        script = (PACKAGE / "onnxrun.mjs").as_uri()
        self.command = ["node", *flags, HERE / "worker.mjs", script, json.dumps(BUILDS[build])]
        self.process = None

    def __enter__(self):
        return self

    def __exit__(self, *_):
        if self.process:
            self.process.communicate()

    def start(self):
        self.process = subprocess.Popen(self.command, stdin=subprocess.PIPE, stdout=subprocess.PIPE)
        info = json.loads(self.process.stdout.readline())
        assert info["relaxedSimd"] == ("relaxed" in self.target)
        assert info["threads"] == BUILDS[self.target].get("numThreads", 1)

    def ask(self, model, feed_sets, **options):
        if self.process is None:
            self.start()
        job = {
            "model": base64.b64encode(model.SerializeToString()).decode(),
            "feedSets": [{name: encode(x) for name, x in feeds.items()} for feeds in feed_sets],
            "options": options,
        }
        self.process.stdin.write(json.dumps(job).encode() + b"\n")
        self.process.stdin.flush()
        if not (line := self.process.stdout.readline()):
            status, self.process = self.process.wait(), None
            raise Crash(f"node ended with status {status}")
        answer = json.loads(line)
        if "code" in answer:
            raise Refusal(**answer)
        return answer["shapes"], decode(answer["results"])

    def outputs(self, case, **options):
        return self.ask(case.model, [case.feeds], **options)[1][0]

    def run(self, model, feed_sets, optimize, threads=1):
        """As a Worker of random_graphs.search."""
        try:
            level = "all" if optimize else "disabled"
            return self.ask(model, feed_sets, graphOptimizationLevel=level)
        except (Refusal, Crash) as error:
            return str(error)
