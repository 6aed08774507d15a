onnxrun_add_dependency(highway INCLUDE ${source} DEFINE HWY_HEADER_ONLY)
