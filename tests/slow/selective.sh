#!/bin/bash
# A selective build optimises the models that it was made for as the full build does, and passes
# each official case whose operators it has.
source "$(dirname "$0")/common.bash"

"$python" tools/generate/official_cases.py "$scratch/cases"
models=(examples/classifier.onnx "$onnx_folder"/backend/test/data/light/light_{squeezenet,shufflenet}.onnx
  "$scratch"/cases/node/test_{attention_3d,layer_normalization_3d_axis1_epsilon}_expanded/model.onnx)
by_hand="Erf;Tanh;Sigmoid;LSTM;RMSNormalization;DeformConv"
build_onnx_run build-selective -DONNXRUN_OPS="$(build/bin/onnx-run ops "${models[@]}");$by_hand"

for model in "${models[@]}"; do
  diff <(build/bin/onnx-run inspect --optimized --json "$model") \
    <(build-selective/bin/onnx-run inspect --optimized --json "$model")
done

"$python" - "$scratch/cases/node" "$("$python" tests/conformance/exceptions.py)" <<'END'
import json, pathlib, subprocess, sys

def ask(*arguments):
    return subprocess.run(["build-selective/bin/onnx-run", *arguments], stdout=subprocess.PIPE)

cases = [
    case for case in pathlib.Path(sys.argv[1]).iterdir()
    if not json.loads(ask("inspect", "--json", case / "model.onnx").stdout)["problems"]
]
done = ask("test", *cases, "--exclude", sys.argv[2])
print(done.stdout.decode()[-2000:])
sys.exit(done.returncode or not 100 < len(cases) < 2000)
END
