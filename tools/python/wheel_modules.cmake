# The modules of the released wheels, which wheels.sh describes. FindPython, and so nanobind's own
# rules, cannot serve several versions of another system's Python in one build.
foreach(abi python IN ZIP_LISTS ONNXRUN_WHEEL_ABIS ONNXRUN_WHEEL_PYTHONS)
  set(module onnxrun_python_${abi})
  set(nanobind ${ONNXRUN_WHEEL_PACKAGES}/nanobind)
  add_library(${module} MODULE ${module_sources} ${nanobind}/src/nb_combined.cpp)
  set_property(SOURCE ${nanobind}/src/nb_combined.cpp PROPERTY COMPILE_OPTIONS -w)
  file(GLOB headers ${python}/include ${python}/include/python3*)
  target_include_directories(${module} PRIVATE ../common)
  target_include_directories(${module} SYSTEM PRIVATE ${headers} ${nanobind}/include
    ${nanobind}/ext/robin_map/include ${ONNXRUN_WHEEL_PACKAGES}/numpy/_core/include)
  target_compile_options(${module} PRIVATE -fno-strict-aliasing)
  target_compile_definitions(${module} PRIVATE NB_COMPACT_ASSERTIONS)
  target_link_libraries(${module} PRIVATE onnxrun::extras onnxrun::onnxrun)
  set_target_properties(${module} PROPERTIES PREFIX "" SUFFIX "" OUTPUT_NAME _core
    LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/python/${abi} INSTALL_RPATH ${onnxrun_origin})

  string(REPLACE cp python library ${abi})
  if(abi STREQUAL abi3)
    target_compile_definitions(${module} PRIVATE Py_LIMITED_API=0x030C0000)
    set(library python3)
  endif()
  if(WIN32)
    # Python's headers define this for Microsoft's compiler alone.
    target_compile_definitions(${module} PRIVATE MS_WIN64)
    target_link_libraries(${module} PRIVATE ${python}/libs/${library}.lib)
    set_property(TARGET ${module} PROPERTY SUFFIX .pyd)
  else()
    set_property(TARGET ${module} PROPERTY SUFFIX .so)
  endif()
endforeach()
