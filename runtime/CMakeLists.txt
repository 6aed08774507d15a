file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.cpp)

# The files of base/system/ for each CMAKE_SYSTEM_NAME.
set(port_Linux linux posix_files posix_memory)
set(port_Darwin macos posix_files posix_memory)
set(port_Windows windows)
set(port_Emscripten emscripten)
if(NOT port_${CMAKE_SYSTEM_NAME})
  message(FATAL_ERROR "runtime/base/system has no port to ${CMAKE_SYSTEM_NAME}")
endif()
list(FILTER sources EXCLUDE REGEX "/runtime/base/system/")
list(TRANSFORM port_${CMAKE_SYSTEM_NAME} REPLACE ".+" "base/system/\\0.cpp" OUTPUT_VARIABLE port)

file(GLOB_RECURSE digested CONFIGURE_DEPENDS *.?pp ${PROJECT_SOURCE_DIR}/ops/*.?pp)
set(digest_script ${PROJECT_SOURCE_DIR}/cmake/source_digest.cmake)
add_custom_command(OUTPUT source_digest.cpp
  COMMAND ${CMAKE_COMMAND} -DROOT=${PROJECT_SOURCE_DIR} -DOUTPUT=source_digest.cpp -P ${digest_script}
  DEPENDS ${digested} ${digest_script} VERBATIM)
add_library(onnxrun_runtime OBJECT ${sources} ${port} source_digest.cpp)
target_include_directories(onnxrun_runtime PUBLIC ${PROJECT_SOURCE_DIR} include)
target_link_libraries(onnxrun_runtime PUBLIC onnxrun_fmt Threads::Threads PRIVATE onnxrun_xxhash)
target_compile_definitions(onnxrun_runtime PUBLIC $<$<PLATFORM_ID:Windows>:ONNXRUN_EXPORTING>)
if(CMAKE_SYSTEM_PROCESSOR MATCHES "x86_64|AMD64")
  set_property(SOURCE weights/digest_avx2.cpp PROPERTY COMPILE_OPTIONS -mavx2)
endif()
set_property(SOURCE graph/schema.cpp PROPERTY INCLUDE_DIRECTORIES ${selected_schemas})
set_property(SOURCE api/version.cpp PROPERTY COMPILE_DEFINITIONS
  ONNXRUN_VERSION="${PROJECT_VERSION}")
onnxrun_compile_for_size(
  api base/cgroups c_api executor/frame graph passes values/value values/file_view
  weights/disk_cache values/weight_pages weights/weight_store)
# These are much of a selective release, and a steady run calls few of them.
if(ONNXRUN_OPS AND ONNXRUN_TRIM)
  onnxrun_compile_for_size(base/system executor/arena executor/context executor/environment
    executor/feedback executor/placement values/dtype values/shape weights/digest)
endif()
