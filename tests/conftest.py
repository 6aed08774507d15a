"""Points the tests at a build tree: ./build, or the one that ONNXRUN_BUILD_DIR names."""

import os
import sys
import zlib
from pathlib import Path

import numpy as np
import pytest

ROOT = Path(__file__).resolve().parent.parent
BUILD = Path(os.environ.get("ONNXRUN_BUILD_DIR", ROOT / "build")).resolve()

# The environment carries the package to the processes that tests start.
sys.path.insert(0, str(BUILD / "python"))
os.environ["PYTHONPATH"] = str(BUILD / "python")
# ONNX Runtime reports to its maker unless it is told not to.
os.environ["ORT_DISABLE_TELEMETRY"] = "1"


@pytest.fixture(scope="session")
def root():
    return ROOT


@pytest.fixture(scope="session")
def build():
    return BUILD


@pytest.fixture(scope="session")
def onnx_run():
    return BUILD / "bin" / "onnx-run"


@pytest.fixture
def rng(request):
    """Seeded by the test's name and parameters. ONNXRUN_TEST_SEED draws other cases."""
    seed = int(os.environ.get("ONNXRUN_TEST_SEED", "0"))
    return np.random.default_rng([seed, zlib.crc32(request.node.name.encode())])


def pytest_unconfigure(config):
    """Ends the output with a line that is easy to read, for people and for CI."""
    reporter = config.pluginmanager.get_plugin("terminalreporter")
    if reporter and not hasattr(config, "workerinput"):
        passed, failed, errors = (
            len(reporter.stats.get(k, [])) for k in ("passed", "failed", "error")
        )
        reporter.write_line(f"{passed} passed, {failed + errors} failed")
