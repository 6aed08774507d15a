onnxrun_add_dependency(json INCLUDE ${source}/single_include)
