#!/bin/bash
# Runs the two examples that use published models as their docstrings say, each in a fresh
# environment that has the package in build/, and with nothing downloaded or converted beforehand.
source "$(dirname "$0")/common.bash"
need_packages espeak-ng
export HF_HOME=$scratch/models HF_HUB_DISABLE_TELEMETRY=1

# follow EXAMPLE TEXT: the docstring's first two commands install packages and print the text.
follow() (
  "$python" -m venv --clear "$scratch/venv"
  PATH=$scratch/venv/bin:$PATH
  export PIP_QUIET=1 PIP_COMPILE=0
  pip install -C wheel.cmake=false "$root"
  ln -s "$root"/build/python/onnxrun/_core.*.so "$scratch"/venv/lib/python*/site-packages/onnxrun

  mapfile -t commands < <(grep -E '^    (pip|python) ' "$1")
  cd "$scratch"
  bash -c "${commands[0]}"
  expect "$2" bash -c "${commands[1]}"
)

ln -s "$root/examples" "$scratch"
espeak-ng -s 130 -w "$scratch/speech.wav" "The weather is very nice today."
follow examples/transcribe.py "very nice today"
follow examples/generate_text.py "light"
