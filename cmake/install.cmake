# `cmake --install` and the .deb. The wheel's rules are in tools/python.
include(CMakePackageConfigHelpers)

set(package_folder ${CMAKE_INSTALL_LIBDIR}/cmake/onnxrun)
install(TARGETS onnxrun EXPORT onnxrun-targets)
install(TARGETS onnxrun_static EXPORT onnxrun-static-targets)
install(DIRECTORY runtime/include/ TYPE INCLUDE)
if(TARGET onnxrun_extras)
  set_target_properties(onnxrun_extras PROPERTIES EXPORT_NAME extras)
  install(TARGETS onnxrun_extras EXPORT onnxrun-targets)
  install(TARGETS onnxrun_extras_module LIBRARY DESTINATION ${CMAKE_INSTALL_LIBDIR})
  install(DIRECTORY ops/extras/include/ TYPE INCLUDE)
endif()
if(TARGET onnx-run)
  file(RELATIVE_PATH bin_to_lib ${CMAKE_INSTALL_FULL_BINDIR} ${CMAKE_INSTALL_FULL_LIBDIR})
  set_property(TARGET onnx-run APPEND PROPERTY INSTALL_RPATH $ORIGIN/${bin_to_lib})
  install(TARGETS onnx-run)
endif()
if(TARGET onnxrun_ort_abi)
  # In a folder of its own, where it neither overwrites nor shadows a real ONNX Runtime.
  set_property(TARGET onnxrun_ort_abi APPEND PROPERTY INSTALL_RPATH $ORIGIN/..)
  install(TARGETS onnxrun_ort_abi LIBRARY DESTINATION ${CMAKE_INSTALL_LIBDIR}/onnxrun)
endif()
install(FILES LICENSE NOTICE TYPE DOC)

install(EXPORT onnxrun-targets NAMESPACE onnxrun:: DESTINATION ${package_folder})
install(EXPORT onnxrun-static-targets NAMESPACE onnxrun:: DESTINATION ${package_folder})
write_basic_package_version_file(package/onnxrun-config-version.cmake
  COMPATIBILITY SameMinorVersion)
install(FILES cmake/onnxrun-config.cmake cmake/dependencies.cmake
  ${PROJECT_BINARY_DIR}/package/onnxrun-config-version.cmake DESTINATION ${package_folder})

# Relative paths, so that the installed tree may be moved.
file(RELATIVE_PATH prefix_to_lib ${CMAKE_INSTALL_PREFIX} ${CMAKE_INSTALL_FULL_LIBDIR})
file(RELATIVE_PATH prefix_to_include ${CMAKE_INSTALL_PREFIX} ${CMAKE_INSTALL_FULL_INCLUDEDIR})
file(RELATIVE_PATH pkgconfig_to_prefix ${CMAKE_INSTALL_FULL_LIBDIR}/pkgconfig
  ${CMAKE_INSTALL_PREFIX})
configure_file(cmake/onnxrun.pc.in package/onnxrun.pc @ONLY)
install(FILES ${PROJECT_BINARY_DIR}/package/onnxrun.pc
  DESTINATION ${CMAKE_INSTALL_LIBDIR}/pkgconfig)

if(PROJECT_IS_TOP_LEVEL)
  set(CPACK_GENERATOR DEB)
  set(CPACK_PACKAGE_CONTACT "The onnxrun authors")
  set(CPACK_DEBIAN_PACKAGE_DESCRIPTION "The libraries, their headers and the onnx-run command.")
  set(CPACK_DEBIAN_FILE_NAME DEB-DEFAULT)
  set(CPACK_DEBIAN_PACKAGE_SECTION libs)
  set(CPACK_DEBIAN_PACKAGE_SHLIBDEPS ON)
  set(CPACK_DEBIAN_PACKAGE_GENERATE_SHLIBS ON)
  set(CPACK_STRIP_FILES ON)
  include(CPack)
endif()
