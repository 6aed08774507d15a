# Fetches a source that pinned.cmake names: through the system's package client if it has the
# version, and otherwise from its makers. Each way leaves `scratch`/source, or fails quietly.
option(ONNXRUN_FETCH_FROM_MAKERS "Download the pinned sources that apt and conda do not supply" ON)

# Debian signs its sources and adds security fixes. apt keeps these lists apart from the system's.
function(onnxrun_fetch_from_debian package version scratch)
  find_program(ONNXRUN_APT apt-get NO_CMAKE_FIND_ROOT_PATH)
  if(NOT ONNXRUN_APT)
    return()
  endif()
  set(state ${ONNXRUN_SOURCES_DIR}/apt)
  set(apt ${ONNXRUN_APT} -qq -o Dir::Etc::SourceList=${state}/sources.list -o Dir::Etc::SourceParts=-
    -o Dir::State::Lists=${state}/lists -o Dir::Cache=${state})
  get_property(updated GLOBAL PROPERTY ONNXRUN_APT_UPDATED)
  if(NOT updated)
    execute_process(OUTPUT_VARIABLE mirrors
      COMMAND ${ONNXRUN_APT} indextargets --format "$(REPO_URI)" "Label: Debian")
    if(NOT mirrors MATCHES "^[^\n]+")
      return()
    endif()
    file(MAKE_DIRECTORY ${state}/lists/partial)
    file(WRITE ${state}/sources.list
      "deb-src ${CMAKE_MATCH_0} bookworm main\ndeb-src ${CMAKE_MATCH_0} trixie main\n")
    execute_process(COMMAND ${apt} update OUTPUT_QUIET ERROR_QUIET)
    set_property(GLOBAL PROPERTY ONNXRUN_APT_UPDATED ON)
  endif()
  execute_process(COMMAND ${apt} source --only-source ${package}
    WORKING_DIRECTORY ${scratch} OUTPUT_QUIET ERROR_QUIET RESULT_VARIABLE failed)
  file(GLOB control ${scratch}/*${version}*/debian/control)
  if(control AND NOT failed)
    cmake_path(SET unpacked NORMALIZE ${control}/../..)
    file(RENAME ${unpacked} ${scratch}/source)
  endif()
endfunction()

# For a library whose headers are all that we use.
function(onnxrun_fetch_from_conda package version scratch)
  find_program(ONNXRUN_CONDA NAMES micromamba mamba conda NO_CMAKE_FIND_ROOT_PATH)
  if(NOT ONNXRUN_CONDA)
    return()
  endif()
  execute_process(OUTPUT_QUIET ERROR_QUIET TIMEOUT 300 RESULT_VARIABLE failed
    COMMAND ${ONNXRUN_CONDA} create --yes --no-deps --override-channels --channel conda-forge
            --prefix ${scratch}/prefix ${package}=${version})
  if(NOT failed)
    file(COPY ${scratch}/prefix/include/ DESTINATION ${scratch}/source)
  endif()
endfunction()

function(onnxrun_fetch_from_makers url sha256 scratch)
  cmake_path(GET url FILENAME archive)
  file(DOWNLOAD ${url} ${scratch}/${archive} TLS_VERIFY ON INACTIVITY_TIMEOUT 60 STATUS ignored)
  file(SHA256 ${scratch}/${archive} checksum)
  if(checksum STREQUAL sha256)
    file(ARCHIVE_EXTRACT INPUT ${scratch}/${archive} DESTINATION ${scratch}/unpacked)
    file(GLOB unpacked ${scratch}/unpacked/*)
    file(RENAME ${unpacked} ${scratch}/source)
  endif()
endfunction()

# Sets `result` to the folder of the source.
function(onnxrun_fetch_source name result)
  list(POP_FRONT onnxrun_pin_${name} version url sha256 registry package)
  set(folder ${ONNXRUN_SOURCES_DIR}/${name}-${version})
  set(${result} ${folder} PARENT_SCOPE)
  if(EXISTS ${folder})
    return()
  endif()

  message(STATUS "Fetching ${name} ${version}")
  set(scratch ${folder}-partial)
  file(REMOVE_RECURSE ${scratch})
  file(MAKE_DIRECTORY ${scratch})
  string(TOLOWER ${registry} registry)
  cmake_language(CALL onnxrun_fetch_from_${registry} ${package} ${version} ${scratch})
  if(NOT EXISTS ${scratch}/source AND ONNXRUN_FETCH_FROM_MAKERS)
    onnxrun_fetch_from_makers(${url} ${sha256} ${scratch})
  endif()
  file(RENAME ${scratch}/source ${folder} RESULT failure)
  file(REMOVE_RECURSE ${scratch})
  if(failure)
    message(FATAL_ERROR "${name} ${version} could not be fetched. Install its development package, "
      "or unpack ${url} (SHA-256 ${sha256}) as ${folder}.")
  endif()
endfunction()
