# libonnxruntime.so: ONNX Runtime's C ABI on our public API.
include(headers.cmake)
if(NOT ort_headers)
  message(WARNING "libonnxruntime.so is left out, as ONNX Runtime's headers could not be fetched. "
    "Set ONNXRUN_ORT_INCLUDE_DIR to their folder, or ONNXRUN_BUILD_ORT_ABI to OFF.")
  return()
endif()

# The release that the library says it is, 1.32, which has the API versions 1 to 32.
set(newest_api 32)

# Lists the members of OrtApi, which its header declares in four ways.
file(READ ${ort_headers}/onnxruntime_c_api.h text)
string(REGEX REPLACE ".*\nstruct OrtApi {" "" text "${text}")
string(FIND "${text}" "\n};" end)
string(SUBSTRING "${text}" 0 ${end} text)
string(REPLACE "ORT_CLASS_RELEASE(" "ORT_API2_STATUS(Release" text "${text}")
string(REGEX REPLACE "ORT_API_T\\([^,]+, |ORT_API_CALL ?\\* " "ORT_API2_STATUS(" text "${text}")
string(REGEX MATCHALL "ORT_API2_STATUS\\([A-Za-z0-9_]+" slots "${text}")
list(TRANSFORM slots REPLACE ".*\\((.+)" "SLOT(\\1)")
list(JOIN slots "\n" slots)
file(CONFIGURE OUTPUT slots.inc CONTENT "${slots}\n")

add_library(onnxrun_ort_headers INTERFACE)
target_include_directories(onnxrun_ort_headers SYSTEM INTERFACE
  ${ort_headers} ${CMAKE_CURRENT_BINARY_DIR})

file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.cpp)
add_library(onnxrun_ort_abi SHARED ${sources})
set_target_properties(onnxrun_ort_abi PROPERTIES OUTPUT_NAME onnxruntime SOVERSION 1)
target_include_directories(onnxrun_ort_abi PRIVATE . ../common)
target_compile_definitions(onnxrun_ort_abi PRIVATE
  ONNXRUN_NEWEST_ORT_API=${newest_api} ONNXRUN_ORT_RELEASE="1.${newest_api}.0")
target_compile_options(onnxrun_ort_abi PRIVATE ${onnxrun_size_options})
target_link_libraries(onnxrun_ort_abi PRIVATE
  onnxrun_ort_headers onnxrun_extras onnxrun_static onnxrun_fmt)

if(WIN32)
  target_compile_definitions(onnxrun_ort_abi PRIVATE ONNXRUN_EXPORTING)
  # ONNX Runtime's header declares the entry point without dllexport.
  set_property(SOURCE table.cpp PROPERTY COMPILE_OPTIONS -Wno-dll-attribute-on-redeclaration)
  set_target_properties(onnxrun_ort_abi PROPERTIES PREFIX "")
endif()
if(WIN32 OR APPLE)
  return()
endif()

# A program asks for the symbol version of the release that it was linked with. The loader is
# content if that version exists and the symbol has none, so each release gets an empty one.
set(versions "VERS_1.0.0 { local: _Z*; onnxrun_*; };\n")
foreach(minor RANGE 1 ${newest_api})
  foreach(patch RANGE 7)
    string(APPEND versions "VERS_1.${minor}.${patch} {};\n")
  endforeach()
endforeach()
set(version_script ${CMAKE_CURRENT_BINARY_DIR}/versions.map)
file(CONFIGURE OUTPUT ${version_script} CONTENT "${versions}")
set_property(TARGET onnxrun_ort_abi PROPERTY LINK_DEPENDS ${version_script})
# A program may close the library while the threads of an unreleased session live on.
target_link_options(onnxrun_ort_abi PRIVATE LINKER:--version-script=${version_script},-z,nodelete)
if(ONNXRUN_TRIM)
  target_link_options(onnxrun_ort_abi PRIVATE LINKER:--no-undefined)
endif()
