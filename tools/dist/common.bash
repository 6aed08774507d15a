# Shared by the scripts in this folder, one for each target of `tools/dev dist`.
# Toolchains, sources and build trees stay in build-dist/, so that a second run is incremental.
set -euo pipefail

root=$(cd "$(dirname "${BASH_SOURCE[0]}")/../.." && pwd)
cd "$root"
work=$root/build-dist
python=$root/.venv/bin/python
export CCACHE_BASEDIR=$root CCACHE_NOHASHDIR=1 CCACHE_DEPEND=1
export PIP_ROOT_USER_ACTION=ignore PIP_DISABLE_PIP_VERSION_CHECK=1

command -v micromamba >/dev/null || {
  echo "Releases need micromamba, for conda-forge's compilers." >&2
  exit 1
}

# On Debian, a release must not quietly go without the security fixes of Debian's sources.
grep -qx ID=debian /etc/os-release && from_makers=OFF || from_makers=ON

# conda_packages FOLDER ARGUMENT...
conda_packages() {
  [[ -e $1/installed ]] && return
  micromamba create --quiet --yes --override-channels --channel conda-forge --prefix "$@" >/dev/null
  touch "$1/installed"
}

# python_packages FOLDER ARGUMENT...
python_packages() {
  [[ -d $1 ]] || "$python" -m pip install --quiet --no-compile --only-binary=:all: --target "$@"
}

# These two set `toolchain` to the arguments for CMake.

# use_gcc ARCHITECTURE: for glibc 2.28. Unlike Zig, it has the C++ ABI of Linux's other programs.
use_gcc() {
  local folder=$work/gcc-$1 prefix=$work/gcc-$1/bin/$1-conda-linux-gnu
  local -A packages=(
    [x86_64]="gxx_impl_linux-64=12.4 sysroot_linux-64=2.28"
    [aarch64]="gxx_impl_linux-aarch64=14.3 sysroot_linux-aarch64=2.28"
  )
  conda_packages "$folder" ${packages[$1]}
  conda_packages "$work/mold" mold=2.40.4
  [[ -d $folder/old ]] || "$python" tools/dist/old_libstdcxx.py "$prefix" "$folder/old"
  local flags="-B$work/mold/bin -L$folder/old -Wl,--exclude-libs=libstdc++.a"
  toolchain=(-DCMAKE_SYSTEM_NAME=Linux -DCMAKE_SYSTEM_PROCESSOR="$1"
    -DCMAKE_C_COMPILER="$prefix-gcc" -DCMAKE_CXX_COMPILER="$prefix-g++"
    -DCMAKE_AR="$prefix-gcc-ar" -DCMAKE_RANLIB="$prefix-gcc-ranlib"
    -DCMAKE_{EXE,SHARED,MODULE}_LINKER_FLAGS="$flags")
}

# use_zig SYSTEM TARGET: Clang, with a C library and libc++ for any target.
use_zig() {
  local folder=$work/zig-$2 tool
  python_packages "$work/zig" ziglang==0.15.2
  mkdir -p "$folder"
  # Zig builds its runtimes anew for each way of linking, so even CMake's probes get the final one.
  local -A tools=([cc]="cc -target $2 -O2 -s" [c++]="c++ -target $2 -O2 -s" [ar]=ar [ranlib]=ranlib [rc]=rc)
  for tool in "${!tools[@]}"; do
    [[ -x $folder/$tool ]] && continue
    printf '#!/bin/sh\nexec "%s" %s "$@"\n' "$work/zig/ziglang/zig" "${tools[$tool]}" >"$folder/$tool"
    chmod +x "$folder/$tool"
  done
  toolchain=(-DCMAKE_SYSTEM_NAME="$1" -DCMAKE_SYSTEM_PROCESSOR="${2%%-*}"
    -DCMAKE_C_COMPILER="$folder/cc" -DCMAKE_CXX_COMPILER="$folder/c++" -DCMAKE_RC_COMPILER="$folder/rc"
    -DCMAKE_AR="$folder/ar" -DCMAKE_RANLIB="$folder/ranlib" -DCMAKE_INSTALL_NAME_TOOL=false
    -DCMAKE_TRY_COMPILE_TARGET_TYPE=STATIC_LIBRARY)
}

# configure PLATFORM CMAKE_ARGUMENT...: sets `tree` to its build folder.
configure() {
  tree=$work/$1
  case ${1%-smallest} in
    linux-*) local platform=${1%-smallest} && use_gcc "${platform#*-}" ;;
    musl-*) use_zig Linux "${1#*-}-linux-musl" ;;
    windows-*) use_zig Windows "${1#*-}-windows-gnu" ;;
    macos-*) use_zig Darwin "${1#*-}-macos.13.0" ;;
  esac
  cmake -S . -B "$tree" -G Ninja --log-level=WARNING --no-warn-unused-cli "${toolchain[@]}" \
    -DCMAKE_{C,CXX}_COMPILER_LAUNCHER=ccache -DCMAKE_BUILD_WITH_INSTALL_RPATH=ON \
    -DONNXRUN_TRIM=ON -DONNXRUN_PINNED=ON -DONNXRUN_INSTALL=OFF -DONNXRUN_SOURCES_DIR="$work/sources" \
    -DONNXRUN_FETCH_FROM_MAKERS=$from_makers \
    -DONNXRUN_ONNX_DIR="$(echo "$root"/.venv/lib/python*/site-packages/onnx)" "${@:2}" >/dev/null
}

# compile TARGET...
compile() {
  echo "Building $* for ${tree##*/}"
  cmake --build "$tree" --parallel "${CMAKE_BUILD_PARALLEL_LEVEL:-$(nproc)}" --target "$@" -- --quiet -k0
}

# Prints the licence files of the sources and of Zig's runtimes.
third_party_licenses() {
  local file
  for file in "$work"/sources/*/{LICENSE*,COPYING,PATENTS,README.ijg} \
    "$work"/zig/ziglang/{LICENSE,lib/libcxx/LICENSE.TXT,lib/libc/{musl/COPYRIGHT,mingw/COPYING}}; do
    [[ ! -f $file ]] || printf '==== %s\n\n%s\n\n' "${file#"$work"/*/}" "$(<"$file")"
  done
}

# start_folder FOLDER: makes it anew, with the headers and licences.
start_folder() {
  rm -rf "$1"
  mkdir -p "$1"
  cp -r runtime/include LICENSE NOTICE "$1"
  third_party_licenses >"$1/THIRD_PARTY_LICENSES"
}

# linux_release ARCHITECTURE FOLDER
linux_release() {
  configure "linux-$1"
  compile onnxrun onnxrun_ort_abi
  local libraries=$tree/lib
  configure "musl-$1" -DONNXRUN_BUILD_ORT_ABI=OFF
  compile onnx-run
  start_folder "$2"
  cp -L "$tree/bin/onnx-run" "$libraries"/libonnxrun{,time}.so "$2"
  # The name that a program asks for if it was linked with ONNX Runtime.
  ln -s libonnxruntime.so "$2/libonnxruntime.so.1"
}
