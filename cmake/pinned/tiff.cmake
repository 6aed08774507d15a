# Its own build would take whatever codecs the system has, among them JBIG, which is under the GPL.
foreach(feature CCITT_SUPPORT JPEG_SUPPORT LZW_SUPPORT PACKBITS_SUPPORT ZIP_SUPPORT SUBIFD_SUPPORT
    CHECK_JPEG_YCBCR_SUBSAMPLING DEFAULT_EXTRASAMPLE_AS_ALPHA STRIPCHOP_DEFAULT HAVE_IEEEFP
    HAVE_ASSERT_H HAVE_FCNTL_H HAVE_SYS_TYPES_H HAVE_UNISTD_H)
  set(${feature} ON)
endforeach()
foreach(bits 8 16 32 64)
  set(TIFF_INT${bits}_T int${bits}_t)
  set(TIFF_UINT${bits}_T uint${bits}_t)
endforeach()
set(TIFF_SSIZE_T intptr_t)
set(SIZEOF_SIZE_T ${CMAKE_SIZEOF_VOID_P})
set(HOST_BIG_ENDIAN 0)
set(STRIP_SIZE_DEFAULT 8192)
set(TIFF_MAX_DIR_COUNT 1048576)
set(LIBTIFF_RELEASE_DATE 20240911)
foreach(header tif_config.h tiffconf.h tiffvers.h)
  configure_file(${source}/libtiff/${header}.cmake.in ${generated}/${header})
endforeach()
onnxrun_add_dependency(tiff SOURCES ${source}/libtiff/tif_*.c INCLUDE ${generated} ${source}/libtiff
  EXCLUDE tif_win32 LINK onnxrun_jpeg onnxrun_zlib)
