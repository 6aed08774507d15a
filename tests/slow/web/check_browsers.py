"""Chromium and Firefox, driven through WebDriver, against a server on loopback.

ONNXRUN_SCREENSHOTS may name a folder for pictures of the example page.
"""

import base64
import http.client
import json
import os
import socket
import subprocess
import threading
import time
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import numpy as np
import pytest

from harness import draw, node, parse
from slow.web.in_node import HERE, PACKAGE, ROOT

# Neither may look up a name, so neither can call its maker.
BROWSERS = {
    "chromedriver": {
        "goog:chromeOptions": {
            "args": [
                "--headless",
                "--no-sandbox",
                "--disable-dev-shm-usage",
                "--disable-background-networking",
                "--no-proxy-server",
                "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
            ]
        }
    },
    "geckodriver": {
        "moz:firefoxOptions": {
            "args": ["-headless"],
            "prefs": {"network.dns.disabled": True, "network.proxy.type": 0},
        }
    },
}


class Handler(SimpleHTTPRequestHandler):
    """Serves the package, and in_browser.mjs beside it. Under /isolated/, with the two headers."""

    requests = []

    def translate_path(self, path):
        name = path.split("?")[0].removeprefix("/isolated").lstrip("/")
        return str(HERE / name if name == "in_browser.mjs" else PACKAGE / name)

    def end_headers(self):
        self.send_header("Cache-Control", "no-store")
        if self.path.startswith("/isolated/"):
            self.send_header("Cross-Origin-Opener-Policy", "same-origin")
            self.send_header("Cross-Origin-Embedder-Policy", "require-corp")
        super().end_headers()

    def log_request(self, *_):
        self.requests.append(f"{self.command} {self.path}")


class Browser:
    def __init__(self, port, name, site):
        self.port, self.name, self.site, self.path = port, name, site, "/session"
        wishes = {**BROWSERS[name], "timeouts": {"script": 120_000}}
        self.path += "/" + self.call("POST", "", capabilities={"alwaysMatch": wishes})["sessionId"]

    def call(self, method, path, **body):
        connection = http.client.HTTPConnection("127.0.0.1", self.port, timeout=300)
        connection.request(method, self.path + path, json.dumps(body) if body else None)
        reply = connection.getresponse()
        value = json.load(reply)["value"]
        assert reply.status == 200, value
        return value

    def open(self, path):
        Handler.requests.clear()
        self.call("POST", "/url", url=f"{self.site}{path}example/index.html")

    def do(self, function, *arguments):
        """Calls a function of in_browser.mjs in the page."""
        script = f"""return import(new URL("../in_browser.mjs", location.href).href)
            .then((module) => module.{function}(...arguments))"""
        return self.call("POST", "/execute/sync", script=script, args=arguments)


def wait_for(port):
    for _ in range(600):
        with socket.socket() as probe:
            if probe.connect_ex(("127.0.0.1", port)) == 0:
                return
        time.sleep(0.1)


@pytest.fixture(scope="module", params=BROWSERS)
def browser(request):
    with socket.create_server(("127.0.0.1", 0)) as vacant:
        port = vacant.getsockname()[1]
    driver = subprocess.Popen([request.param, f"--port={port}"])
    server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
    threading.Thread(target=server.serve_forever, daemon=True).start()
    try:
        wait_for(port)
        opened = Browser(port, request.param, f"http://127.0.0.1:{server.server_port}")
        yield opened
        opened.call("DELETE", "")
    finally:
        driver.terminate()
        server.shutdown()


def as_text(data):
    return base64.b64encode(data).decode()


def test_example_page(browser):
    browser.open("/")
    page = browser.do("drop", "a.onnx", as_text((ROOT / "examples/classifier.onnx").read_bytes()))
    assert page["inputs"][0][:2] == ["x", "float32[batch,3]"]
    assert sorted(page["operators"]) == ["Add × 1", "MatMul × 1", "Softmax × 1"]
    page = browser.do("pressRun", "2, 3", "1")
    assert page["status"].startswith("A run of a.onnx takes") and "on 1 thread" in page["status"]
    # The scores are -0.4 and 1.15.
    assert page["outputs"][0][2].split() == ["[2,2]", "0.1751,", "0.8249,", "0.1751,", "0.8249"]
    assert any(row[1] == "Softmax" for row in page["nodes"])
    if folder := os.environ.get("ONNXRUN_SCREENSHOTS"):
        picture = base64.b64decode(browser.call("GET", "/screenshot"))
        Path(folder, f"{browser.name}.png").write_bytes(picture)

    assert "but the model takes" in browser.do("pressRun", "2, 4", "1")["status"]
    assert "is an HTML page" in browser.do("drop", "b.onnx", as_text(b"<html>"))["status"]
    own_files = {f"GET /{file.relative_to(PACKAGE)}" for file in PACKAGE.rglob("*")}
    assert set(Handler.requests) <= own_files | {"GET /in_browser.mjs"}
    assert len([line for line in Handler.requests if line.endswith(".wasm")]) == 1


def test_names_stay_text(browser):
    markup = '<img src="x" onerror="document.title = 1">'
    model = parse(
        '<ir_version: 10, opset_import: ["": 21]> g (float[n] x) => (y) {y = Neg(x)}'
    ).model
    graph = model.graph
    graph.input[0].name = graph.node[0].input[0] = graph.node[0].name = markup
    graph.input[0].type.tensor_type.shape.dim[0].dim_param = markup
    graph.output[0].name = graph.node[0].output[0] = f"{markup}2"
    browser.open("/")
    browser.do("drop", f"{markup}.onnx", as_text(model.SerializeToString()))
    page = browser.do("pressRun", "2", "")
    assert page["inputs"][0][0] == page["nodes"][0][0] == markup and page["images"] == 0
    graph.node[0].op_type = markup
    page = browser.do("drop", "a.onnx", as_text(model.SerializeToString()))
    assert (
        markup in page["status"] and page["operators"] == [f"{markup} × 1"] and not page["images"]
    )


@pytest.mark.parametrize("simd", ["fixed", "relaxed"])
@pytest.mark.parametrize("place", ["inPage", "inWorker"])
@pytest.mark.parametrize("path, threads", [("/", 1), ("/isolated/", 2)])
def test_product(browser, rng, path, threads, place, simd):
    a, b = draw(rng, "uint8", [64, 256]), draw(rng, "int8", [256, 256])
    case = node("MatMulInteger", a, b).with_initializers()
    job = {"model": as_text(case.model.SerializeToString()), "a": a.ravel().tolist()}
    browser.open(path)
    answer = browser.do(place, {**job, "wasm": {"simd": simd, "numThreads": 2}})
    assert answer["threads"] == threads
    assert answer["relaxedSimd"] == (simd == "relaxed" and answer["hasRelaxedSimd"])
    assert answer["product"] == (a.astype(np.int32) @ b).ravel().tolist()


def test_isolation_alone_brings_threads(browser):
    browser.open("/isolated/")
    assert browser.do("threadsOnCores", 6) == 3


def test_images(browser):
    browser.open("/")
    pixels = [255, 0, 51, 255, 0, 102, 0, 255]
    answer = browser.do("throughTensor", pixels)
    assert answer["dims"] == [1, 3, 1, 2] and answer["pixels"] == pixels
    np.testing.assert_allclose(answer["data"], [1, 0, 0, 0.4, 0.2, 0], atol=1e-6)
