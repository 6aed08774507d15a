# Any change to the sources may change how weights are packed, whatever the version says, so the
# cache of packed weights is keyed by their digest.
#   cmake -DROOT=. -DOUTPUT=source_digest.cpp -P source_digest.cmake
file(GLOB_RECURSE sources ${ROOT}/ops/*.?pp ${ROOT}/runtime/*.?pp)
foreach(source IN LISTS sources)
  file(SHA1 ${source} digest)
  string(APPEND digests ${digest})
endforeach()
string(SHA1 digest "${digests}")
file(WRITE ${OUTPUT}
  "namespace onnxrun {\nconst char* source_digest() { return \"${digest}\"; }\n}\n")
