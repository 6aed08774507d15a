set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_CXX_SCAN_FOR_MODULES OFF)
set(CMAKE_CXX_VISIBILITY_PRESET hidden)
set(CMAKE_VISIBILITY_INLINES_HIDDEN ON)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)

add_compile_options(
  -Wall -Wextra -Wno-sign-compare -Wno-missing-field-initializers -Wno-psabi
  # Only an explicit MulAdd fuses, so that a loop's body and its tail round alike.
  -ffp-contract=off -fno-math-errno
  # Signed tensor arithmetic wraps.
  -fwrapv
  -ffunction-sections -fdata-sections
  $<$<CONFIG:Release>:-O2>)
# Aligning loops is enough, and padding everything else costs 1% of the library.
add_compile_options(-falign-functions=4 $<$<CXX_COMPILER_ID:GNU>:-falign-jumps=1>)
if(APPLE)
  add_link_options(LINKER:-dead_strip)
  # In a cross build, CMake assumes that there is no @rpath and names a library by its build folder.
  set(CMAKE_SHARED_LIBRARY_RUNTIME_C_FLAG -Wl,-rpath,)
elseif(EMSCRIPTEN)
  set(CMAKE_POSITION_INDEPENDENT_CODE OFF)
  # Objects that are fit for threads also link without them.
  add_compile_options(-msimd128 -pthread -fwasm-exceptions -Wno-unused-private-field)
  add_link_options(-fwasm-exceptions)
else()
  add_link_options(LINKER:--gc-sections $<$<PLATFORM_ID:Linux>:-Wl,--as-needed>)
endif()

# In a run path, the folder of the file that is being loaded.
set(onnxrun_origin $<IF:$<PLATFORM_ID:Darwin>,@loader_path,$ORIGIN>)

set(onnxrun_size_options -Os)
if(EMSCRIPTEN)
  set(onnxrun_size_options -Oz)
elseif(ONNXRUN_TRIM)
  include(${CMAKE_CURRENT_LIST_DIR}/trim.cmake)
endif()
set(onnxrun_size_options "$<$<CONFIG:Release>:${onnxrun_size_options}>")
string(REPLACE ";" "$<SEMICOLON>" onnxrun_size_options "${onnxrun_size_options}")

# Compiles these files or folders for size, because their inner loops are elsewhere or absent.
function(onnxrun_compile_for_size)
  foreach(path IN LISTS ARGN)
    file(GLOB_RECURSE sources ${path}/*.cpp ${path}.cpp)
    set_property(SOURCE ${sources} APPEND PROPERTY COMPILE_OPTIONS ${onnxrun_size_options})
  endforeach()
endfunction()

# The instruction sets that kernels are compiled for: SSSE3, AVX2 and AVX-512, or NEON.
add_library(onnxrun_simd INTERFACE)
target_link_libraries(onnxrun_simd INTERFACE onnxrun_highway)
if(CMAKE_SYSTEM_PROCESSOR MATCHES "x86_64|AMD64")
  target_compile_options(onnxrun_simd INTERFACE -mssse3)
  target_compile_definitions(onnxrun_simd INTERFACE
    "HWY_DISABLED_TARGETS=(~(HWY_AVX3|HWY_AVX2|HWY_SSSE3))")
else()
  # The second stops Highway from marking its functions "+crypto" for a dispatch that we do not
  # use. GCC cannot inline those into the constructors that it writes itself.
  target_compile_definitions(onnxrun_simd INTERFACE
    HWY_COMPILE_ONLY_STATIC TOOLCHAIN_MISS_SYS_AUXV_H)
endif()
