#include "ops/families/contrib/float_schemas.hpp"

namespace onnxrun {

// In the format of tools/generate/schema_table.py. The type sets are 10402 for float32, float16
// and bfloat16, 10c02 with float64 too, 1040e with the 8-bit integers instead, 2 for float32, 40
// for int32 and 80 for int64.
std::string_view contrib_float_schemas() {
  return "SimplifiedLayerNormalization 1|A B|B C?|10c02 10c02 c02|"
         "axis:i=-1 epsilon:f=1e-05 stash_type:i=1 *:x\n"

         "com.microsoft:SkipLayerNormalization 1|A A A A? A?|A B? B? A?|10c02 2|epsilon:f=1e-12\n"

         "com.microsoft:SkipSimplifiedLayerNormalization 1|A A A A?|A B? B? A?|10c02 2|"
         "epsilon:f=1e-12\n"

         "com.microsoft:EmbedLayerNormalization 1|A A? B B B? B B A? A?|B A? B?|40 10402|"
         "epsilon:f=1e-12 mask_index_type:i\n"

         "com.microsoft:Gelu 1|A|A|10c02|\n"
         "com.microsoft:BiasGelu 1|A A|A|10c02|\n"
         "com.microsoft:FastGelu 1|A A?|A|10c02|\n"
         "com.microsoft:QuickGelu 1|A|A|10c02|alpha:f=1.702\n"

         "com.microsoft:FusedMatMul 1|A A|A|10c02|"
         "alpha:f=1 transA:i=0 transB:i=0 transBatchA:i=0 transBatchB:i=0\n"

         "com.microsoft:RotaryEmbedding 1|A B A A|A|10402 80|"
         "interleaved:i is_packed_batching:i num_heads:i rotary_embedding_dim:i scale:f\n"

         "com.microsoft:Attention 1|A A A? B? A? A? B?|A A?|10402 40|"
         "do_rotary:i mask_filter_value:f num_heads:i! past_present_share_buffer:i "
         "qkv_hidden_sizes:I rotary_embedding_dim:i scale:f unidirectional:i=0\n"

         "com.microsoft:MultiHeadAttention 1|A A? A? A? B? A? A? A? B? B?|A A? A? A?|10402 40|"
         "mask_filter_value:f num_heads:i! scale:f unidirectional:i=0\n"

         "com.microsoft:DecoderMaskedMultiHeadAttention 1|A A? A? B? A? A? A? B? B? B? A?|"
         "A A? A? A?|10402 40|"
         "mask_filter_value:f num_heads:i! output_qk:i past_present_share_buffer:i scale:f\n"

         "com.microsoft:GroupQueryAttention 1|A A? A? E? E? B B A? A? C? A? A? D? D? A? A? B?|"
         "A E? E? A?|10402 40 80 2 1040e|"
         "causal:i=1 do_rotary:i k_norm_epsilon:f k_quant_type:s=NONE kv_cache_bit_width:i "
         "kv_num_heads:i! local_window_size:i=-1 num_heads:i! q_norm_epsilon:f "
         "qk_norm_epsilon:f=1e-06 "
         "qk_output:i=0 rotary_interleaved:i scale:f sliding_window_cache:i=0 smooth_softmax:i=-1 "
         "softcap:f v_quant_type:s=NONE\n";
}

}  // namespace onnxrun
