onnxrun_add_dependency(zlib SOURCES ${source}/*.c EXCLUDE gz infback INCLUDE ${source}
  OPTIONS -DHAVE_HIDDEN)
