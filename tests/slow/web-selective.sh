#!/bin/bash
# A WebAssembly build for silero_vad alone is small, runs it, and refuses other operators by name.
source "$(dirname "$0")/common.bash"
source tools/web/environment.bash

"$python" -m pip install --quiet --no-deps --no-compile --target "$scratch" silero-vad==6.3
export SILERO_VAD=$scratch/silero_vad/data/silero_vad.onnx
build_web_package build-dist/web-selective -DONNXRUN_OPS="$(build/bin/onnx-run ops "$SILERO_VAD")"
ONNXRUN_WEB=build-dist/web-selective/web "$python" -m pytest -q tests/slow/web/selective.py
