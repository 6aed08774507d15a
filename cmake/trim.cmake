# ONNXRUN_TRIM: what a release does for its size, at a cost in build time and in ease of debugging.

# Link-time optimisation is for the code that is compiled for size. Kernels stay as a development
# build has them, and so does their speed. Zig's linkers do it reliably for ELF alone.
if(CMAKE_SYSTEM_NAME STREQUAL Linux)
  list(APPEND onnxrun_size_options -flto)
endif()

if(CMAKE_CXX_COMPILER_ID STREQUAL GNU)
  # A function that cannot throw needs no unwind table, and one in two parts would need two.
  set(options -fno-asynchronous-unwind-tables -fno-unwind-tables -fno-reorder-blocks-and-partition)
  add_compile_options(${options} -fno-semantic-interposition)
  add_link_options(${options} -flto -flto-partition=one -ffunction-sections -fdata-sections
    -fuse-ld=mold LINKER:--icf=all,--hash-style=gnu)
  add_compile_definitions(ONNXRUN_SMALL_BASELINE)
else()
  # Clang's -Os gives up little speed, and its -Oz is what GCC's -Os is.
  list(APPEND onnxrun_size_options -Xclang -Oz)
endif()
add_link_options(-s)
