# Shared by the checks in this folder, which `tools/dev test-all` runs after the usual build.
# Each keeps its files in build-NAME, so that a second run is incremental.
set -euo pipefail

root=$(cd "$(dirname "${BASH_SOURCE[0]}")/../.." && pwd)
cd "$root"
python=$root/.venv/bin/python
onnx_folder=$("$python" -c 'import onnx; print(onnx.__path__[0])')
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT

export CMAKE_GENERATOR=Ninja
# ONNX Runtime reports to its maker unless it is told not to.
export ORT_DISABLE_TELEMETRY=1
export CMAKE_BUILD_PARALLEL_LEVEL=${CMAKE_BUILD_PARALLEL_LEVEL:-$(nproc)}
if command -v ccache >/dev/null; then
  # Relative paths let trees that lie beside build/ share its objects.
  export CXX=${CXX:-c++} CMAKE_CXX_COMPILER_LAUNCHER=ccache CCACHE_BASEDIR=$root CCACHE_NOHASHDIR=1
fi

as_root() { if ((EUID == 0)); then "$@"; else sudo "$@"; fi; }

need_packages() {
  dpkg -s "$@" &>/dev/null && return
  as_root apt-get update -qq
  as_root apt-get install -qq --no-install-recommends "$@"
}

# conda_environment FOLDER PACKAGE...
conda_environment() {
  [[ -d $1/conda-meta ]] || micromamba create -q -y -c conda-forge -p "$@"
}

# build_onnx_run FOLDER CMAKE_ARGUMENT...
build_onnx_run() {
  cmake -S . -B "$1" -DONNXRUN_ONNX_DIR="$onnx_folder" "${@:2}" --log-level=WARNING
  cmake --build "$1" --target onnx-run
}

# official_suite TESTS COMMAND...: those of test_official_cli.py, with COMMAND as onnx-run.
official_suite() {
  ONNXRUN_COMMAND=${*:2} "$python" -m pytest -q tests/conformance/test_official_cli.py -k "$1"
}

# expect TEXT COMMAND...: the command succeeds and prints the text.
expect() {
  local output
  output=$("${@:2}")
  [[ $output == *"$1"* ]] || { echo "${*:2} printed: $output" >&2; return 1; }
}

# Runs a model from the package and the command that a fresh environment has.
check_python_environment() {
  local case=$onnx_folder/backend/test/data/simple/test_strnorm_model_monday_casesensintive_upper
  cd "$scratch"
  expect "[ 4. -2. -1.]" "$1/bin/python" -I "$root/examples/run_model.py" "$root/examples/neg.onnx"
  expect "-8" "$1/bin/onnx-run" "$root/examples/neg.onnx" -i "[[-4,2,1],[-3,5,8]]"
  "$1/bin/onnx-run" test "$case"
  expect "['TUESDAY'" "$1/bin/python" -I -c "import onnxrun
print(onnxrun.InferenceSession('$case/model.onnx').run(None, {'x': ['monday'] + ['tuesday'] * 3}))"
}
