# An image with nothing in it but onnx-run and a model. From the repository's root:
#   tools/dev dist linux && docker build -f examples/Dockerfile -t neg . && docker run neg
FROM scratch
COPY dist/linux/onnx-run dist/linux/*LICENSE* dist/linux/NOTICE examples/neg.onnx /
ENTRYPOINT ["/onnx-run", "/neg.onnx"]
