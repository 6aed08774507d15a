set(module_sources module.cpp runner.cpp values.cpp)
if(ONNXRUN_WHEEL_ABIS)
  include(wheel_modules.cmake)
  return()
endif()

find_package(Python 3.10 REQUIRED COMPONENTS Interpreter Development.Module NumPy)
execute_process(COMMAND ${Python_EXECUTABLE} -m nanobind --cmake_dir
  OUTPUT_VARIABLE nanobind_ROOT OUTPUT_STRIP_TRAILING_WHITESPACE COMMAND_ERROR_IS_FATAL ANY)
find_package(nanobind CONFIG REQUIRED)

nanobind_add_module(onnxrun_python NB_SUPPRESS_WARNINGS ${module_sources})
target_link_libraries(onnxrun_python PRIVATE onnxrun::extras onnxrun::onnxrun Python::NumPy)
target_include_directories(onnxrun_python PRIVATE ../common)

# The build tree holds an importable package: the module beside links to the sources.
set(package ${PROJECT_BINARY_DIR}/python/onnxrun)
set_target_properties(onnxrun_python PROPERTIES
  OUTPUT_NAME _core LIBRARY_OUTPUT_DIRECTORY ${package})
set(folder ${CMAKE_CURRENT_SOURCE_DIR}/onnxrun)
file(GLOB_RECURSE sources RELATIVE ${folder} CONFIGURE_DEPENDS
  onnxrun/*.py onnxrun/*.pyi onnxrun/py.typed)
foreach(source IN LISTS sources)
  cmake_path(GET source PARENT_PATH parent)
  file(MAKE_DIRECTORY ${package}/${parent})
  file(CREATE_LINK ${folder}/${source} ${package}/${source} SYMBOLIC)
endforeach()

# The wheel holds all the binaries in the package's folder.
if(SKBUILD)
  set(binaries onnxrun_python onnxrun onnx-run)
  if(TARGET onnxrun_extras_module)
    list(APPEND binaries onnxrun_extras_module)
  endif()
  set_target_properties(${binaries} PROPERTIES INSTALL_RPATH ${onnxrun_origin})
  install(TARGETS ${binaries} LIBRARY DESTINATION onnxrun RUNTIME DESTINATION onnxrun)
  install(FILES _onnx_run.py DESTINATION .)
endif()
