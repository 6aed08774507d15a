# Its own build would add programs and install rules.
set(OPENJPEG_VERSION_MAJOR 2)
set(OPENJPEG_VERSION_MINOR 5)
set(OPENJPEG_VERSION_BUILD 3)
set(PACKAGE_VERSION 2.5.3)
set(OPJ_HAVE_MALLOC_H ${WIN32})
set(OPJ_HAVE__ALIGNED_MALLOC ${WIN32})
set(OPJ_HAVE_POSIX_MEMALIGN ${UNIX})
set(folder ${source}/src/lib/openjp2)
foreach(header opj_config.h opj_config_private.h)
  configure_file(${folder}/${header}.cmake.in ${generated}/${header})
endforeach()
onnxrun_add_dependency(openjpeg SOURCES ${folder}/*.c INCLUDE ${generated} ${folder} DEFINE OPJ_STATIC
  EXCLUDE bench_ test_ "[a-z]+_manager" "t1_[a-z_]*generate")
