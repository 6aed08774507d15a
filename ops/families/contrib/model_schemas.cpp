#include "ops/families/contrib/schemas.hpp"

namespace onnxrun {

std::string_view contrib_model_schemas() {
  return "com.microsoft:MoE 1|A A A A? A A? A? A?|A|10402|"
         "activation_alpha:f=1 activation_beta:f=0 activation_type:s=relu k:i=1 "
         "normalize_routing_weights:i=0 swiglu_fusion:i=0 swiglu_limit:f "
         "swiglu_limit_after_activation:i=0 use_sparse_mixer:i\n"

         "com.microsoft:QMoE 1|A A B C? A? B C? A? B? C? A? B? B? B? A? D? D? D? D? C? C?|A|"
         "10402 4 10402 2|accuracy_level:i=0 "
         "activation_alpha:f=1 activation_beta:f=0 activation_type:s=relu block_size:i "
         "expert_weight_bits:i=4 fc1_expert_weight_bits:i fc2_expert_weight_bits:i "
         "fc3_expert_weight_bits:i k:i=1 normalize_routing_weights:i=0 quant_type:s=int "
         "swiglu_fusion:i=0 swiglu_limit:f swiglu_limit_after_activation:i=0 use_sparse_mixer:i "
         "weights_prepacked:i=-1\n"

         "com.microsoft:MoEGroupRouter 1|A B A?|A? B? B?|10402 2|"
         "group_topk:i=2 n_group:i=1 router_sentinel:f=-10000 top_k:i! topk_group:i=1\n"

         "com.microsoft:GatedAdd 1|A A A A?|A|10402|\n"
         "com.microsoft:GatedRMSNorm 1|A A A|A|10402|activation:s=silu epsilon:f=1e-05\n"
         "com.microsoft:ScaledSiLU 1|A B?|A|10402 10402|alpha:f=1\n"
         "com.microsoft:LinearAttentionGate 1|A B B A?|A A?|10402 2|\n"
         "com.microsoft:EngramGate 1|A A A A A A?|A A?|10402|epsilon:f=1e-05\n"
         "com.microsoft:BranchwiseRMSNorm 1|A B?|A|10402 10402|epsilon:f=1e-05 num_branches:i=0\n"
         "com.microsoft:HyperConnectionPreMix 1|A B|A|10402 10402|"
         "num_branches:i=0 reduction_scale:f=1\n"
         "com.microsoft:HyperConnectionPostMix 1|A A B B?|A|10402 10402|num_branches:i=0\n"

         "com.microsoft:LinearAttention 1|A A A B? A? A?|A B|10402 10402|chunk_size:i "
         "kv_num_heads:i! q_num_heads:i! scale:f=0 state_window:i update_rule:s=gated_delta\n"

         "com.microsoft:GatedDeltaNet 1|A A? A? B? C? C? D? D? D? B? B?|A D? D?|10402 40 10402 2|"
         "beta_activation:s=none chunk_size:i gate_activation:s=none gate_lower_bound:f=-5 "
         "qk_l2_norm:i=0 scale:f=0 state_update_capacity:i update_rule:s=gated_delta\n"

         "com.microsoft:CausalConvWithState 1|A A A? A?|A A A?|10402|activation:s=none "
         "channels_last:i=0 dilation:i=1 input_channel_offset:i=0 input_channels:i=0 ndim:i=1 "
         "state_channels_last:i=-1 state_length:i=0 state_update_capacity:i state_window:i\n"

         "com.microsoft:VarlenCausalConvWithState 1|A A B A? A B? A? A?|A A A?|10402 40|"
         "activation:s=none delta_offset:i dilation:i=1 group_size:i state_update_capacity:i\n"

         "com.microsoft:MRotaryEmbedding 1|A B A A|A|10402 80|interleaved:i is_packed_batching:i "
         "mrope_layout:i mrope_section:I! num_heads:i rotary_embedding_dim:i scale:f\n"

         "com.microsoft:SparseAttention 1|A A? A? A A B B B B A? A?|A A A|10402 40|do_rotary:i "
         "kv_num_heads:i! num_heads:i! rotary_interleaved:i scale:f sparse_block_size:i!\n"

         "com.microsoft:NGramRepeatBlock 1|A B|B|80 10402|ngram_size:i!\n"
         "com.microsoft:DynamicTimeWarping 1|A|B|2 40|\n";
}

}  // namespace onnxrun
