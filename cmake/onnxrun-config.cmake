# find_package(onnxrun) gives onnxrun::onnxrun, and onnxrun::extras where that was built.
# COMPONENTS static adds onnxrun::onnxrun_static, which needs its dependencies' -dev packages.
include(${CMAKE_CURRENT_LIST_DIR}/onnxrun-targets.cmake)

foreach(onnxrun_component IN LISTS onnxrun_FIND_COMPONENTS)
  if(onnxrun_component STREQUAL "static")
    include(${CMAKE_CURRENT_LIST_DIR}/dependencies.cmake)
    include(${CMAKE_CURRENT_LIST_DIR}/onnxrun-static-targets.cmake)
  elseif(NOT TARGET onnxrun::${onnxrun_component} AND onnxrun_FIND_REQUIRED_${onnxrun_component})
    set(onnxrun_FOUND FALSE)
    set(onnxrun_NOT_FOUND_MESSAGE "This onnxrun has no component \"${onnxrun_component}\"")
  endif()
endforeach()
