#!/bin/bash
# Builds the npm package, and checks it under node, Chromium and Firefox. Needs micromamba.
# The arguments go to pytest.
source "$(dirname "$0")/common.bash"
source tools/web/environment.bash
need_packages chromium chromium-driver firefox-esr
use_conda_programs geckodriver geckodriver=0.37.1
use_javascript_tools

ONNXRUN_OPS= tools/dist/web.sh
OPENBLAS_NUM_THREADS=1 "$python" -m pytest -q tests/slow/web/check_*.py "$@"
