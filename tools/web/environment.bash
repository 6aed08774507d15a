# Sourced: these install conda-forge's tools in build-dist/, and put them on the path.

web_tools_folder=$(cd "$(dirname "${BASH_SOURCE[0]}")/../.." && pwd)/build-dist

# use_conda_programs NAME PACKAGE...
use_conda_programs() {
  local prefix=$web_tools_folder/$1
  [[ -e $prefix/installed ]] ||
    micromamba create -q -y --override-channels -c conda-forge -p "$prefix" "${@:2}" >/dev/null
  touch "$prefix/installed"
  export PATH=$prefix/bin:$PATH
}

use_javascript_tools() {
  use_conda_programs javascript nodejs=26 typescript=5.9.3 biome=2.4.10 esbuild=0.28.0
  # tsc finds its files by this.
  export CONDA_PREFIX=$web_tools_folder/javascript
}

use_emscripten() {
  use_conda_programs emscripten emscripten=4.0.9
  # The one that comes with it is too old to optimise its output.
  use_conda_programs binaryen binaryen=121
  export EM_BINARYEN_ROOT=$web_tools_folder/binaryen
  use_javascript_tools
}

# build_web_package TREE CMAKE_ARGUMENT...: leaves the package in TREE/web.
build_web_package() {
  local root=${web_tools_folder%/*}
  use_emscripten
  export CCACHE_BASEDIR=$root CCACHE_NOHASHDIR=1 CCACHE_DEPEND=1 CCACHE_COMPILERTYPE=clang
  emcmake cmake -S "$root" -B "$1" -G Ninja --log-level=WARNING -DCMAKE_CXX_COMPILER_LAUNCHER=ccache \
    -DONNXRUN_SOURCES_DIR="$web_tools_folder/sources" \
    -DONNXRUN_ONNX_DIR="$(echo "$root"/.venv/lib/python*/site-packages/onnx)" "${@:2}" >/dev/null
  cmake --build "$1" --parallel "${CMAKE_BUILD_PARALLEL_LEVEL:-$(nproc)}"
}
