# The npm package, in web/ of the build folder. It holds four builds, with and without relaxed SIMD
# and threads, which share their objects: only the kernels are compiled twice.
set(package ${PROJECT_BINARY_DIR}/web)
find_program(ONNXRUN_ESBUILD esbuild REQUIRED NO_CMAKE_FIND_ROOT_PATH)
find_program(ONNXRUN_TSC tsc REQUIRED NO_CMAKE_FIND_ROOT_PATH)

# These come before the archive in a link, so its own copies are never taken.
get_target_property(ops onnxrun_ops SOURCES)
foreach(source IN LISTS ops)
  file(STRINGS ${source} uses_simd REGEX "^#include .*(hwy/|-inl\\.hpp|wasm)|__wasm")
  if(uses_simd)
    list(APPEND kernels ${source})
    get_source_file_property(options ${source} TARGET_DIRECTORY onnxrun_ops COMPILE_OPTIONS)
    if(options)
      set_property(SOURCE ${source} PROPERTY COMPILE_OPTIONS ${options})
    endif()
  endif()
endforeach()
add_library(onnxrun_relaxed_kernels OBJECT ${kernels})
target_link_libraries(onnxrun_relaxed_kernels PRIVATE onnxrun_ops)
target_compile_options(onnxrun_relaxed_kernels PRIVATE
  $<TARGET_PROPERTY:onnxrun_ops,COMPILE_OPTIONS> -mrelaxed-simd)

set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS src/c-api.ts)
file(STRINGS src/c-api.ts exports REGEX "^  \\| \"")
list(TRANSFORM exports REPLACE ".*\"(.+)\".*" "_\\1")
list(JOIN exports "," exports)
file(CONFIGURE OUTPUT empty.cpp CONTENT "")

foreach(build IN ITEMS onnxrun onnxrun.relaxed onnxrun.threads onnxrun.relaxed.threads)
  set(target web_${build})
  add_executable(${target} empty.cpp)
  set_target_properties(${target} PROPERTIES
    OUTPUT_NAME ${build} SUFFIX .mjs RUNTIME_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})
  if(build MATCHES relaxed)
    target_sources(${target} PRIVATE $<TARGET_OBJECTS:onnxrun_relaxed_kernels>)
  endif()
  target_link_libraries(${target} PRIVATE onnxrun_static)
  target_link_options(${target} PRIVATE
    --no-entry -sEXPORTED_FUNCTIONS=${exports} -sEXPORTED_RUNTIME_METHODS=addFunction
    -sALLOW_TABLE_GROWTH -sINCOMING_MODULE_JS_API=instantiateWasm -sFILESYSTEM=0 -sDYNAMIC_EXECUTION=0
    -sALLOW_MEMORY_GROWTH -sINITIAL_MEMORY=4MB -sMAXIMUM_MEMORY=4GB -sSTACK_SIZE=1MB
    # Names stay whole, since src/ calls the exports itself, and two builds share each script.
    -lexports.js -Wno-version-check $<$<CONFIG:Release>:-O2>)
  if(build MATCHES threads)
    target_link_options(${target} PRIVATE -pthread -Wno-pthreads-mem-growth
      -sPTHREAD_POOL_SIZE=Module.workers -sDEFAULT_PTHREAD_STACK_SIZE=1MB)
  else()
    # With the module supplied, this script asks nothing of node that a browser lacks.
    target_link_options(${target} PRIVATE -sENVIRONMENT=web,worker)
  endif()
  list(APPEND builds ${target})
  list(APPEND binaries ${CMAKE_CURRENT_BINARY_DIR}/${build}.wasm)
endforeach()

configure_file(${EMSCRIPTEN_ROOT_PATH}/LICENSE ${package}/LICENSE.emscripten COPYONLY)
configure_file(${EMSCRIPTEN_ROOT_PATH}/system/lib/libc/musl/COPYRIGHT ${package}/LICENSE.musl COPYONLY)
configure_file(package.json.in ${package}/package.json @ONLY)
add_custom_target(web ALL DEPENDS ${builds} WORKING_DIRECTORY ${CMAKE_CURRENT_SOURCE_DIR} VERBATIM
  COMMAND ${ONNXRUN_ESBUILD} src/index.ts --bundle --format=esm --target=es2022 --log-level=warning
          --alias:glue=$<TARGET_FILE:web_onnxrun> "--define:VERSION=\"${PROJECT_VERSION}\""
          --outfile=${package}/onnxrun.mjs
  COMMAND ${ONNXRUN_TSC} src/index.ts src/glue.d.ts --strict --target esnext --module preserve
          --declaration --emitDeclarationOnly --stripInternal --outDir ${package}/types
  COMMAND ${CMAKE_COMMAND} -E copy ${binaries} $<TARGET_FILE:web_onnxrun.threads>
          ${PROJECT_SOURCE_DIR}/LICENSE ${PROJECT_SOURCE_DIR}/NOTICE ${package}
  COMMAND ${CMAKE_COMMAND} -E copy ${PROJECT_SOURCE_DIR}/docs/web.md ${package}/README.md
  COMMAND ${CMAKE_COMMAND} -E copy_directory example ${package}/example)
