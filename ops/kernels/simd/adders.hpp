#pragma once

namespace onnxrun {

/// Whether the CPU keeps up two additions of vectors in a cycle beside its two multiply-adds, as
/// AMD's do from Zen 5 on. The environment variable ONNXRUN_PAIRING, 0 or 1, overrides that on AVX2
/// and AVX-512.
bool has_spare_adders();

}  // namespace onnxrun
