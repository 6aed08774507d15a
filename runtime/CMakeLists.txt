file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.cpp)
file(GLOB_RECURSE digested CONFIGURE_DEPENDS *.?pp ${PROJECT_SOURCE_DIR}/ops/*.?pp)
set(digest_script ${PROJECT_SOURCE_DIR}/cmake/source_digest.cmake)
add_custom_command(OUTPUT source_digest.cpp
  COMMAND ${CMAKE_COMMAND} -DROOT=${PROJECT_SOURCE_DIR} -DOUTPUT=source_digest.cpp -P ${digest_script}
  DEPENDS ${digested} ${digest_script} VERBATIM)
add_library(onnxrun_runtime OBJECT ${sources} source_digest.cpp)
target_include_directories(onnxrun_runtime PUBLIC ${PROJECT_SOURCE_DIR} include)
target_link_libraries(onnxrun_runtime PUBLIC fmt::fmt Threads::Threads PRIVATE spdlog::spdlog)
# xxHash is used as a header alone.
find_path(XXHASH_INCLUDE_DIR xxhash.h REQUIRED)
target_include_directories(onnxrun_runtime SYSTEM PRIVATE ${XXHASH_INCLUDE_DIR})
if(CMAKE_SYSTEM_PROCESSOR MATCHES "x86_64|AMD64")
  set_property(SOURCE weights/digest_avx2.cpp PROPERTY COMPILE_OPTIONS -mavx2)
endif()
set_property(SOURCE api/version.cpp PROPERTY COMPILE_DEFINITIONS
  ONNXRUN_VERSION="${PROJECT_VERSION}")
onnxrun_compile_for_size(
  api base/cgroups c_api executor/frame graph passes values/value values/file_view
  weights/disk_cache values/weight_pages weights/weight_store)
