# The first keeps std::locale out. Without the second, Clang 20 rejects fmt's own format strings.
onnxrun_add_dependency(fmt SOURCES ${source}/src/format.cc INCLUDE ${source}/include
  DEFINE "FMT_STATIC_THOUSANDS_SEPARATOR=','" $<$<CXX_COMPILER_ID:Clang,AppleClang>:FMT_CONSTEVAL=>
  # WebAssembly would emulate long double, which we never print.
  OPTIONS $<$<PLATFORM_ID:Emscripten>:-DFMT_USE_LONG_DOUBLE=0>)
# With this archive optimised at link time, mold left vformat undefined in libonnxruntime.so.
if(CMAKE_CXX_COMPILER_ID STREQUAL GNU)
  target_compile_options(onnxrun_fmt PRIVATE -fno-lto)
endif()
