# Finds ONNX Runtime's headers, and leaves their folder in ort_headers, or else nothing.
set(ort_release 1.24.2)
set(ort_header_folder include/onnxruntime/core/session)
set(ONNXRUN_ORT_INCLUDE_DIR "" CACHE PATH
  "The folder with onnxruntime_c_api.h, of release 1.24 or later; empty fetches it")
set(ONNXRUN_ORT_SOURCE_URL https://raw.githubusercontent.com/microsoft/onnxruntime/v${ort_release}
  CACHE STRING "The files of ONNX Runtime ${ort_release}, for a system without conda")

# The library needs the first two, and its tests the rest.
set(ort_header_names c_api ep_c_api cxx_api cxx_inline float16)
list(TRANSFORM ort_header_names REPLACE ".+" "onnxruntime_\\0.h")
set(ort_header_checksums
  9ed0d7054a4e74249467365b25b415d36f51a44a6349e2a994a1812e4723d1e2
  e94ac3490697bdb107844fa9d403952ee7136134132a057eae5c1207b57ce352
  5eb8809db561261210ffcafcf9823873f0603fd799542797b6b728bb3f75e5f6
  022f4559009a35b157bc05a1aae9a59a2603a17e535d9410a49d0f9187f18039
  88b242845d25981633a0bbd1c148e273cf8bfb016ea3f57c4af41a06530f72b0)

# Fills `folder` from conda-forge's package, or else by downloads. On failure it does not exist.
function(onnxrun_fetch_ort_headers folder)
  set(partial ${folder}-partial)
  file(REMOVE_RECURSE ${partial})
  find_program(ONNXRUN_CONDA NAMES micromamba mamba conda NO_CMAKE_FIND_ROOT_PATH)
  if(ONNXRUN_CONDA)
    execute_process(OUTPUT_QUIET ERROR_QUIET TIMEOUT 300
      COMMAND ${ONNXRUN_CONDA} create --yes --no-deps --override-channels --channel conda-forge
              --prefix ${partial} onnxruntime-cpp=${ort_release}=*cpu)
  endif()
  set(complete TRUE)
  foreach(name expected IN ZIP_LISTS ort_header_names ort_header_checksums)
    set(header ${partial}/${ort_header_folder}/${name})
    if(NOT EXISTS ${header})
      file(DOWNLOAD ${ONNXRUN_ORT_SOURCE_URL}/${ort_header_folder}/${name} ${header}
        TLS_VERIFY ON TIMEOUT 30 STATUS ignored)
    endif()
    file(SHA256 ${header} checksum)
    if(NOT checksum STREQUAL expected)
      set(complete FALSE)
      break()
    endif()
  endforeach()
  if(complete)
    list(TRANSFORM ort_header_names PREPEND ${partial}/${ort_header_folder}/)
    file(COPY ${ort_header_names} DESTINATION ${folder})
  endif()
  file(REMOVE_RECURSE ${partial})
endfunction()

set(ort_headers ${ONNXRUN_ORT_INCLUDE_DIR})
if(NOT ort_headers)
  set(ort_headers ${ONNXRUN_SOURCES_DIR}/onnxruntime-${ort_release})
  if(NOT EXISTS ${ort_headers})
    onnxrun_fetch_ort_headers(${ort_headers})
  endif()
  if(NOT EXISTS ${ort_headers})
    set(ort_headers "")
  endif()
endif()
