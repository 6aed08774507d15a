# Its own build cannot be a subproject. The code for SIMD, which gives the same pixels, needs NASM.
set(VERSION 2.1.5)
set(LIBJPEG_TURBO_VERSION_NUMBER 2001005)
set(JPEG_LIB_VERSION 62)
set(BITS_IN_JSAMPLE 8)
set(D_ARITH_CODING_SUPPORTED ON)
set(MEM_SRCDST_SUPPORTED ON)
set(INLINE inline)
set(THREAD_LOCAL _Thread_local)
set(SIZE_T ${CMAKE_SIZEOF_VOID_P})
foreach(header jconfig.h jconfigint.h jversion.h)
  configure_file(${source}/${header}.in ${generated}/${header})
endforeach()
# libtiff refers to the encoder, which nothing here starts. This keeps its 180 KB from being linked.
file(CONFIGURE OUTPUT ${generated}/no_encoder.c CONTENT [[
#include <stdio.h>
#include "jpeglib.h"
#include "jerror.h"
void jinit_compress_master(j_compress_ptr encoder) { ERREXIT(encoder, JERR_NOT_COMPILED); }
]])
# Most of those excluded are parts of other files.
onnxrun_add_dependency(jpeg SOURCES ${source}/j*.c ${generated}/no_encoder.c
  INCLUDE ${generated} ${source}
  EXCLUDE jcinit "j[cd]colext" "jd[a-z]+565" jdmrgext jstdhuff jcarith jpegtran "jdata[a-z]+-tj" jcstest
  OPTIONS -DNO_GETENV -DNO_PUTENV)
