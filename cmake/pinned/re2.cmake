onnxrun_add_dependency(re2 INCLUDE ${source}
  SOURCES ${source}/re2/*.cc ${source}/util/rune.cc ${source}/util/strutil.cc
  EXCLUDE filtered_re2 prefilter set OPTIONS -DNOMINMAX)
