#pragma once

#include "options.hpp"

namespace onnxrun::cli {

// Each returns whether it succeeded, or throws.
bool run_command(const Options& options);
bool compare_command(const Options& options);
bool test_command(const Options& options);
bool bench_command(const Options& options);
bool inspect_command(const Options& options);
bool ops_command(const Options& options);

}  // namespace onnxrun::cli
