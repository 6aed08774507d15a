#pragma once

// How the files of this folder fill the slots of OrtApi, ONNX Runtime's table of functions.

#include <onnxruntime_c_api.h>

#include <string_view>
#include <type_traits>
#include <utility>

#include "status.hpp"

namespace onnxrun::ort_abi {

/// The finished table.
const OrtApi& table();

/// The name of a member of table(), such as "CreateSession".
std::string_view name_of_slot(const void* slot);

/// Turns a C argument into the parameter that a function of ours declares for it.
template <class Parameter, class Argument>
Parameter adapt(Argument argument, size_t position) {
  if constexpr (std::is_scalar_v<Parameter>) {
    return argument;
  } else {
    // ONNX Runtime lets the standard library find that a string is NULL, hence that code.
    constexpr bool kIsText = !std::is_reference_v<Parameter>;
    require(argument != nullptr, kIsText ? ORT_RUNTIME_EXCEPTION : ORT_INVALID_ARGUMENT,
            "argument {} is NULL", position + 1);
    if constexpr (kIsText) {
      return argument;
    } else {
      return *argument;
    }
  }
}

template <class Body, class Result, class... Parameters, class... Arguments>
Result call_adapted(Result (Body::*)(Parameters...) const, Arguments... arguments) {
  static_assert(sizeof...(Parameters) == sizeof...(Arguments));
  return [&]<size_t... kPositions>(std::index_sequence<kPositions...>) {
    return Body()(adapt<Parameters>(arguments, kPositions)...);
  }
  (std::index_sequence_for<Parameters...>());
}

/// The C function in a slot. One that has no status to return answers a failure with 0 or NULL.
template <auto kSlot, class Body, class Result, class... Arguments>
Result ORT_API_CALL guarded(Arguments... arguments) noexcept {
  if constexpr (std::is_same_v<Result, OrtStatus*>) {
    try {
      call_adapted(&Body::operator(), arguments...);
      return nullptr;
    } catch (...) {
      return current_status(name_of_slot(&(table().*kSlot)));
    }
  } else {
    try {
      return call_adapted(&Body::operator(), arguments...);
    } catch (...) {
      return Result();
    }
  }
}

/// Fills a slot with a lambda that throws to fail. Where the C function has a pointer, the lambda
/// takes a pointer if that may be NULL. If it takes a reference or a string, NULL is an error.
template <auto kSlot, class Body>
void define(OrtApi& api, Body) {
  api.*kSlot = guarded<kSlot, Body>;
}

template <auto kSlot, class Subject, class... Others>
OrtStatus* ORT_API_CALL ignored(Subject* subject, Others...) noexcept {
  if (subject != nullptr) return nullptr;
  return make_status(ORT_INVALID_ARGUMENT, name_of_slot(&(table().*kSlot)), "argument 1 is NULL");
}

/// Fills slots that have nothing to do here, such as hints to parts that onnxrun does not have.
template <auto... kSlots>
void define_ignored(OrtApi& api) {
  ((api.*kSlots = ignored<kSlots>), ...);
}

/// For the Release slots.
template <class T>
void ORT_API_CALL destroy(T* object) noexcept {
  delete object;
}

/// For the Release slots of what the caller never owns.
template <class T>
void ORT_API_CALL keep(T*) noexcept {}

// Each is in the file of that name.
void define_containers(OrtApi& api);
void define_environment(OrtApi& api);
void define_io_binding(OrtApi& api);
void define_key_value_pairs(OrtApi& api);
void define_memory(OrtApi& api);
void define_metadata(OrtApi& api);
void define_providers(OrtApi& api);
void define_run_options(OrtApi& api);
void define_running(OrtApi& api);
void define_session(OrtApi& api);
void define_session_options(OrtApi& api);
void define_sparse_tensors(OrtApi& api);
void define_status(OrtApi& api);
void define_string_tensors(OrtApi& api);
void define_tensors(OrtApi& api);
void define_type_info(OrtApi& api);

}  // namespace onnxrun::ort_abi
