onnxrun_add_dependency(cli11 INCLUDE ${source}/include)
