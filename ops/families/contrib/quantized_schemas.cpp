#include "ops/families/contrib/schemas.hpp"

namespace onnxrun {

std::string_view contrib_quantized_schemas() {
  return "com.microsoft:QuantizeLinear 1|A A B?|B|402 60003c|axis:i\n"
         "com.microsoft:DequantizeLinear 1|A B A?|B|60007c 402|axis:i\n"

         "com.microsoft:MatMulNBits 1|A B A C? D? A?|A|10402 4 10406 40|"
         "K:i! N:i! accuracy_level:i=0 bits:i=4 block_size:i! weight_prepacked:i=0\n"
         "com.microsoft:GatherBlockQuantized 1|A B C A?|C|fe0004 c0 10402|"
         "bits:i=4 block_size:i=128 gather_axis:i=0 quantize_axis:i=1\n"

         "com.microsoft:DynamicQuantizeMatMul 1|A B A B? A?|A|2 c|\n"
         "com.microsoft:MatMulIntegerToFloat 1|A B C C A? B? C?|C|c c 402|\n"
         "com.microsoft:QGemm 1|A B A C B C D? B? E?|F|c 2 c 40 c e|"
         "alpha:f=1 transA:i=0 transB:i=0\n"

         "com.microsoft:MatMulBnb4 1|A B A|A|10402 4|"
         "K:i! N:i! block_size:i! quant_type:i! training_mode:i transB:i=1\n"
         "com.microsoft:MatMulInteger16 1|A A|B|20 40|\n"

         "com.microsoft:DynamicQuantizeLSTM 1|A B B A? C? A? A? A? A B A B|A? A? A?|2 c 40|"
         "activation_alpha:F activation_beta:F activations:S clip:f direction:s=forward "
         "hidden_size:i input_forget:i=0\n"
         "com.microsoft:QAttention 1|A B C C C D? A? B? C?|C C?|c c 402 40|do_rotary:i "
         "mask_filter_value:f num_heads:i! past_present_share_buffer:i scale:f unidirectional:i=0\n"
         "com.microsoft:QEmbedLayerNormalization 1|A A? B B B? B B A? C C C? C C B B B? B B|C A|"
         "40 c 2|epsilon:f=1e-12\n"

         "com.microsoft:QLinearConv 1|A B A C B C B D E?|D|c 2 c c 40|auto_pad:s=NOTSET "
         "channels_last:i=0 dilations:I group:i=1 kernel_shape:I pads:I strides:I\n"
         "com.microsoft:NhwcMaxPool 1|A|A|40e|"
         "auto_pad:s=NOTSET ceil_mode:i=0 dilations:I kernel_shape:I! pads:I strides:I\n"
         "com.microsoft:QLinearAdd 1|A B A? A B A? B A?|A|c 2|\n"
         "com.microsoft:QLinearMul 1|A B A? A B A? B A?|A|c 2|\n"
         "com.microsoft:QLinearWhere 1|C A B A A B A B A|A|c 2 200|\n"
         "com.microsoft:QLinearConcat 1|B A C+|A|c 2 e|axis:i!\n"
         "com.microsoft:QLinearSigmoid 1|A B A? B A?|A|c 2|\n"
         "com.microsoft:QLinearLeakyRelu 1|A B A? B A?|A|c 2|alpha:f=0.01\n"
         "com.microsoft:QLinearSoftmax 1|A B A? B A|A|c 2|axis:i=-1 opset:i!\n"
         "com.microsoft:QLinearGlobalAveragePool 1|A B A B A|A|c 2|channels_last:i=0\n"
         "com.microsoft:QLinearAveragePool 1|A B A? B A?|A|c 2|auto_pad:s=NOTSET ceil_mode:i=0 "
         "channels_last:i=0 count_include_pad:i=0 kernel_shape:I! pads:I strides:I\n";
}

}  // namespace onnxrun
