#!/bin/bash
# The Linux release: its sizes, the official suite, and running on an old and on an empty system.
source "$(dirname "$0")/release.bash"

tools/dev dist linux
loads_on_old_linux dist/linux/*.so
official_suite "" "$root/dist/linux/onnx-run"
"$python" tests/slow/portability/write_models.py "$scratch/models"
"$python" -I tests/slow/portability/check.py dist/linux "$scratch/models"

mkdir "$scratch/empty"
cp dist/linux/onnx-run examples/neg.onnx "$scratch/empty"
expect "-8" as_root chroot "$scratch/empty" /onnx-run neg.onnx -i "[[-4,2,1],[-3,5,8]]"

# A user's programs, from a compiler other than the release's.
c++ -std=c++20 examples/run_model.cpp -Idist/linux/include -Ldist/linux -lonnxrun -o "$scratch/run_model"
expect $'4\n-2' env LD_LIBRARY_PATH=dist/linux "$scratch/run_model" examples/neg.onnx

make_old_root
cp -a dist/linux/lib*.so* "$old/lib64"
old_cc=(build-dist/gcc-x86_64/bin/x86_64-conda-linux-gnu-gcc -Ldist/linux -Wl,-rpath-link,"$old/lib64")
"${old_cc[@]}" examples/run_model_c.c -Idist/linux/include -lonnxrun -o "$old/run_model"
expect $'4\n-2' as_root chroot "$old" /run_model examples/neg.onnx
"${old_cc[@]}" tests/slow/ort_abi/negate.c -I build-dist/sources/onnxruntime-* -lonnxruntime -o "$old/negate"
expect $'4\n-2' as_root chroot "$old" /negate

at_most 3480000 dist/linux/libonnxrun.so
at_most 5500000 dist/linux/onnx-run
