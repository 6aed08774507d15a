onnxrun_add_dependency(spng SOURCES ${source}/spng/spng.c INCLUDE ${source}/spng
  DEFINE SPNG_STATIC LINK onnxrun_zlib)
