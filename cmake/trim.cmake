# ONNXRUN_TRIM: what a release does for its size, at a cost in build time and in ease of debugging.

# Link-time optimisation is for the code that is compiled for size. Kernels stay as a development
# build has them, and so does their speed. Zig's linkers do it reliably for ELF alone.
if(CMAKE_SYSTEM_NAME STREQUAL Linux)
  list(APPEND onnxrun_size_options -flto)
endif()

# A function that cannot throw needs no unwind table, except on Windows and macOS.
set(no_tables -fno-asynchronous-unwind-tables -fno-unwind-tables)
add_compile_definitions(ONNXRUN_SMALL_BASELINE)
if(CMAKE_CXX_COMPILER_ID STREQUAL GNU)
  # A function in two parts would need two tables.
  set(options ${no_tables} -fno-reorder-blocks-and-partition)
  add_compile_options(${options} -fno-semantic-interposition)
  add_link_options(${options} -flto -flto-partition=one -ffunction-sections -fdata-sections
    -fuse-ld=mold LINKER:--icf=all,--hash-style=gnu)
else()
  # Clang's -Os gives up little speed, and its -Oz is what GCC's -Os is.
  list(APPEND onnxrun_size_options -Xclang -Oz)
  # As with GCC, only the loops that ask for it are unrolled. Zig's linker folds no identical code.
  add_compile_options(-fno-unroll-loops "SHELL:-Xclang -fmerge-functions"
    "$<$<PLATFORM_ID:Linux>:${no_tables}>" $<$<NOT:$<PLATFORM_ID:Darwin>>:-fomit-frame-pointer>)
  # Zig then builds libc++ and musl for it too, and most of their locales and tables fall away.
  add_link_options($<$<PLATFORM_ID:Linux>:-flto>)
endif()
add_link_options(-s)
