/* Runs examples/neg.onnx through ONNX Runtime's C API, on any system. */

#include <onnxruntime_c_api.h>
#include <stdio.h>
#include <stdlib.h>

static const OrtApi* api;

static void check(OrtStatus* status) {
  if (status == NULL) return;
  fprintf(stderr, "%s\n", api->GetErrorMessage(status));
  exit(1);
}

int main(void) {
  api = OrtGetApiBase()->GetApi(ORT_API_VERSION);
  OrtEnv* environment = NULL;
  OrtSession* session = NULL;
  OrtMemoryInfo* memory = NULL;
  check(api->CreateEnv(ORT_LOGGING_LEVEL_WARNING, "negate", &environment));
  check(api->CreateSession(environment, ORT_TSTR("examples/neg.onnx"), NULL, &session));
  check(api->CreateCpuMemoryInfo(OrtArenaAllocator, OrtMemTypeDefault, &memory));

  float elements[] = {-4, 2, 1, -3, 5, 8};
  const int64_t shape[] = {2, 3};
  const char* names[] = {"x", "y"};
  OrtValue* x = NULL;
  OrtValue* y = NULL;
  check(api->CreateTensorWithDataAsOrtValue(memory, elements, sizeof elements, shape, 2,
                                            ONNX_TENSOR_ELEMENT_DATA_TYPE_FLOAT, &x));
  check(api->Run(session, NULL, &names[0], (const OrtValue* const*)&x, 1, &names[1], 1, &y));
  float* result = NULL;
  check(api->GetTensorMutableData(y, (void**)&result));
  for (int i = 0; i < 6; ++i) printf("%g\n", result[i]);
  return 0;
}
