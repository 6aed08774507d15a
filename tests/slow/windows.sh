#!/bin/bash
# The release and the wheel for Windows, under Wine.
source "$(dirname "$0")/release.bash"
need_packages wine wine64 gcc-mingw-w64-x86-64-win32

tools/dev dist windows
WHEEL_PLATFORMS=windows-x86_64 tools/dev dist wheels

export WINEPREFIX=$root/build-wine/prefix WINEDEBUG=-all LC_ALL=C.UTF-8
mkdir -p "$WINEPREFIX"
official_suite "" wine "$root/dist/windows/onnx-run.exe"

# Programs from another compiler, on the two C interfaces.
cp dist/windows/*.dll "$scratch"
other_cc=(x86_64-w64-mingw32-gcc -Idist/windows/include -I build-dist/sources/onnxruntime-*)
"${other_cc[@]}" examples/run_model_c.c dist/windows/onnxrun.lib -o "$scratch/run_model.exe"
expect $'4\r\n-2' wine "$scratch/run_model.exe" examples/neg.onnx
"${other_cc[@]}" tests/slow/ort_abi/negate.c dist/windows/onnxruntime.lib -o "$scratch/negate.exe"
expect $'4\r\n-2' wine "$scratch/negate.exe"

"$python" tests/slow/portability/write_models.py "$scratch/models"
for version in 3.11 3.13; do
  prefix=$root/build-wine/python$version
  conda_environment "$prefix" --platform win-64 --no-pyc "python=$version"
  "$python" -m pip install -q --no-compile --target "$scratch/packages$version" --only-binary=:all: \
    --python-version "$version" --platform win_amd64 --find-links dist/wheels onnxrun
  # Wine's own C runtime lacks functions that NumPy calls, and its Python wants pipes as streams.
  WINEDLLOVERRIDES=ucrtbase=n,b WINEPATH=$prefix/Library/bin PYTHONPATH=$scratch/packages$version \
    wine "$prefix/python.exe" tests/slow/portability/check.py dist/windows "$scratch/models" </dev/null 2>&1 | cat
done
at_most 4000000 dist/wheels/*win_amd64.whl
