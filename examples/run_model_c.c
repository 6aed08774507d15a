/* Usage: run_model_c examples/neg.onnx */

#include <onnxrun/onnxrun.h>
#include <stdio.h>

int main(int argc, char** argv) {
  const float x[] = {-4, 2, 1, -3, 5, 8};
  const int64_t shape[] = {2, 3};
  onnxrun_model* model = NULL;
  onnxrun_session* session = NULL;
  onnxrun_value* input = NULL;
  onnxrun_value* output = NULL;

  const bool failed = onnxrun_model_load(argc == 2 ? argv[1] : NULL, NULL, &model) ||
                      onnxrun_session_create(model, NULL, &session) ||
                      onnxrun_tensor_view(ONNXRUN_FLOAT32, shape, 2, x, sizeof x, &input) ||
                      onnxrun_session_run(session, &input, 1, &output, 1);
  if (failed) fprintf(stderr, "%s\n", onnxrun_last_error());

  const float* y = onnxrun_tensor_data(output, ONNXRUN_FLOAT32);
  for (size_t i = 0; y != NULL && i < onnxrun_value_size(output); ++i) printf("%g\n", y[i]);

  onnxrun_value_free(output);
  onnxrun_value_free(input);
  onnxrun_session_free(session);
  onnxrun_model_free(model);
  return failed;
}
