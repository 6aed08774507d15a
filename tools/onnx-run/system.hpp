#pragma once

// What differs between operating systems, for which system/ has a file each.

namespace onnxrun::cli {

/// Sets up signals and the standard streams.
void prepare_process();
/// Whether standard error is a terminal that takes escape sequences.
bool errors_go_to_terminal();

}  // namespace onnxrun::cli
