#!/bin/bash
# The examples of docs/cli.md on real models: a photo against PyTorch, speech found and speech made,
# and a changed node found. The arguments go to pytest.
source "$(dirname "$0")/common.bash"
need_packages espeak-ng sox
export HF_HUB_DISABLE_TELEMETRY=1 ONNXRUN_MEDIA_DIR=$root/build-media

"$python" -m pip install -q $(grep -E '^(torch|torchvision|timm|onnxscript)\b' requirements-bench.txt)
# For its model alone.
[[ -d $ONNXRUN_MEDIA_DIR/silero_vad ]] ||
  "$python" -m pip install -q --no-deps --no-compile --target "$ONNXRUN_MEDIA_DIR" silero-vad==6.3
"$python" -m pytest -q tests/slow/media/real_models.py "$@"
