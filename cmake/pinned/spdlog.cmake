onnxrun_add_dependency(spdlog INCLUDE ${source}/include DEFINE SPDLOG_FMT_EXTERNAL LINK onnxrun_fmt)
