/* The C interface.
 *
 * Ownership: a handle that a function writes through its last argument is yours, to pass to the
 * matching _free function, which also takes NULL. Handles may be freed in any order. Any other
 * pointer that you get is borrowed from the handle that it came from.
 *
 * Errors: a function that can fail returns a status, and onnxrun_last_error() says why.
 *
 * Text is UTF-8, and so are paths on Windows. */
#ifndef ONNXRUN_ONNXRUN_H
#define ONNXRUN_ONNXRUN_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif
#ifndef _WIN32
#pragma GCC visibility push(default)
#endif

typedef struct onnxrun_options onnxrun_options;
/* Immutable; any thread may use it. */
typedef struct onnxrun_model onnxrun_model;
/* Working memory and threads. Any number of threads may run it at once, unless it has state. */
typedef struct onnxrun_session onnxrun_session;
/* What may differ from one run to the next. */
typedef struct onnxrun_run_options onnxrun_run_options;
/* A tensor, a sequence, a map, or an empty optional. */
typedef struct onnxrun_value onnxrun_value;

typedef enum { ONNXRUN_OK, ONNXRUN_ERROR, ONNXRUN_OUT_OF_MEMORY } onnxrun_status;
/* The kind of a failure, as onnxrun::ErrorCode in error.hpp describes it. */
typedef enum {
  ONNXRUN_CODE_FAILED,
  ONNXRUN_CODE_INVALID_ARGUMENT,
  ONNXRUN_CODE_NO_SUCH_FILE,
  ONNXRUN_CODE_INVALID_PROTOBUF,
  ONNXRUN_CODE_INVALID_MODEL,
  ONNXRUN_CODE_NOT_IMPLEMENTED,
  ONNXRUN_CODE_OUT_OF_MEMORY,
  ONNXRUN_CODE_CANCELLED,
  ONNXRUN_CODE_TIMED_OUT
} onnxrun_error_code;
typedef enum { ONNXRUN_NONE, ONNXRUN_TENSOR, ONNXRUN_SEQUENCE, ONNXRUN_MAP } onnxrun_kind;
typedef enum { ONNXRUN_LOG_DEBUG, ONNXRUN_LOG_INFO, ONNXRUN_LOG_WARNING } onnxrun_log_level;

/* Any number of ONNX's TensorProto.DataType; the common ones are named here. An element of fewer
 * than 8 bits fills the low bits of a byte of its own. */
typedef int32_t onnxrun_dtype;
enum {
  ONNXRUN_FLOAT32 = 1,
  ONNXRUN_UINT8,
  ONNXRUN_INT8,
  ONNXRUN_UINT16,
  ONNXRUN_INT16,
  ONNXRUN_INT32,
  ONNXRUN_INT64,
  ONNXRUN_STRING,
  ONNXRUN_BOOL,
  ONNXRUN_FLOAT16,
  ONNXRUN_FLOAT64,
  ONNXRUN_UINT32,
  ONNXRUN_UINT64,
  ONNXRUN_COMPLEX64,
  ONNXRUN_COMPLEX128,
  ONNXRUN_BFLOAT16
};

const char* onnxrun_version(void);
/* The message of this thread's latest failure, valid until its next one. */
const char* onnxrun_last_error(void);
onnxrun_error_code onnxrun_last_error_code(void);

/* Options. Wherever a function takes them, NULL means the defaults. */

onnxrun_status onnxrun_options_create(onnxrun_options** options);
/* The copy shares the original's threads, if it has any. */
onnxrun_status onnxrun_options_copy(const onnxrun_options* options, onnxrun_options** copy);
void onnxrun_options_free(onnxrun_options* options);

/* These bear on loading a model. */
void onnxrun_options_set_optimize(onnxrun_options* options, bool optimize);
/* Computes the values named, intermediates too, in place of the model's own outputs. */
onnxrun_status onnxrun_options_add_output(onnxrun_options* options, const char* name);
/* For a model loaded from memory. */
onnxrun_status onnxrun_options_set_external_data_folder(onnxrun_options* options, const char* path);
/* A folder in which to keep packed weights, for later loads to map. By default it is the one that
 * the environment variable ONNXRUN_CACHE names, or else there is none. */
onnxrun_status onnxrun_options_set_cache(onnxrun_options* options, const char* path);
/* "exact", or "fast" to let float32 products round about as float16 would. By default it is what
 * the environment variable ONNXRUN_PRECISION says, or else exact. */
onnxrun_status onnxrun_options_set_precision(onnxrun_options* options, const char* name);
/* The contents of a file of external data. They must last as long as the options are in use. */
onnxrun_status onnxrun_options_add_external_file(onnxrun_options* options, const char* location,
                                                 const void* bytes, size_t size);
/* Fills `target` from a file of external data, and returns NULL, or else says what went wrong. */
typedef const char* (*onnxrun_external_reader)(void* context, const char* location, uint64_t offset,
                                               void* target, size_t size);
/* Takes all external data from this function, a tensor at a time. */
onnxrun_status onnxrun_options_set_external_reader(onnxrun_options* options,
                                                   onnxrun_external_reader reader, void* context);
/* Replaces an initializer by a copy of a tensor of the same type and shape. */
onnxrun_status onnxrun_options_add_initializer(onnxrun_options* options, const char* name,
                                               const onnxrun_value* tensor);
/* Fixes the size of the free axes that have this name. */
onnxrun_status onnxrun_options_add_dimension(onnxrun_options* options, const char* name,
                                             int64_t size);
typedef void (*onnxrun_log_callback)(void* context, onnxrun_log_level level, const char* message);
onnxrun_status onnxrun_options_set_log(onnxrun_options* options, onnxrun_log_callback callback,
                                       void* context);

/* The most bytes that tensors may take, in loading, and for all the callers of a session together.
 * Beyond it the status is ONNXRUN_OUT_OF_MEMORY. 0 means all the machine's. */
void onnxrun_options_set_max_memory(onnxrun_options* options, size_t bytes);

/* These bear on creating a session. */
/* A run that takes longer fails. 0 means no limit. */
void onnxrun_options_set_timeout(onnxrun_options* options, double seconds);
/* Whether to time every node, for onnxrun_session_profile. */
void onnxrun_options_set_profile(onnxrun_options* options, bool profile);
/* 0, the default, means as many as the CPUs that this process may use. */
void onnxrun_options_set_threads(onnxrun_options* options, int threads);
/* The same, but all the sessions created with these options from now on share the threads. */
onnxrun_status onnxrun_options_share_threads(onnxrun_options* options, int threads);
/* Keeps an output in the session and feeds it to an input on the next run. That input starts as
 * its default or as zeros, and the output's entry among the results is of the kind ONNXRUN_NONE. */
onnxrun_status onnxrun_options_add_state(onnxrun_options* options, const char* output,
                                         const char* input);

/* Models. */

onnxrun_status onnxrun_model_load(const char* path, const onnxrun_options* options,
                                  onnxrun_model** model);
onnxrun_status onnxrun_model_load_memory(const void* bytes, size_t size,
                                         const onnxrun_options* options, onnxrun_model** model);
void onnxrun_model_free(onnxrun_model* model);

/* An input or an output, as the model declares it. */
typedef struct {
  const char* name;
  /* For example "float32[batch,3]" or "sequence<map<int64,float32>>". */
  const char* type;
  /* The element type of a tensor, and 0 for any other kind of value. */
  onnxrun_dtype dtype;
  /* -1 when the model leaves it open. */
  int rank;
  /* A free size is -1. */
  const int64_t* shape;
  /* True for an input that a run may leave out. */
  bool has_default;
  /* For each axis, the name of its free size, or "". */
  const char* const* axis_names;
} onnxrun_info;

size_t onnxrun_model_input_count(const onnxrun_model* model);
size_t onnxrun_model_output_count(const onnxrun_model* model);
/* NULL for an index out of range. */
const onnxrun_info* onnxrun_model_input(const onnxrun_model* model, size_t index);
const onnxrun_info* onnxrun_model_output(const onnxrun_model* model, size_t index);
/* An entry of the model's metadata_props, or NULL. */
const char* onnxrun_model_property(const onnxrun_model* model, const char* key);

/* Sessions. */

onnxrun_status onnxrun_session_create(const onnxrun_model* model, const onnxrun_options* options,
                                      onnxrun_session** session);
void onnxrun_session_free(onnxrun_session* session);

/* Inputs and outputs are in the model's order; a NULL or missing input takes its default.
 * A NULL entry of `outputs` receives a new value, which is yours. Any other entry is overwritten,
 * in place if it fits; a tensor view that does not fit is an error. */
onnxrun_status onnxrun_session_run(onnxrun_session* session, onnxrun_value* const* inputs,
                                   size_t input_count, onnxrun_value** outputs,
                                   size_t output_count);
/* The same with options, which may be NULL. */
onnxrun_status onnxrun_session_run_with(onnxrun_session* session,
                                        const onnxrun_run_options* options,
                                        onnxrun_value* const* inputs, size_t input_count,
                                        onnxrun_value** outputs, size_t output_count);
/* While a session is cancelled, its runs fail. Any thread may call this, also during a run. */
void onnxrun_session_set_cancelled(onnxrun_session* session, bool cancelled);
/* Forgets the state, so that the next run begins a new stream. */
onnxrun_status onnxrun_session_reset_state(onnxrun_session* session);

/* The time spent in one node of the optimised graph, without that of the nodes in its bodies. */
typedef struct {
  double seconds;
  int64_t calls;
  const char* name;
  const char* op;
  /* As in the last call, for example "float32[2,3] float32[3] -> float32[2,3]". */
  const char* shapes;
} onnxrun_node_profile;

/* Lends the totals since the last call of this function, until the next. */
onnxrun_status onnxrun_session_profile(onnxrun_session* session, const onnxrun_node_profile** nodes,
                                       size_t* count);

/* Options for a run. Several runs may use the same at once. */

onnxrun_status onnxrun_run_options_create(onnxrun_run_options** options);
void onnxrun_run_options_free(onnxrun_run_options* options);
/* Once any is selected, only the selected outputs are computed. The others' entries stay as is. */
onnxrun_status onnxrun_run_options_select_output(onnxrun_run_options* options, size_t index);
/* As onnxrun_session_set_cancelled, for the runs that have these options. */
void onnxrun_run_options_set_cancelled(onnxrun_run_options* options, bool cancelled);

/* Values. */

/* A numeric tensor over your memory, which must outlive it and any sequence or map made of it. */
onnxrun_status onnxrun_tensor_view(onnxrun_dtype dtype, const int64_t* shape, size_t rank,
                                   const void* data, size_t byte_size, onnxrun_value** tensor);
/* A tensor of zeros or of empty strings. */
onnxrun_status onnxrun_tensor_create(onnxrun_dtype dtype, const int64_t* shape, size_t rank,
                                     onnxrun_value** tensor);
onnxrun_status onnxrun_tensor_set_string(onnxrun_value* tensor, size_t index, const char* text,
                                         size_t length);
/* `dtype` is that of the tensors in it, which an empty sequence cannot show. */
onnxrun_status onnxrun_sequence_create(onnxrun_dtype dtype, onnxrun_value* const* items,
                                       size_t count, onnxrun_value** sequence);
/* From two tensors of rank 1. */
onnxrun_status onnxrun_map_create(const onnxrun_value* keys, const onnxrun_value* values,
                                  onnxrun_value** map);
void onnxrun_value_free(onnxrun_value* value);

onnxrun_kind onnxrun_value_kind(const onnxrun_value* value);
/* The number of a tensor's elements, a sequence's items or a map's entries. */
size_t onnxrun_value_size(const onnxrun_value* value);

/* These give 0 or NULL for a value of another kind or type, and for an index out of range. What
 * they lend is valid until the value is freed or receives another output. */
onnxrun_dtype onnxrun_tensor_dtype(const onnxrun_value* tensor);
size_t onnxrun_tensor_rank(const onnxrun_value* tensor);
const int64_t* onnxrun_tensor_shape(const onnxrun_value* tensor);
/* The elements, in row-major order, of a numeric tensor whose type is `dtype`. */
void* onnxrun_tensor_data(onnxrun_value* tensor, onnxrun_dtype dtype);
/* Ends in a NUL, and may hold others. `length` may be NULL. */
const char* onnxrun_tensor_string(const onnxrun_value* tensor, size_t index, size_t* length);

/* Each of these gives a copy. */
onnxrun_status onnxrun_sequence_item(const onnxrun_value* sequence, size_t index,
                                     onnxrun_value** item);
onnxrun_status onnxrun_map_keys(const onnxrun_value* map, onnxrun_value** keys);
onnxrun_status onnxrun_map_values(const onnxrun_value* map, onnxrun_value** values);

#ifndef _WIN32
#pragma GCC visibility pop
#endif
#ifdef __cplusplus
}
#endif

#endif
