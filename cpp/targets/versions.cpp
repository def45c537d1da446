// Operator versions, as TFLite's converter gives them. A runtime refuses a version that is newer than its kernel.
#include <algorithm>

#include "targets/versions.h"

namespace circleopt {
namespace {

using enum BuiltinOperator;
using enum TensorType;

// An operator has the highest version that one of its features needs.
class Version {
 public:
  explicit Version(const Op& op) : op_(op) {}

  int32_t needed() {
    for_layers();
    for_arithmetic();
    for_layout();
    return version_;
  }

 private:
  Version& at(int32_t version, bool applies) {
    if (applies) version_ = std::max(version_, version);
    return *this;
  }
  // The versions for the types of one operand.
  Version& by_type(std::initializer_list<std::pair<TensorType, int32_t>> versions, size_t operand = 0) {
    for (const auto& entry : versions) at(entry.second, in(operand, entry.first));
    return *this;
  }
  Version& int8_then_int16() { return by_type({{INT8, 2}, {INT16, 3}}); }

  bool in(size_t operand, TensorType type) const { return op_.input(operand) && op_.input(operand)->type == type; }
  bool out(TensorType type) const { return op_.output() && op_.output()->type == type; }
  bool either(TensorType type) const { return in(0, type) || out(type); }
  bool set(std::string_view option) const { return op_.int_option(option) != 0; }
  size_t rank(size_t operand = 0) const { return op_.input(operand) ? op_.input(operand)->rank() : 0; }
  bool hybrid(size_t weights) const { return in(0, FLOAT32) && (in(weights, INT8) || in(weights, INT4)); }
  bool plain_int16() const { return in(0, INT16) && !op_.input(0)->is_quantized(); }
  bool broadcasts_past_rank_4() const {
    return op_.input(0) && op_.input(1) && op_.input(0)->shape != op_.input(1)->shape && std::max(rank(0), rank(1)) > 4;
  }
  static bool per_channel(const Tensor* tensor) {
    return tensor && tensor->quantization && tensor->quantization->scale.size() > 1;
  }
  static float scale(const Tensor* tensor) {
    return tensor && tensor->quantization && !tensor->quantization->scale.empty() ? tensor->quantization->scale[0] : 0;
  }

  void for_layers() {
    const bool weights_per_channel = per_channel(op_.input(1));
    switch (op_.code) {
      case CONV_2D: {
        const bool grouped = rank(0) == 4 && rank(1) == 4 && op_.input(0)->shape[3] > op_.input(1)->shape[3];
        by_type({{INT8, 3}, {INT16, 4}}).at(weights_per_channel ? 5 : 2, hybrid(1)).at(6, grouped);
        at(7, in(1, INT4)).at(8, in(0, INT16) && set("quantized_bias_type"));
        break;
      }
      case DEPTHWISE_CONV_2D:
        at(2, op_.int_option("dilation_w_factor") != 1 || op_.int_option("dilation_h_factor") != 1);
        by_type({{INT8, 3}, {INT16, 5}}).at(weights_per_channel ? 6 : 4, hybrid(1)).at(7, in(1, INT4));
        break;
      case TRANSPOSE_CONV:
        at(2, in(1, INT8)).at(3, op_.input(3)).at(4, op_.activation() != Activation::NONE);
        at(5, in(2, INT16) && set("quantized_bias_type"));
        break;
      case FULLY_CONNECTED:
        at(2,
           op_.int_option("weights_format") == static_cast<int>(FullyConnectedOptionsWeightsFormat::SHUFFLED4x16INT8));
        by_type({{INT8, 4}, {INT16, 7}}).at(5, set("keep_num_dims")).at(6, op_.inputs().size() == 2);
        at(8, op_.input(1) && op_.input(1)->sparsity).at(set("asymmetric_quantize_inputs") ? 9 : 3, hybrid(1));
        at(10, in(0, INT8) && in(1, INT4)).at(11, in(0, INT16) && set("quantized_bias_type"));
        at(12, hybrid(1) && weights_per_channel).at(13, in(0, INT16) && in(1, INT4)).at(14, in(1, INT2));
        break;
      case BATCH_MATMUL:
        int8_then_int16().at(4, hybrid(1) && set("asymmetric_quantize_inputs"));
        break;
      case SVDF:
        at(3, in(0, INT8)).at(set("asymmetric_quantize_inputs") ? 4 : 2, hybrid(1));
        break;
      case RNN:
      case UNIDIRECTIONAL_SEQUENCE_RNN:
      case BIDIRECTIONAL_SEQUENCE_RNN:
        at(set("asymmetric_quantize_inputs") ? 3 : 2, hybrid(1));
        break;
      case LSTM:
        at(2, set("kernel_type")).at(set("asymmetric_quantize_inputs") ? 4 : 3, hybrid(2)).at(5, in(0, INT16));
        break;
      case UNIDIRECTIONAL_SEQUENCE_LSTM:
        at(set("asymmetric_quantize_inputs") ? 3 : 2, hybrid(2)).at(4, set("diagonal_recurrent_tensors"));
        at(5, in(0, INT16));
        break;
      case EMBEDDING_LOOKUP:
        at(4, in(1, INT4) || weights_per_channel).at(5, in(1, INT2));
        break;
      case AVERAGE_POOL_2D:
      case MAX_POOL_2D:
        int8_then_int16();
        break;
      case SOFTMAX:
        int8_then_int16().at(4, in(0, FLOAT16));
        break;
      case L2_NORMALIZATION:
      case LOG_SOFTMAX:
        at(2, in(0, INT8));
        break;
      case RESIZE_BILINEAR:
        by_type({{INT8, 2}, {INT16, 4}}).at(3, set("half_pixel_centers"));
        break;
      case RESIZE_NEAREST_NEIGHBOR:
        by_type({{INT8, 2}, {INT16, 4}}).at(3, set("half_pixel_centers") || set("align_corners"));
        break;
      default:
        break;
    }
  }

  void for_arithmetic() {
    switch (op_.code) {
      case ADD:
        by_type({{INT8, 2}, {INT64, 4}, {FLOAT16, 6}})
            .at(3, in(0, INT16) && !set("pot_scale_int16"))
            .at(5, plain_int16());
        break;
      case SUB:
        by_type({{INT8, 2}, {INT64, 4}}).at(3, broadcasts_past_rank_4());
        at(5, in(0, INT16) && !set("pot_scale_int16"));
        break;
      case MUL:
        by_type({{INT8, 2}, {INT16, 4}, {INT64, 5}, {COMPLEX64, 6}, {UINT32, 7}, {FLOAT16, 8}}).at(7, plain_int16());
        at(3, scale(op_.output()) > 0 && scale(op_.input(0)) * scale(op_.input(1)) >= scale(op_.output()));
        break;
      case DIV:
        at(2, broadcasts_past_rank_4());
        break;
      case FLOOR_DIV:
        by_type({{FLOAT32, 2}, {INT8, 3}, {INT16, 3}});
        break;
      case MAXIMUM:
      case MINIMUM:
        by_type({{INT8, 2}, {INT16, 4}}).at(3, broadcasts_past_rank_4());
        break;
      case ABS:
        by_type({{INT8, 2}, {UINT8, 2}, {INT16, 3}, {INT32, 5}}).at(4, plain_int16());
        break;
      case RELU:
        int8_then_int16().at(2, in(0, UINT8));
        break;
      case GELU:
        by_type({{INT8, 2}, {UINT8, 2}, {FLOAT16, 3}});
        break;
      case COS:
      case SIN:
        at(2, in(0, FLOAT16));
        break;
      case LEAKY_RELU:
        at(2, in(0, INT16));
        break;
      case SIGN:
        at(2, in(0, INT32));
        break;
      case RANGE:
        at(2, in(0, INT64));
        break;
      case FAKE_QUANT:
        at(2, set("narrow_range"));
        break;
      case SQRT:
      case EXP:
      case FLOOR_MOD:
      case LOG:
      case REDUCE_PROD:
        by_type({{INT8, 2}, {INT16, 2}});
        break;
      case GREATER_EQUAL:
      case LESS:
      case LOGISTIC:
      case MEAN:
      case REDUCE_MAX:
      case REDUCE_MIN:
      case RELU6:
      case RSQRT:
      case TANH:
      case TOPK_V2:
        int8_then_int16();
        break;
      case GREATER:
      case LESS_EQUAL:
      case SQUARED_DIFFERENCE:
      case SUM:
        at(2, in(0, INT8));
        break;
      case EQUAL:
        by_type({{INT8, 2}, {STRING, 3}, {INT16, 5}});
        break;
      case NOT_EQUAL:
        by_type({{INT8, 2}, {STRING, 3}, {INT16, 4}});
        break;
      case ARG_MAX:
      case ARG_MIN:
        by_type({{INT8, 2}, {BOOL, 3}});
        break;
      case SELECT:
        by_type({{INT8, 2}, {UINT32, 4}}, 1).at(3, std::max(rank(0), rank(1)) == 5);
        break;
      case SELECT_V2:
        at(2, in(1, UINT32));
        break;
      case WHERE:
        at(2, !in(0, BOOL));
        break;
      case CAST:
        at(2, either(UINT32)).at(3, either(INT8)).at(4, either(UINT16)).at(5, either(FLOAT64) || either(FLOAT16));
        at(6, in(0, INT4)).at(7, either(BFLOAT16));
        break;
      case QUANTIZE:
        at(2, out(INT16)).at(3, per_channel(op_.output())).at(4, either(INT4));
        break;
      case DEQUANTIZE:
        by_type({{INT8, 2}, {INT16, 3}, {FLOAT16, 3}, {INT4, 6}, {INT2, 7}})
            .at(5, in(0, INT8) && per_channel(op_.input(0)));
        break;
      default:
        break;
    }
  }

  void for_layout() {
    switch (op_.code) {
      case BROADCAST_TO:
        at(2, true).by_type({{INT8, 3}, {INT16, 3}});
        break;  // it has no version 1
      case CONCATENATION:
        by_type({{INT4, 5}, {FLOAT16, 6}});
        [[fallthrough]];
      case PACK:
        int8_then_int16().at(4, in(0, UINT32));
        break;
      case UNPACK:
        by_type({{INT8, 2}, {UINT8, 2}, {BOOL, 3}, {INT16, 4}, {FLOAT16, 5}, {BFLOAT16, 5}});
        break;
      case SPLIT:
        by_type({{INT8, 2}, {INT32, 3}, {INT16, 4}}, 1);
        break;
      case DEPTH_TO_SPACE:
      case SPACE_TO_DEPTH:
      case SPLIT_V:
        at(2, in(0, INT8));
        break;
      case BATCH_TO_SPACE_ND:
      case SPACE_TO_BATCH_ND:
        by_type({{INT8, 2}, {INT16, 4}}).at(3, rank() != 4);
        break;
      case SLICE:
        by_type({{INT8, 2}, {STRING, 3}, {INT16, 4}, {UINT32, 6}, {INT4, 7}, {FLOAT16, 8}}).at(5, rank() > 4);
        break;
      case STRIDED_SLICE:
        by_type({{INT8, 2}, {BOOL, 3}, {STRING, 5}, {UINT32, 7}}).at(4, rank() > 4);
        at(6, set("ellipsis_mask") || set("new_axis_mask")).at(8, set("offset"));
        break;
      case TRANSPOSE:
        by_type({{INT8, 2}, {BOOL, 3}, {INT16, 5}, {INT4, 7}, {BFLOAT16, 8}, {FLOAT16, 9}});
        at(4, rank() > 4).at(6, rank() > 5).at(8, rank() > 6);
        break;
      case PAD:
      case PADV2:
        int8_then_int16().at(4, rank() > 4).at(5, in(0, BOOL));
        break;
      case MIRROR_PAD:
        int8_then_int16();
        break;
      case GATHER:
        by_type({{INT8, 2}, {BOOL, 3}, {INT16, 4}, {INT4, 7}}).at(5, set("batch_dims")).at(6, in(1, INT16));
        break;
      case GATHER_ND:
        by_type({{STRING, 2}, {INT16, 3}, {BOOL, 5}}).at(4, in(1, INT16));
        break;
      case DYNAMIC_UPDATE_SLICE:
        at(2, in(2, INT64)).by_type({{FLOAT16, 3}, {INT16, 4}, {INT4, 5}, {BFLOAT16, 6}});
        break;
      case FILL:
        by_type({{BOOL, 2}, {STRING, 2}, {INT8, 3}, {INT16, 3}, {FLOAT16, 4}}, 1);
        break;
      case REVERSE_V2:
        by_type({{BOOL, 2}, {INT8, 3}});
        break;
      case SPARSE_TO_DENSE:
        by_type({{INT64, 2}, {INT8, 3}, {UINT8, 3}}, 2);
        break;
      case SQUEEZE:
        at(2, in(0, STRING));
        break;
      case TILE:
        by_type({{STRING, 2}, {INT8, 3}});
        break;
      default:
        break;
    }
  }

  const Op& op_;
  int32_t version_ = 1;
};

}  // namespace

void assign_versions(Model& model) {
  for (const Graph* graph : model.graphs())
    for (Op* op = graph->first(); op; op = op->next())
      if (op->version == 0) op->version = Version(*op).needed();
}

}  // namespace circleopt
