#include "ops/families/contrib/schemas.hpp"

namespace onnxrun {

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

         "com.microsoft:TransposeMatMul 1|A A|A|10c02|alpha:f=1 transA:i=0 transB:i=0\n"
         "com.microsoft:FusedConv 1|A A A? A?|A|c02|activation:s activation_params:F "
         "auto_pad:s=NOTSET dilations:I group:i=1 kernel_shape:I pads:I strides:I\n"
         "com.microsoft:FusedGemm 1|A A A?|A|c02|activation:s activation_alpha:f activation_beta:f "
         "activation_gamma:f alpha:f=1 beta:f=1 transA:i=0 transB:i=0\n"

         "com.microsoft:CDist 1|A A|A|802|metric:s=sqeuclidean\n"
         "com.microsoft:ConvTransposeWithDynamicPads 1|A A B? A?|A|c02 80|"
         "auto_pad:s=NOTSET dilations:I group:i=1 kernel_shape:I output_padding:I strides:I\n"
         "com.microsoft:CropAndResize 1|A A B B|A|402 40|extrapolation_value:f=0 mode:s=bilinear\n"
         "com.microsoft:ExpandDims 1|A B|A|1fffe 40|\n"
         "com.microsoft:GatherND 1|A B|A|1fffe c0|\n"
         "com.microsoft:GridSample 1|A A|A|c02|"
         "align_corners:i=0 mode:s=bilinear padding_mode:s=zeros\n"
         "com.microsoft:Inverse 1|A|A|c02|\n"
         "com.microsoft:MurmurHash3 1|A|B|39c2 1040|positive:i=1 seed:i=0\n"
         "com.microsoft:Pad 1|A B A?|A|c02 80|mode:s=constant\n"
         "com.microsoft:Range 1|A A A?|A|8e2|\n"
         "com.microsoft:Tokenizer 1|A|A|100|"
         "mark:i! mincharnum:i! pad_value:s! separators:S tokenexp:s\n"
         "com.microsoft:Trilu 1|A B?|A|13efe 80|upper:i=1\n"
         "com.microsoft:UnfoldTensor 1|A|A|1fffe|dim:i=-1 size:i! step:i=1\n"
         "com.microsoft:Unique 1|A|A B B|3ffe 80|\n"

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
