#!/bin/bash
# The wheels for x86-64 Linux, installed and run on an old root file system, for each ABI.
source "$(dirname "$0")/release.bash"

WHEEL_PLATFORMS=linux-x86_64 tools/dev dist wheels
make_old_root
cp -r dist/wheels "$onnx_folder/backend/test/data/simple/test_strnorm_model_monday_casesensintive_upper" "$old"
mv "$old"/test_strnorm* "$old/case"
for version in 3.11 3.14; do
  # Python must have no newer libstdc++ to lend.
  prefix=$root/build-old-linux-python$version
  conda_environment "$prefix" "python=$version" pip
  mkdir -p "$old$prefix"
  cp -a "$prefix/." "$old$prefix"
  rm -f "$old$prefix"/lib/lib{stdc++,gcc_s}.so*
  cp -L "$prefix/lib/libz.so.1" "$old/lib64"  # NumPy takes it for granted.
  "$prefix/bin/python" -m pip download -q --only-binary=:all: --platform manylinux_2_28_x86_64 \
    --platform manylinux_2_27_x86_64 --dest "$old/wheels" numpy ml_dtypes

  # Without /proc, the loader must be told where a program lies.
  package=$prefix/lib/python$version/site-packages/onnxrun
  inside=(as_root env LD_ORIGIN_PATH="$package" chroot "$old" "$prefix/bin/python" -I)
  "${inside[@]}" -m pip install -q --no-compile --root-user-action=ignore --no-index --find-links /wheels onnxruntime
  expect "[ 4. -2. -1.]" "${inside[@]}" examples/run_model.py examples/neg.onnx
  expect "1 passed" "${inside[@]}" "$prefix/bin/onnx-run" test /case
  expect "Usage" "${inside[@]}" "$prefix/bin/onnx-run" --help
  expect "['TUESDAY'" "${inside[@]}" -c "import onnxrun
print(onnxrun.InferenceSession('/case/model.onnx').run(None, {'x': ['monday'] + ['tuesday'] * 3}))"
  expect "+onnxrun" "${inside[@]}" -c "import ctypes, glob, onnxruntime
(library,) = glob.glob(onnxruntime.__path__[0] + '/capi/libonnxruntime.so*')
assert ctypes.CDLL(library).OrtGetApiBase()
print(onnxruntime.__version__)"
done
as_root chown -R "$EUID" "$old"

# This onnx-run is on the release's libonnxrun.so.
official_suite "" "$old$package/onnx-run"
at_most 4000000 dist/wheels/*x86_64.whl
