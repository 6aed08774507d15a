#!/bin/bash
# The tests of libonnxruntime.so under AddressSanitizer with UBSan, and under ThreadSanitizer. All of
# the library is instrumented, in a selective build for the operators of the tests' models.
source "$(dirname "$0")/common.bash"

"$python" tests/tools/ort_abi/models.py "$scratch/models"
operators="Abs;Add;Cast;Gather;Loop;Mul;Neg;OptionalHasElement;RegexFullMatch;Relu;SequenceInsert"
operators+=";StringConcat;ai.onnx.ml:DictVectorizer;ai.onnx.ml:ZipMap"

for sanitizer in address,undefined thread; do
  folder=$root/build-ort-abi-${sanitizer%,*}
  # The tests pass numbers that are in no enumeration, as a C program may.
  flags="-O1 -g1 -fsanitize=$sanitizer -fno-sanitize=enum -fno-sanitize-recover=all"
  cmake -S . -B "$folder" -DONNXRUN_ONNX_DIR="$onnx_folder" -DONNXRUN_OPS="$operators" \
    -DONNXRUN_ORT_INCLUDE_DIR="$(echo "$root"/build/sources/onnxruntime-*)" \
    -DONNXRUN_BUILD_TESTS=ON -DCMAKE_BUILD_TYPE=Sanitized -DCMAKE_CXX_FLAGS="$flags" --log-level=WARNING
  cmake --build "$folder" --target onnxrun_ort_abi ort_abi_tests
  cp -r "$scratch/models" "$scratch/$sanitizer"
  # A sanitizer's memory map does not fit every randomised address space.
  (cd "$scratch/$sanitizer" && TSAN_OPTIONS=halt_on_error=1 setarch -R \
    "$folder/bin/ort_abi_tests" "$folder/lib/libonnxruntime.so" --gtest_brief=1)
done
