# The decoder alone, without cropping and scaling.
onnxrun_add_dependency(webp SOURCES ${source}/src/dec/*.c ${source}/src/dsp/*.c ${source}/src/utils/*.c
  EXCLUDE enc cost ssim lossless_enc bit_writer huffman_encode "[a-z_]+_m(ips|sa)"
  INCLUDE ${source}/src DEFINE WEBP_EXTERN=extern OPTIONS -I${source} -DWEBP_REDUCE_SIZE)
