#!/bin/bash
# Runs ONNX Runtime's Python clients, unmodified, in an environment that has the stand-in and no ONNX
# Runtime, and compares their answers with those on ONNX Runtime. Needs micromamba.
# The arguments go to clients/compare.py. ONNXRUN_WHEELS may name a folder with the wheels to
# install; otherwise the package is the one in build/.
source "$(dirname "$0")/common.bash"
need_packages espeak-ng sox libgl1 libglib2.0-0
export ORT_DISABLE_TELEMETRY=1 HF_HUB_DISABLE_TELEMETRY=1

# Several need PyTorch, whose build for the CPU alone is on conda-forge.
work=$root/build-clients
version=$("$python" -c 'import sys; print("%d.%d" % sys.version_info[:2])')
conda_environment "$work/conda" "python=$version" pip pytorch-cpu "libblas=*=*openblas" --no-pyc
pip=("$work/conda/bin/pip" install -q --no-compile --root-user-action=ignore)

if [[ -v ONNXRUN_WHEELS ]]; then
  "${pip[@]}" --no-deps --force-reinstall --no-index --find-links "$ONNXRUN_WHEELS" onnxrun onnxruntime
else
  "${pip[@]}" --no-deps --force-reinstall -C wheel.cmake=false . tools/python/stand_in
  ln -sf "$root"/build/python/onnxrun/_core.*.so "$work/conda/lib/python$version/site-packages/onnxrun"
fi
# compare.py checks that this has left the stand-in in place.
"${pip[@]}" --requirement tests/slow/clients/requirements.txt

# The peer stays outside the environment. openwakeword's models are in its older wheels only.
[[ -d $work/peer ]] ||
  "${pip[@]}" --no-deps --target "$work/peer" "$(grep '^onnxruntime==' requirements-dev.txt)"
[[ -d $work/openwakeword ]] || "${pip[@]}" --no-deps --target "$work/openwakeword" openwakeword==0.4.0

PYTHONPATH=$work/peer "$work/conda/bin/python" tests/slow/clients/prepare.py "$work"
"$work/conda/bin/python" tests/slow/clients/compare.py "$work" "$@"
