if(ONNXRUN_BUILD_TOOLS)
  add_subdirectory(onnx-run)
endif()
