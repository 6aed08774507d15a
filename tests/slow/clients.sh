#!/bin/bash
# Runs magika, rapidocr and silero-vad, unmodified, on us and on ONNX Runtime. Needs micromamba.
source "$(dirname "$0")/common.bash"
need_packages espeak-ng sox

# silero-vad needs PyTorch, whose build for the CPU alone is on conda-forge.
prefix=$root/build-clients/conda
version=$("$python" -c 'import sys; print("%d.%d" % sys.version_info[:2])')
conda_environment "$prefix" "python=$version" pip pytorch-cpu "libblas=*=*openblas"
"$prefix/bin/pip" install -q --root-user-action=ignore \
  magika==1.0.3 rapidocr==3.10.0 silero-vad==6.3 ml_dtypes

espeak-ng --stdout "A tiny runtime listens for speech." |
  sox - -r 16000 -t f32 "$scratch/speech.f32" gain -3 pad 1 1 repeat 1
for runtime in onnxruntime onnxrun; do
  PYTHONPATH=build/python "$prefix/bin/python" tests/slow/clients.py "$runtime" \
    "$scratch/speech.f32" >"$scratch/$runtime"
done
cat "$scratch/onnxrun"
diff "$scratch/onnxruntime" "$scratch/onnxrun"
