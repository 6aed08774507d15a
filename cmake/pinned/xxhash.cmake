onnxrun_add_dependency(xxhash INCLUDE ${source})
