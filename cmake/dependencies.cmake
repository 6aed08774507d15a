# The libraries that onnxrun links. Users of the installed static library include this too.
find_package(Threads REQUIRED)
# Only protobuf's own package knows that newer versions need Abseil, but Debian 12 has none.
find_package(Protobuf CONFIG QUIET)
if(NOT Protobuf_FOUND)
  find_package(Protobuf MODULE REQUIRED)
endif()
find_package(fmt REQUIRED)
find_package(spdlog REQUIRED)
find_package(hwy REQUIRED)
