# Debian 12's source lacks the generated tables of characters. Those of a later release fit.
set(tables ${source})
if(NOT EXISTS ${source}/re2/perl_groups.cc)
  onnxrun_fetch_source(re2_tables tables)
endif()
onnxrun_add_dependency(re2 INCLUDE ${source} OPTIONS -DNOMINMAX LINK $<BUILD_INTERFACE:Threads::Threads>
  SOURCES ${source}/re2/*.cc ${source}/util/rune.cc ${source}/util/strutil.cc
    ${tables}/re2/perl_groups.cc ${tables}/re2/unicode_*.cc
  EXCLUDE filtered_re2 prefilter set)
