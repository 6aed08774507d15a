# The pinned sources of the dependencies, and how they are fetched.
set(ONNXRUN_SOURCES_DIR ${PROJECT_BINARY_DIR}/sources CACHE PATH
  "Where pinned sources are unpacked, each in NAME-VERSION; builds may share it")

# onnxrun_pin(NAME VERSION URL SHA256 DEBIAN package/release | CONDA package)
macro(onnxrun_pin name version url sha256 registry package)
  string(REPLACE % ${version} onnxrun_pin_${name} "${version};${url};${sha256};${registry};${package}")
endmacro()

set(github https://github.com)
onnxrun_pin(protobuf 3.21.12 ${github}/protocolbuffers/protobuf/archive/refs/tags/v%.tar.gz
  930c2c3b5ecc6c9c12615cf5ad93f1cd6e12d0aba862b572e076259970ac3a53 DEBIAN protobuf/trixie)
onnxrun_pin(fmt 10.1.1 ${github}/fmtlib/fmt/archive/refs/tags/%.tar.gz
  78b8c0a72b1c35e4443a7e308df52498252d1cefc2b08c9a97bc9ee6cfe61f8b DEBIAN fmtlib/trixie)
onnxrun_pin(highway 1.4.0 ${github}/google/highway/archive/refs/tags/%.tar.gz
  e72241ac9524bb653ae52ced768b508045d4438726a303f10181a38f764a453c CONDA libhwy)
onnxrun_pin(xxhash 0.8.3 ${github}/Cyan4973/xxHash/archive/refs/tags/v%.tar.gz
  aae608dfe8213dfd05d909a57718ef82f30722c392344583d3f39050c7f29a80 DEBIAN xxhash/trixie)
onnxrun_pin(spdlog 1.15.2 ${github}/gabime/spdlog/archive/refs/tags/v%.tar.gz
  7a80896357f3e8e920e85e92633b14ba0f229c506e6f978578bdc35ba09e9a5d DEBIAN spdlog/trixie)
onnxrun_pin(cli11 2.4.1 ${github}/CLIUtils/CLI11/archive/refs/tags/v%.tar.gz
  73b7ec52261ce8fe980a29df6b4ceb66243bb0b779451dbd3d014cfec9fdbb58 DEBIAN cli11/trixie)
onnxrun_pin(json 3.11.3 ${github}/nlohmann/json/archive/refs/tags/v%.tar.gz
  0d8ef5af7f9794e3263480193c491549b2ba6cc74bb018906202ada498a79406 DEBIAN nlohmann-json3/trixie)
# The last release that does without Abseil's library is older than Debian 13's.
onnxrun_pin(re2 20220601 ${github}/google/re2/archive/refs/tags/2022-06-01.tar.gz
  f89c61410a072e5cbcf8c27e3a778da7d6fd2f2b5b1445cd4f4508bee946ab0f DEBIAN re2/bookworm)
onnxrun_pin(re2_tables 20240702 ${github}/google/re2/releases/download/2024-07-02/re2-2024-07-02.tar.gz
  eb2df807c781601c14a260a507a5bb4509be1ee626024cb45acbd57cb9d4032b DEBIAN re2/trixie)
onnxrun_pin(utf8proc 2.9.0 ${github}/JuliaStrings/utf8proc/archive/refs/tags/v%.tar.gz
  18c1626e9fc5a2e192311e36b3010bfc698078f692888940f1fa150547abb0c1 DEBIAN utf8proc/trixie)
onnxrun_pin(zlib 1.3.1 ${github}/madler/zlib/releases/download/v%/zlib-%.tar.gz
  9a93b2b7dfdac77ceba5a558a580e74667dd6fede4585b91eefb60f03b72df23 DEBIAN zlib/trixie)
onnxrun_pin(jpeg 2.1.5 ${github}/libjpeg-turbo/libjpeg-turbo/archive/refs/tags/%.tar.gz
  254f3642b04e309fee775123133c6464181addc150499561020312ec61c1bf7c DEBIAN libjpeg-turbo/trixie)
onnxrun_pin(spng 0.7.4 ${github}/randy408/libspng/archive/refs/tags/v%.tar.gz
  47ec02be6c0a6323044600a9221b049f63e1953faf816903e7383d4dc4234487 DEBIAN libspng/trixie)
onnxrun_pin(webp 1.5.0
  https://storage.googleapis.com/downloads.webmproject.org/releases/webp/libwebp-%.tar.gz
  7d6fab70cf844bf6769077bd5d7a74893f8ffd4dfb42861745750c63c2a5c92c DEBIAN libwebp/trixie)
onnxrun_pin(openjpeg 2.5.3 ${github}/uclouvain/openjpeg/archive/refs/tags/v%.tar.gz
  368fe0468228e767433c9ebdea82ad9d801a3ad1e4234421f352c8b06e7aa707 DEBIAN openjpeg2/trixie)
onnxrun_pin(tiff 4.7.0 https://download.osgeo.org/libtiff/tiff-%.tar.gz
  67160e3457365ab96c5b3286a0903aa6e78bdc44c4bc737d2e486bcecb6ba976 DEBIAN tiff/trixie)

include(${CMAKE_CURRENT_LIST_DIR}/fetch.cmake)

# Adds onnxrun_NAME: a static library if it has SOURCES, which may be patterns, and else headers.
# DEFINE is also for its users, and OPTIONS for itself alone.
function(onnxrun_add_dependency name)
  cmake_parse_arguments(PARSE_ARGV 1 its "" "" "SOURCES;EXCLUDE;INCLUDE;DEFINE;OPTIONS;LINK")
  set(target onnxrun_${name})
  set(scope INTERFACE)
  if(its_SOURCES)
    set(scope PUBLIC)
    file(GLOB sources ${its_SOURCES})
    foreach(pattern IN LISTS its_EXCLUDE)
      list(FILTER sources EXCLUDE REGEX "/(${pattern})[^/]*$")
    endforeach()
    add_library(${target} STATIC EXCLUDE_FROM_ALL ${sources})
    set_target_properties(${target} PROPERTIES C_VISIBILITY_PRESET hidden EXPORT_COMPILE_COMMANDS OFF)
    target_compile_options(${target} PRIVATE -w ${onnxrun_size_options} ${its_OPTIONS})
  else()
    add_library(${target} INTERFACE)
  endif()
  target_include_directories(${target} SYSTEM ${scope} "$<BUILD_INTERFACE:${its_INCLUDE}>")
  target_compile_definitions(${target} ${scope} ${its_DEFINE})
  target_link_libraries(${target} ${scope} ${its_LINK})
endfunction()
