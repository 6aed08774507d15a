onnxrun_add_dependency(utf8proc SOURCES ${source}/utf8proc.c INCLUDE ${source} DEFINE UTF8PROC_STATIC)
